# For the Prometheus operator in a remote cluster. Apply it in the agents' namespace, with the
# labels by which that Prometheus selects PodMonitors. See docs/monitoring.md.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: seedgate-agent
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: seedgate
      app.kubernetes.io/component: agent
  podMetricsEndpoints:
    - port: health
      path: /metrics
