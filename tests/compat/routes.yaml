# Every field of the released routes file, in each of its forms.
routes:
  - name: lists
    sni: [a.seed.example.com, "*.a.seed.example.com", Upper.Example.com.]
    tunnel: [api.cluster-a.svc.cluster.local:443, "[fd00::1]:443"]
    port: 30443
    backends: ["10.0.0.5:6443", "[fd00::5]:6443", "localhost:6443"]
    allowFrom: [192.0.2.0/24, 198.51.100.7, "2001:db8::/32"]
    maxConnections: 4294967295
    sendProxyProtocol: v2
  - &single
    name: single values
    sni: b.seed.example.com
    tunnel: api.cluster-b.svc.cluster.local:443
    backends: 10.0.0.6:6443
    allowFrom: 192.0.2.0/24
    sendProxyProtocol: v1
  - <<: *single
    name: merged
    sni: c.seed.example.com
    tunnel: []
  - name: locked
    port: 30444
    backends: []
    allowFrom:
    maxConnections: 0
