# From `seedgate manifests -f deploy/host-network/proxy.yaml`. Don't edit: run scripts/generate-deploy.
apiVersion: v1
kind: Namespace
metadata:
  labels:
    pod-security.kubernetes.io/enforce: privileged
  name: seedgate
---
apiVersion: v1
kind: ServiceAccount
metadata:
  labels:
    app.kubernetes.io/component: proxy
    app.kubernetes.io/instance: seedgate
    app.kubernetes.io/name: seedgate
  name: seedgate
  namespace: seedgate
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/component: proxy
    app.kubernetes.io/instance: seedgate
    app.kubernetes.io/name: seedgate
  name: seedgate:seedgate:seedgate
rules:
- apiGroups:
  - ""
  resources:
  - services
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - discovery.k8s.io
  resources:
  - endpointslices
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - ""
  resources:
  - events
  verbs:
  - create
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/component: proxy
    app.kubernetes.io/instance: seedgate
    app.kubernetes.io/name: seedgate
  name: seedgate:seedgate:seedgate
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: seedgate:seedgate:seedgate
subjects:
- kind: ServiceAccount
  name: seedgate
  namespace: seedgate
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/component: proxy
    app.kubernetes.io/instance: seedgate
    app.kubernetes.io/name: seedgate
  name: seedgate
  namespace: seedgate
rules:
- apiGroups:
  - ""
  resourceNames:
  - seedgate
  resources:
  - services
  verbs:
  - get
  - list
  - watch
  - update
- apiGroups:
  - ""
  resources:
  - events
  verbs:
  - create
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - create
- apiGroups:
  - coordination.k8s.io
  resourceNames:
  - seedgate-ports
  resources:
  - leases
  verbs:
  - get
  - update
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/component: proxy
    app.kubernetes.io/instance: seedgate
    app.kubernetes.io/name: seedgate
  name: seedgate
  namespace: seedgate
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: seedgate
subjects:
- kind: ServiceAccount
  name: seedgate
  namespace: seedgate
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  labels:
    app.kubernetes.io/component: proxy
    app.kubernetes.io/instance: seedgate
    app.kubernetes.io/name: seedgate
  name: seedgate
  namespace: seedgate
spec:
  minReadySeconds: 5
  selector:
    matchLabels:
      app.kubernetes.io/component: proxy
      app.kubernetes.io/instance: seedgate
      app.kubernetes.io/name: seedgate
  template:
    metadata:
      annotations:
        cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes: state-dir
        prometheus.io/path: /metrics
        prometheus.io/port: "9002"
        prometheus.io/scrape: "true"
      labels:
        app.kubernetes.io/component: proxy
        app.kubernetes.io/instance: seedgate
        app.kubernetes.io/name: seedgate
    spec:
      containers:
      - args:
        - serve
        - --lb-name=seedgate
        - --admin-port=9001
        - --drain-timeout=5s
        - --health-port=8002
        - --metrics-port=9002
        - --sni-port=443
        - --term-delay=10s
        env:
        - name: SEEDGATE_ZONE
          valueFrom:
            fieldRef:
              apiVersion: v1
              fieldPath: metadata.labels['topology.kubernetes.io/zone']
        - name: SEEDGATE_STATE_DIR
          value: /var/lib/seedgate
        image: seedgate:0.1.0
        livenessProbe:
          failureThreshold: 6
          httpGet:
            path: /livez
            port: 9002
          periodSeconds: 10
          timeoutSeconds: 5
        name: seedgate
        ports:
        - containerPort: 443
          name: sni
        - containerPort: 8088
          name: tunneling
        - containerPort: 8002
          name: health
        - containerPort: 9002
          name: metrics
        readinessProbe:
          failureThreshold: 3
          httpGet:
            path: /readyz?exclude=shutdown
            port: 9002
          periodSeconds: 2
          timeoutSeconds: 2
        resources:
          limits:
            memory: 1Gi
          requests:
            cpu: 100m
            memory: 64Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            add:
            - NET_BIND_SERVICE
            drop:
            - ALL
          readOnlyRootFilesystem: true
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
        - mountPath: /var/lib/seedgate
          name: state-dir
      dnsPolicy: ClusterFirstWithHostNet
      enableServiceLinks: false
      hostNetwork: true
      securityContext:
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      serviceAccountName: seedgate
      terminationGracePeriodSeconds: 25
      volumes:
      - emptyDir: {}
        name: state-dir
  updateStrategy:
    rollingUpdate:
      maxSurge: 0
      maxUnavailable: 1
    type: RollingUpdate
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  labels:
    app.kubernetes.io/component: proxy
    app.kubernetes.io/instance: seedgate
    app.kubernetes.io/name: seedgate
  name: seedgate
  namespace: seedgate
spec:
  minAvailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/component: proxy
      app.kubernetes.io/instance: seedgate
      app.kubernetes.io/name: seedgate
  unhealthyPodEvictionPolicy: AlwaysAllow
---
apiVersion: v1
kind: Service
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  labels:
    app.kubernetes.io/part-of: seedgate
  name: seedgate
  namespace: seedgate
spec:
  ports:
  - name: healthz
    port: 8002
    protocol: TCP
    targetPort: 8002
  - name: sni-listener
    port: 443
    protocol: TCP
    targetPort: 443
  - name: tunneling-listener
    port: 8088
    protocol: TCP
    targetPort: 8088
  selector:
    app.kubernetes.io/component: proxy
    app.kubernetes.io/instance: seedgate
    app.kubernetes.io/name: seedgate
  type: ClusterIP
