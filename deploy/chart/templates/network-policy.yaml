{{- if (.Values.networkPolicy).enabled }}
{{- $ports := include "seedgate.ports" . | fromYaml }}
{{- /* After `helm upgrade --reuse-values` from an older chart, the default of values.yaml is missing. */}}
{{- $monitoring := dict "namespaceSelector" (dict "matchLabels" (dict "kubernetes.io/metadata.name" "monitoring")) }}
{{- $scrapers := dig "metricsFrom" (list $monitoring) .Values.networkPolicy }}
{{- /* Routes, clusters and named services get ports at any time, so all but the metrics port are open. */}}
{{- $guarded := dict "proxy" (eq $ports.metrics $ports.health | ternary 0 $ports.metrics | int) "hub" 8002 }}
{{- range $component, $metrics := $guarded }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ printf "%s-%s" $.Release.Name $component | quote }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "seedgate.labels" $ | nindent 4 }}
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: seedgate
      app.kubernetes.io/component: {{ $component }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports:
        {{- if gt $metrics 1 }}
        - { protocol: TCP, port: 1, endPort: {{ sub $metrics 1 }} }
        {{- end }}
        {{- if lt $metrics 65535 }}
        - { protocol: TCP, port: {{ add1 $metrics }}, endPort: 65535 }
        {{- end }}
    {{- if and $metrics $scrapers }}
    - ports:
        - { protocol: TCP, port: {{ $metrics }} }
      from: {{- toYaml $scrapers | nindent 8 }}
    {{- end }}
  egress: [{}]
{{- end }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "seedgate.operator" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "seedgate.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "seedgate.selector" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  {{- /* The kubelet's probes need no rule, because no policy holds for the kubelet. */}}
  {{- with $scrapers }}
  ingress:
    - ports:
        - { protocol: TCP, port: 8002 }
      from: {{- toYaml . | nindent 8 }}
  {{- end }}
  egress: [{}]
{{- end }}
