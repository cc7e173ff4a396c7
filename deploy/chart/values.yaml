# The image of the operator, and of each Proxy that names none.
image:
  repository: seedgate
  # Empty means the chart's appVersion.
  tag: ""
# Names of Secrets with credentials for the image's registry.
imagePullSecrets: []

operator:
  # The proxy doesn't need the operator to carry traffic, so one is enough.
  replicas: 1
  # The seed's pod, Service and node networks, into which no remote cluster may point.
  denyCIDRs: []
  # More flags for `seedgate operator`.
  extraArgs: []
  resources:
    requests: { cpu: 10m, memory: 32Mi }
    limits: { memory: 256Mi }
  nodeSelector: {}
  tolerations: []
  priorityClassName: ""

proxy:
  # false installs only the operator.
  create: true
  # Empty means the release's name.
  name: ""
  # The Proxy's spec: `kubectl explain proxy.spec` lists the fields.
  spec: {}
