apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "seedgate.operator" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "seedgate.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.operator.replicas }}
  selector:
    matchLabels: {{- include "seedgate.labels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "seedgate.labels" . | nindent 8 }}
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
      {{- with .Values.operator.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: { type: RuntimeDefault }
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
            {{- range .Values.operator.extraArgs }}
            - {{ quote . }}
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
