routes:
  - name: cluster-a
    sni: [a.seed.example.com, "*.a.example.com"]
    tunnel: apiserver-external.cluster-a.svc.cluster.local:443
    port: 30443
    backends: &shared ["10.0.0.5:6443", "[fd00::5]:6443", "api.internal:6443"] # a comment
    allowFrom:
      - 192.0.2.0/24
    maxConnections: 5000
    sendProxyProtocol: v2
  - {name: b, port: 1, backends: *shared}
