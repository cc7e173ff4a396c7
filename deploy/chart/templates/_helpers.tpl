{{- define "seedgate.operator" -}}
{{ .Release.Name }}-operator
{{- end }}

{{/* The prefix of cluster-scoped names. The operator's own start with "seedgate:". */}}
{{- define "seedgate.clusterName" -}}
seedgate-chart:{{ .Release.Namespace }}:{{ .Release.Name }}
{{- end }}

{{- define "seedgate.selector" -}}
app.kubernetes.io/name: seedgate-operator
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* Takes the root context and an object's further labels. The selector's can't be replaced. */}}
{{- define "seedgate.labelsWith" -}}
{{- $root := first . -}}
{{- $selector := include "seedgate.selector" $root | fromYaml -}}
{{- mergeOverwrite (dict) ($root.Values.commonLabels | default dict) (last . | default dict) $selector | toYaml -}}
{{- end }}

{{- define "seedgate.labels" -}}
{{ include "seedgate.labelsWith" (list . dict) }}
{{- end }}

{{- define "seedgate.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- with .Values.image.digest }}@{{ . }}{{ end }}
{{- end }}

{{/* The ports of the chart's Proxy, with their defaults. */}}
{{- define "seedgate.ports" -}}
{{- $serve := (.Values.proxy.spec).serve | default dict -}}
health: {{ $serve.healthPort | default 8002 }}
metrics: {{ $serve.metricsPort | default 9002 }}
{{- end }}
