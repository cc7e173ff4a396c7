# Kubermatic's nodeport-proxy as the guide meets it: its names, labels and Service, around a real
# Envoy. That has a fixed configuration for the one tenant, and the updater is an idle pod.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: { name: seeds.kubermatic.k8c.io }
spec:
  group: kubermatic.k8c.io
  scope: Namespaced
  names: { kind: Seed, plural: seeds }
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema: { type: object, x-kubernetes-preserve-unknown-fields: true }
---
apiVersion: v1
kind: Namespace
metadata: { name: kubermatic }
---
apiVersion: v1
kind: Service
metadata: { name: nodeport-proxy, namespace: kubermatic }
spec:
  type: LoadBalancer
  selector: { app.kubernetes.io/name: nodeport-proxy-envoy }
  ports:
    - { name: healthz, port: 8002 }
    - { name: sni-listener, port: 6443 }
    - { name: tunneling-listener, port: 8088 }
    - { name: cluster-a-apiserver-30443, port: 30443 }
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: nodeport-proxy-updater, namespace: kubermatic }
spec:
  selector:
    matchLabels: { app.kubernetes.io/name: nodeport-proxy-updater }
  template:
    metadata:
      labels: { app.kubernetes.io/name: nodeport-proxy-updater }
    spec:
      containers:
        - { name: lb-updater, image: localhost/pause, imagePullPolicy: Never }
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: nodeport-proxy-envoy, namespace: kubermatic }
spec:
  replicas: 3
  selector:
    matchLabels: { app.kubernetes.io/name: nodeport-proxy-envoy }
  template:
    metadata:
      labels: { app.kubernetes.io/name: nodeport-proxy-envoy }
    spec:
      containers:
        - name: envoy
          image: localhost/envoy
          imagePullPolicy: Never
          args: [--config-path, /config/envoy.yaml, --concurrency, "1", --disable-hot-restart]
          readinessProbe:
            httpGet: { path: /ready, port: 8002 }
            periodSeconds: 3
          volumeMounts: [{ name: config, mountPath: /config }]
      volumes: [{ name: config, configMap: { name: envoy } }]
---
apiVersion: v1
kind: ConfigMap
metadata: { name: envoy, namespace: kubermatic }
data:
  envoy.yaml: |
    admin:
      address: { socket_address: { address: 0.0.0.0, port_value: 8002 } }
    static_resources:
      clusters:
        - name: apiserver
          load_assignment:
            cluster_name: apiserver
            endpoints:
              - lb_endpoints:
                  - endpoint:
                      address:
                        socket_address: { address: 10.250.0.1, port_value: APISERVER_PORT }
      listeners:
        - address: { socket_address: { address: 0.0.0.0, port_value: 30443 } }
          filter_chains:
            - filters: &relay
                - name: relay
                  typed_config:
                    "@type": type.googleapis.com/envoy.extensions.filters.network.tcp_proxy.v3.TcpProxy
                    stat_prefix: relay
                    cluster: apiserver
        - address: { socket_address: { address: 0.0.0.0, port_value: 6443 } }
          listener_filters:
            - name: inspector
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.listener.tls_inspector.v3.TlsInspector
          filter_chains:
            - filter_chain_match: { server_names: [a.seed.example.com] }
              filters: *relay
        - address: { socket_address: { address: 0.0.0.0, port_value: 8088 } }
          filter_chains:
            - filters:
                - name: tunnels
                  typed_config:
                    "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                    stat_prefix: ingress_http
                    http_filters:
                      - name: router
                        typed_config:
                          "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router
                    route_config:
                      virtual_hosts:
                        - name: apiserver
                          domains: ["apiserver-external.cluster-a.svc.cluster.local:443"]
                          routes:
                            - match: { connect_matcher: {} }
                              route:
                                cluster: apiserver
                                upgrade_configs: [{ upgrade_type: CONNECT, connect_config: {} }]
