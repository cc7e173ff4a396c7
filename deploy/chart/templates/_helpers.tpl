{{- define "seedgate.operator" -}}
{{ .Release.Name }}-operator
{{- end }}

{{/* The prefix of cluster-scoped names. The operator's own start with "seedgate:". */}}
{{- define "seedgate.clusterName" -}}
seedgate-chart:{{ .Release.Namespace }}:{{ .Release.Name }}
{{- end }}

{{- define "seedgate.labels" -}}
app.kubernetes.io/name: seedgate-operator
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "seedgate.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}
