# Prometheus alert rules for seedgate. docs/troubleshooting.md has the remedy for each.
# The replicas in one namespace count as one proxy.
groups:
  - name: seedgate-proxy
    rules:
      - alert: SeedgateAbsent
        expr: absent(seedgate_ready)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No seedgate replica is being scraped.

      - alert: SeedgateNoReadyReplica
        expr: max by (namespace) (seedgate_ready) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No replica in {{ $labels.namespace }} is ready, so no tenant can connect.

      - alert: SeedgateReplicaNotReady
        expr: max by (namespace, instance) (seedgate_ready) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is not ready."

      - alert: SeedgateRoutesStale
        expr: max by (namespace, instance) (seedgate_source_stale_seconds) > 300
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot read its routes, and serves the last ones it saw."

      - alert: SeedgateNearConnectionLimit
        expr: max by (namespace, instance) (seedgate_admitted_connections / seedgate_max_connections) > 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is at {{ $value | humanizePercentage }} of its connection limit."

      - alert: SeedgateFull
        expr: |
          sum by (namespace, instance) (increase(seedgate_refusals_total{reason="proxy_full"}[5m]))
            + sum by (namespace, instance) (increase(seedgate_accept_failures_total[5m])) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} turns connections away for lack of room."

      - alert: SeedgateOutOfBufferMemory
        expr: sum by (namespace, instance) (increase(seedgate_buffer_memory_actions_total{action="reset"}[5m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} resets stalled connections to keep its memory budget."

      - alert: SeedgateDroppingLogLines
        expr: sum by (namespace, instance) (increase(seedgate_log_lines_dropped_total[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} drops log lines."

      # A proxy that reads a routes file never has a leader, and needs none.
      - alert: SeedgateNoLeader
        expr: |
          max by (namespace) (seedgate_leader) == 0
            and max by (namespace) (max_over_time(seedgate_leader[1d])) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: No replica in {{ $labels.namespace }} keeps the LoadBalancer's ports in step.

      - alert: SeedgateLoadBalancerNotUpdated
        expr: sum by (namespace) (increase(seedgate_load_balancer_updates_total{result="failed"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Updates of the LoadBalancer in {{ $labels.namespace }} keep failing.

  - name: seedgate-routes
    rules:
      - alert: SeedgateRouteHasNoBackend
        expr: max by (namespace, route) (seedgate_backends) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.route }} has no backend."

      # Only new connections make the proxy try an ejected backend again. Without them it may be back.
      - alert: SeedgateBackendFailing
        expr: |
          count by (namespace, route) (
            seedgate_backends_healthy < seedgate_backends
              and ignoring (way) increase(seedgate_connections_total[10m]) > 0
          )
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A backend of {{ $labels.route }} is unhealthy.

      # A reason's series appears with its first use, and increase() misses that first step. So a
      # series that is new, on a route that is not, counts with its whole value.
      - alert: SeedgateRouteRefusing
        expr: |
          sum by (namespace, route, reason) (
            (
              seedgate_connection_ends_total{reason=~"no_backend|dial_failed|no_source_port|dial_queue_timeout|route_full"}
                unless seedgate_connection_ends_total offset 5m
                and ignoring (reason) seedgate_backends offset 5m
            )
            or increase(seedgate_connection_ends_total{reason=~"no_backend|dial_failed|no_source_port|dial_queue_timeout|route_full"}[5m])
          ) > 10
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.route }} refuses connections: {{ $labels.reason }}."

      - alert: SeedgateRouteProblem
        expr: max by (namespace, subject, reason) (seedgate_route_problems) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.subject }} is not served as asked: {{ $labels.reason }}."
