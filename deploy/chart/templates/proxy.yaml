{{- if .Values.proxy.create }}
{{- $defaults := dict }}
{{- with .Values.imagePullSecrets }}
{{- $_ := set $defaults "imagePullSecrets" . }}
{{- end }}
{{- with .Values.commonLabels }}
{{- $_ := set $defaults "commonLabels" (deepCopy .) }}
{{- end }}
# Grants nothing. It owns the Proxy's cluster-scoped objects, so that Kubernetes removes them at
# uninstall, when the operator is no longer there to do it.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "seedgate.clusterName" . }}:anchor
  labels: {{- include "seedgate.labels" . | nindent 4 }}
---
apiVersion: seedgate.io/v1alpha1
kind: Proxy
metadata:
  name: {{ .Values.proxy.name | default .Release.Name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  {{- with .Values.commonLabels }}
  labels: {{- toYaml . | nindent 4 }}
  {{- end }}
  annotations:
    seedgate.io/anchor: {{ include "seedgate.clusterName" . }}:anchor
spec: {{- mergeOverwrite $defaults (.Values.proxy.spec | default dict) | toYaml | nindent 2 }}
{{- end }}
