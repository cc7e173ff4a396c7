apiVersion: v1
items:
- apiVersion: v1
  kind: Service
  metadata:
    annotations:
      nodeport-proxy.k8s.io/expose: SNI,Tunneling
      nodeport-proxy.k8s.io/port-mapping: '{"secure": "abc.seed.example.com"}'
      seedgate.io/max-connections: "5000"
    creationTimestamp: "2024-03-01T10:00:00Z"
    name: apiserver-external
    namespace: cluster-abc
  spec:
    ports:
    - name: secure
      port: 443
      protocol: TCP
      targetPort: 6443
    type: ClusterIP
- apiVersion: v1
  kind: Service
  metadata:
    annotations:
      nodeport-proxy.k8s.io/expose: nodeport
    creationTimestamp: "2024-03-02T10:00:00Z"
    name: openvpn
    namespace: cluster-abc
  spec:
    ports:
    - nodePort: 30194
      port: 1194
      protocol: TCP
    type: NodePort
- apiVersion: v1
  kind: Service
  metadata:
    annotations:
      nodeport-proxy.k8s.io/expose: SNI
      nodeport-proxy.k8s.io/port-mapping: '{"https": "xyz.seed.example.com"}'
    creationTimestamp: "2024-03-03T10:00:00Z"
    name: apiserver-external
    namespace: cluster-xyz
  spec:
    ports:
    - name: secure
      port: 443
      protocol: TCP
    type: ClusterIP
- apiVersion: v1
  kind: Service
  metadata:
    creationTimestamp: "2024-01-01T10:00:00Z"
    name: nodeport-proxy
    namespace: kubermatic
  spec:
    externalTrafficPolicy: Cluster
    ports:
    - {name: cluster-old-apiserver-external, nodePort: 32003, port: 30001, targetPort: 30001}
    - {name: healthz, nodePort: 32000, port: 8002, targetPort: 8002}
    - {name: sni-listener, nodePort: 32001, port: 6443, targetPort: 6443}
    - {name: tunneling-listener, nodePort: 32002, port: 8088, targetPort: 8088}
    type: LoadBalancer
- addressType: IPv4
  apiVersion: discovery.k8s.io/v1
  endpoints:
  - addresses:
    - 10.244.1.5
    conditions:
      ready: true
  - addresses:
    - 10.244.2.7
    conditions:
      ready: true
  kind: EndpointSlice
  metadata:
    labels:
      kubernetes.io/service-name: apiserver-external
    name: apiserver-external-7xk2p
    namespace: cluster-abc
  ports:
  - name: secure
    port: 6443
    protocol: TCP
- addressType: IPv4
  apiVersion: discovery.k8s.io/v1
  endpoints: null
  kind: EndpointSlice
  metadata:
    labels:
      kubernetes.io/service-name: openvpn
    name: openvpn-q8d4n
    namespace: cluster-abc
  ports: null
kind: List
metadata:
  resourceVersion: ""
