# One pod on each node, with the SNI port at the node's own port 443. See docs/bare-metal.md.
apiVersion: seedgate.io/v1alpha1
kind: Proxy
metadata:
  name: seedgate
  namespace: seedgate
spec:
  workload: DaemonSet
  hostNetwork: true
  serve:
    sniPort: 443
    # A node takes no connection from the end of termDelay until its next pod is ready.
    drainTimeout: 5s
  service:
    type: ClusterIP
