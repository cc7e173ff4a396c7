apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "seedgate.operator" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "seedgate.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.operator.replicas }}
  selector:
    matchLabels: {{- include "seedgate.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "seedgate.labelsWith" (list . .Values.operator.podLabels) | nindent 8 }}
      {{- with .Values.operator.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "seedgate.operator" . }}
      enableServiceLinks: false
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      {{- with .Values.operator.nodeSelector }}
      nodeSelector: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.operator.tolerations }}
      tolerations: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.operator.affinity }}
      affinity: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.operator.topologySpreadConstraints }}
      topologySpreadConstraints: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.operator.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      {{- /* After `helm upgrade --reuse-values` from an older chart, this value is missing. */}}
      {{- $restricted := dict "runAsNonRoot" true "seccompProfile" (dict "type" "RuntimeDefault") }}
      securityContext: {{- .Values.operator.podSecurityContext | default $restricted | toYaml | nindent 8 }}
      {{- with .Values.operator.caConfigMap }}
      volumes:
        - name: ca
          configMap: { name: {{ quote . }} }
      {{- end }}
      containers:
        - name: operator
          image: {{ include "seedgate.image" . | quote }}
          args:
            - operator
            - --health-port=8002
            - --default-image={{ include "seedgate.image" . }}
            {{- range .Values.operator.denyCIDRs }}
            - {{ printf "--deny-cidr=%s" . | quote }}
            {{- end }}
            {{- if .Values.operator.clusterProfiles }}
            - --cluster-profiles
            {{- end }}
            {{- range .Values.operator.extraArgs }}
            - {{ quote . }}
            {{- end }}
          {{- if .Values.operator.caConfigMap }}
          env:
            - { name: SSL_CERT_FILE, value: /etc/seedgate/ca/ca.crt }
          volumeMounts:
            - { name: ca, mountPath: /etc/seedgate/ca, readOnly: true }
          {{- end }}
          ports:
            - { name: health, containerPort: 8002 }
          readinessProbe:
            httpGet: { path: /readyz, port: health }
            timeoutSeconds: 5
          livenessProbe:
            httpGet: { path: /livez, port: health }
            timeoutSeconds: 5
            failureThreshold: 6
          resources: {{- toYaml .Values.operator.resources | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
