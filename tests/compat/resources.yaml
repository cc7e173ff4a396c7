# Between them, these set every field of the released definitions.
apiVersion: seedgate.io/v1alpha1
kind: Proxy
metadata: { name: full, namespace: seed }
spec:
  workload: DaemonSet
  replicas: 5
  image: registry.example.com/seedgate:1
  imagePullSecrets: [pull]
  resources: &resources { requests: { cpu: 1 }, limits: { memory: 1.5Gi } }
  nodeSelector: { edge: "true" }
  tolerations: [{ key: edge, operator: Equal, value: a, effect: NoExecute, tolerationSeconds: 5 }]
  priorityClassName: system-cluster-critical
  podLabels: { team: platform }
  podAnnotations: { example.com/note: b }
  serve:
    sniPort: 443
    tunnelingPort: 8089
    healthPort: 8003
    metricsPort: 9003
    adminPort: 9004
    namespaces: [seed, tenant]
    exposeAnnotationKey: example.com/expose
    clusterDomain: example.internal
    workers: 3
    maxConnections: 2147483647
    lbMaxPorts: 50
    splice: false
    proxyProtocolFrom: [192.0.2.0/24]
    alwaysAllowFrom: ["2001:db8::/32"]
    accessLog: "off"
    logFormat: text
    logLevel: debug
    termDelay: 500ms
    drainTimeout: 1h30m
    handshakeTimeout: 1s
    connectTimeout: 2s
    revokeAfter: 3s
    sniListenerIdleTimeout: "off"
    tunnelingConnectionIdleTimeout: 4s
    tunnelingStreamIdleTimeout: 5s
    portIdleTimeout: 6s
    downstreamTcpKeepaliveTime: 7s
    downstreamTcpKeepaliveInterval: 8s
    downstreamTcpKeepaliveProbes: 9
    upstreamTcpKeepaliveTime: 10s
    upstreamTcpKeepaliveInterval: 11s
    upstreamTcpKeepaliveProbes: 12
    extraArgs: [--lease-duration=20s]
  service:
    name: front
    annotations: { example.com/type: nlb }
    sourceRanges: [198.51.100.0/24]
    ipFamilies: [IPv6, IPv4]
    ipFamilyPolicy: PreferDualStack
    externalTrafficPolicy: Local
    loadBalancerClass: example.com/balancer
  hub:
    hostname: hub.example.com
    address: "[2001:db8::1]:443"
    replicas: 3
    resources: *resources
    certificates:
      lifetime: 720h
      additionalSANs: ["*.example.com", 192.0.2.1]
      caSecretRef: { name: authority }
status:
  observedGeneration: 1
  address: 192.0.2.1
  pods: 2/3
  service: front
  conditions:
    - type: Ready
      status: "False"
      reason: Progressing
      message: of 3 pods, 2 are available
      observedGeneration: 1
      lastTransitionTime: "2026-01-02T03:04:05Z"
---
apiVersion: seedgate.io/v1alpha1
kind: Proxy
metadata: { name: adopting, namespace: seed }
spec:
  serve: { namespaced: true }
  service: { name: nodeport-proxy, adopt: true, updatePorts: false }
---
apiVersion: seedgate.io/v1alpha1
kind: RemoteCluster
metadata: { name: direct, namespace: seed }
spec:
  hostnames: [direct.example.com, "*.direct.example.com"]
  allowFrom: [192.0.2.0/24]
  kubeconfigSecretRef: { name: direct, key: value }
---
apiVersion: seedgate.io/v1alpha1
kind: RemoteCluster
metadata: { name: tunnelled, namespace: seed }
spec:
  allowFrom: []
  tunnel: { proxyRef: { namespace: seed, name: full } }
status:
  observedGeneration: 1
  version: v1.34.0
  addresses: ["10.0.0.5:20001"]
  tunnel:
    proxy: seed/full
    hub: hub.example.com:443
    serverName: hub.example.com
    image: registry.example.com/seedgate:1
    port: 20001
    agents: 2
    certificateExpires: "2026-02-03T04:05:06Z"
  conditions:
    - type: Ready
      status: "True"
      reason: Connected
      message: 2 agents
      observedGeneration: 1
      lastTransitionTime: "2026-01-02T03:04:05Z"
---
apiVersion: seedgate.io/v1alpha1
kind: GlobalService
metadata: { name: web, namespace: seed }
spec:
  clusterSelector:
    matchLabels: { stage: prod }
    matchExpressions: [{ key: zone, operator: In, values: [a, b] }]
  service: { namespace: shop, name: web }
  ports: [{ port: 443, hostnames: [web.example.com] }]
  allowFrom: [192.0.2.0/24]
status:
  observedGeneration: 1
  members:
    - name: direct
      ready: true
      reason: Ready
      message: 1 address
      addresses: [198.51.100.7]
      ports: [443]
      source: 0b1c/shop/web
  conditions:
    - type: Ready
      status: "True"
      reason: Ready
      message: 1 of 1
      observedGeneration: 1
      lastTransitionTime: "2026-01-02T03:04:05Z"
