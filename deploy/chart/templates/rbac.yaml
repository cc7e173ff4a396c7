apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "seedgate.operator" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "seedgate.labels" . | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "seedgate.clusterName" . }}:operator
  labels: {{- include "seedgate.labels" . | nindent 4 }}
{{ .Files.Get "files/operator-rules.yaml" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ include "seedgate.clusterName" . }}:operator
  labels: {{- include "seedgate.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ include "seedgate.clusterName" . }}:operator
subjects:
  - kind: ServiceAccount
    name: {{ include "seedgate.operator" . }}
    namespace: {{ .Release.Namespace | quote }}
