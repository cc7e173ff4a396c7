{{- if (.Values.podMonitor).enabled }}
{{- $ports := include "seedgate.ports" . | fromYaml }}
{{- $proxyPort := eq $ports.metrics $ports.health | ternary "health" "metrics" }}
{{- range $component, $port := dict "proxy" $proxyPort "hub" "health" "operator" "health" }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ eq $component "proxy" | ternary $.Release.Name (printf "%s-%s" $.Release.Name $component) | quote }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "seedgate.labelsWith" (list $ $.Values.podMonitor.labels) | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- if eq $component "operator" }}
      {{- include "seedgate.selector" $ | nindent 6 }}
      {{- else }}
      app.kubernetes.io/name: seedgate
      app.kubernetes.io/component: {{ $component }}
      {{- end }}
  podMetricsEndpoints:
    - port: {{ $port }}
      path: /metrics
      {{- with $.Values.podMonitor.interval }}
      interval: {{ quote . }}
      {{- end }}
{{- end }}
{{- end }}
{{- if (.Values.prometheusRule).enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ .Release.Name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "seedgate.labelsWith" (list . .Values.prometheusRule.labels) | nindent 4 }}
spec: {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if (.Values.dashboard).enabled }}
{{- $labels := dig "labels" (dict "grafana_dashboard" "1") .Values.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ printf "%s-dashboard" .Release.Name | quote }}
  namespace: {{ .Values.dashboard.namespace | default .Release.Namespace | quote }}
  labels: {{- include "seedgate.labelsWith" (list . $labels) | nindent 4 }}
  {{- with .Values.dashboard.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
data:
  seedgate.json: {{ .Files.Get "files/dashboard.json" | quote }}
{{- end }}
