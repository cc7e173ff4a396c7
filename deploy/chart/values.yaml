# The image of the operator, and of each Proxy that names none.
image:
  repository: seedgate
  # Empty means the chart's appVersion.
  tag: ""
  # Such as sha256:4b2a…. With it, the tag is only a label.
  digest: ""
# Names of Secrets with credentials for the image's registry.
imagePullSecrets: []
# Labels for the chart's objects, and for those that the operator creates for the chart's Proxy.
commonLabels: {}

operator:
  # The proxy doesn't need the operator to carry traffic, so one is enough.
  replicas: 1
  # The seed's pod, Service and node networks, into which no remote cluster may point.
  denyCIDRs: []
  # A ConfigMap whose key ca.crt has private root certificates, for kubeconfigs that name no CA.
  caConfigMap: ""
  # Publishes each RemoteCluster as a ClusterProfile. The chart doesn't install that kind's definition.
  clusterProfiles: false
  # More flags for `seedgate operator`.
  extraArgs: []
  resources:
    requests: { cpu: 10m, memory: 32Mi }
    limits: { memory: 256Mi }
  nodeSelector: {}
  tolerations: []
  affinity: {}
  topologySpreadConstraints: []
  priorityClassName: ""
  podLabels: {}
  podAnnotations: {}
  # Set runAsUser and runAsGroup to null where the cluster assigns them, as OpenShift does.
  podSecurityContext:
    runAsNonRoot: true
    runAsUser: 65532
    runAsGroup: 65532
    seccompProfile: { type: RuntimeDefault }

proxy:
  # false installs only the operator.
  create: true
  # Empty means the release's name.
  name: ""
  # The Proxy's spec: `kubectl explain proxy.spec` lists the fields.
  spec: {}

# The first two need the Prometheus operator's CustomResourceDefinitions.
podMonitor:
  enabled: false
  # Those by which your Prometheus selects PodMonitors, such as release: kube-prometheus-stack.
  labels: {}
  # Empty means Prometheus' own.
  interval: ""
prometheusRule:
  enabled: false
  labels: {}
# A ConfigMap for Grafana's sidecar.
dashboard:
  enabled: false
  labels: { grafana_dashboard: "1" }
  annotations: {}
  # Empty means the release's namespace.
  namespace: ""

# Admits the proxy's traffic in a namespace that denies by default, and guards the metrics.
networkPolicy:
  enabled: false
  # The peers that may scrape, as in a NetworkPolicy's `from`. Empty admits none.
  metricsFrom:
    - namespaceSelector:
        matchLabels: { kubernetes.io/metadata.name: monitoring }
