# Prometheus alert rules for seedgate. docs/troubleshooting.md has the remedy for each.
# The replicas in one namespace count as one proxy, one operator or one hub.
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

  - name: seedgate-operator
    rules:
      # A proxy needs no operator, so only one that has been scraped in the last day is missed.
      - alert: SeedgateOperatorAbsent
        expr: |
          max by (namespace) (present_over_time(seedgate_operator_leader[1d]))
            unless max by (namespace) (seedgate_operator_leader)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: No operator in {{ $labels.namespace }} is being scraped.

      - alert: SeedgateOperatorHasNoLeader
        expr: max by (namespace) (seedgate_operator_leader) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: No operator in {{ $labels.namespace }} holds the Lease, so nothing is reconciled.

      - alert: SeedgateOperatorCannotWatch
        expr: |
          max by (namespace) (seedgate_operator_watch_failing) == 1
            or min by (namespace) (seedgate_operator_synced) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The operator in {{ $labels.namespace }} cannot read its resources.

      # A failure that lasts is retried many times in five minutes. A single conflict is not.
      - alert: SeedgateOperatorFailing
        expr: sum by (namespace, controller) (increase(seedgate_operator_passes_total{outcome="failed"}[5m])) > 3
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Passes of the controller {{ $labels.controller }} keep failing.

  - name: seedgate-hubs
    rules:
      - alert: SeedgateHubNotReady
        expr: max by (namespace, proxy) (seedgate_proxy_condition{condition="HubReady"}) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No hub pod of {{ $labels.proxy }} is ready, so none of its clusters can be reached.

      # An agent that is refused dials again every few seconds.
      - alert: SeedgateHubRefusingAgents
        expr: |
          sum by (namespace, outcome) (
            increase(seedgate_hub_handshakes_total{outcome=~"unknown_cluster|expired_certificate|bad_certificate|too_many_agents"}[5m])
          ) > 10
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The hub in {{ $labels.namespace }} refuses agents: {{ $labels.outcome }}."

      # As in SeedgateRouteRefusing, a new series on a pod that is not new counts with its whole value.
      - alert: SeedgateHubFull
        expr: |
          sum by (namespace, instance) (
            (
              seedgate_hub_connections_total{outcome="hub_full"}
                unless seedgate_hub_connections_total offset 5m
                and ignoring (cluster, outcome) seedgate_hub_max_buffer_memory_bytes offset 5m
            )
            or (
              seedgate_hub_service_connections_total{outcome="hub_full"}
                unless seedgate_hub_service_connections_total offset 5m
                and ignoring (cluster, service, outcome) seedgate_hub_max_buffer_memory_bytes offset 5m
            )
            or (
              seedgate_hub_handshakes_total{outcome="hub_full"}
                unless seedgate_hub_handshakes_total offset 5m
                and ignoring (outcome) seedgate_hub_max_buffer_memory_bytes offset 5m
            )
            or increase(seedgate_hub_connections_total{outcome="hub_full"}[5m])
            or increase(seedgate_hub_service_connections_total{outcome="hub_full"}[5m])
            or increase(seedgate_hub_handshakes_total{outcome="hub_full"}[5m])
          ) > 0
        labels: {severity: critical}
        annotations:
          summary: The hub {{ $labels.instance }} turns connections away for lack of room.

      # The cluster is Ready meanwhile, since its agents are connected.
      - alert: SeedgateTunnelConnectionsFailing
        expr: |
          sum by (namespace, cluster, service) (
            rate(seedgate_hub_connections_total{outcome=~"target_unreachable|no_agent|too_many_connections"}[5m])
            or rate(seedgate_hub_service_connections_total{outcome=~"target_unreachable|no_agent|too_many_connections"}[5m])
          ) / sum by (namespace, cluster, service) (
            rate(seedgate_hub_connections_total[5m]) or rate(seedgate_hub_service_connections_total[5m])
          ) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Most connections to {{ or $labels.service "the apiserver" }} of {{ $labels.cluster }} fail in its tunnel.

      - alert: SeedgateHubOutOfBufferMemory
        expr: sum by (namespace, instance) (increase(seedgate_hub_buffer_memory_actions_total{action="reset"}[5m])) > 0
        labels: {severity: warning}
        annotations:
          summary: The hub {{ $labels.instance }} resets stalled connections to keep its memory budget.

  # A cluster has the series unready_since only if it has been ready before.
  - name: seedgate-remote-clusters
    rules:
      # It is silent while SeedgateHubNotReady or the next alert reports the common cause.
      - alert: SeedgateRemoteClusterNotReady
        expr: |
          max by (namespace, proxy, cluster, reason) (seedgate_remote_cluster_ready) == 0
            and on (namespace, cluster) seedgate_remote_cluster_unready_since_timestamp_seconds
            unless on (namespace, proxy) seedgate_proxy_condition{condition="HubReady"} == 0
            unless on (namespace, proxy) (
              count by (namespace, proxy) (seedgate_remote_cluster_unready_since_timestamp_seconds) >= 5
                > sum by (namespace, proxy) (seedgate_remote_cluster_ready)
            )
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.cluster }} is no longer ready: {{ $labels.reason }}."

      - alert: SeedgateMostRemoteClustersNotReady
        expr: |
          count by (namespace, proxy) (seedgate_remote_cluster_unready_since_timestamp_seconds) >= 5
            > sum by (namespace, proxy) (seedgate_remote_cluster_ready)
            unless on (namespace, proxy) seedgate_proxy_condition{condition="HubReady"} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: >-
            {{ $value }} clusters {{ with $labels.proxy }}on the hub of {{ . }}{{ else }}with a kubeconfig{{ end }}
            are no longer ready.

      # A cluster may be registered long before it joins, so this should page nobody.
      - alert: SeedgateRemoteClustersNeverReady
        expr: |
          count by (namespace, reason) (
            seedgate_remote_cluster_ready == 0
              unless on (namespace, cluster) seedgate_remote_cluster_unready_since_timestamp_seconds
          )
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "Clusters that have never been ready, with the reason {{ $labels.reason }}: {{ $value }}."

      # Agents that lose their tunnel hold a certificate with at least half of the lifetime left.
      - alert: SeedgateRemoteClusterMayHaveToRejoin
        expr: |
          time() - max by (namespace, proxy, cluster) (seedgate_remote_cluster_unready_since_timestamp_seconds)
            > on (namespace, proxy) group_left max by (namespace, proxy) (seedgate_proxy_certificate_lifetime_seconds) / 3
            and on (namespace, cluster) seedgate_remote_cluster_agents == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.cluster }} has had no tunnel for {{ $value | humanizeDuration }}, and its agents get no new certificate."

      - alert: SeedgateNamedServiceNotReady
        expr: |
          max by (namespace, cluster, service, reason) (seedgate_remote_cluster_service_ready) == 0
            and on (namespace, cluster) seedgate_remote_cluster_ready == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The service {{ $labels.service }} of {{ $labels.cluster }} is not ready: {{ $labels.reason }}."

      - alert: SeedgateGlobalServiceNotReady
        expr: max by (namespace, global_service, reason) (seedgate_global_service_ready) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The GlobalService {{ $labels.global_service }} is not ready: {{ $labels.reason }}."

  # What is left of a certificate counts from the scrape, because a lifetime may be shorter than
  # the scrape interval.
  - name: seedgate-certificates
    rules:
      - alert: SeedgateCertificatesNotRenewed
        expr: max by (namespace, proxy, reason) (seedgate_proxy_condition{condition="CertificatesReady"}) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "No certificate of {{ $labels.proxy }} is issued or renewed: {{ $labels.reason }}."

      # After a change of CA, the hub keeps its certificate until a quarter is left. The operator's
      # last known lifetime is used, so that this fires while the operator is down.
      - alert: SeedgateHubCertificateExpiring
        expr: |
          min by (namespace) (
            seedgate_hub_certificate_expiry_timestamp_seconds
              - timestamp(seedgate_hub_certificate_expiry_timestamp_seconds)
          )
          < min by (namespace) (
            label_replace(last_over_time(seedgate_proxy_certificate_lifetime_seconds[6w]), "namespace", "$1", "proxy", "(.*)/.*")
          ) / 6
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The certificate of a hub in {{ $labels.namespace }} has {{ $value | humanizeDuration }} left.

      - alert: SeedgateAgentCertificatesExpiring
        expr: |
          min by (namespace, proxy) (
            seedgate_remote_cluster_certificate_expiry_timestamp_seconds
              - timestamp(seedgate_remote_cluster_certificate_expiry_timestamp_seconds)
          )
          < max by (namespace, proxy) (seedgate_proxy_certificate_lifetime_seconds) / 4
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The certificate of a cluster on the hub of {{ $labels.proxy }} has {{ $value | humanizeDuration }} left.

      # cert-manager renews a CA when a third is left. No CA needs more notice than 90 days.
      - alert: SeedgateCAExpiring
        expr: |
          min by (namespace, proxy) (
            seedgate_proxy_ca_expiry_timestamp_seconds - timestamp(seedgate_proxy_ca_expiry_timestamp_seconds)
              < clamp_max(seedgate_proxy_ca_lifetime_seconds / 4, 90 * 86400)
          )
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The CA of {{ $labels.proxy }} has {{ $value | humanizeDuration }} left.

  # A Prometheus in a remote cluster needs only this group.
  - name: seedgate-agents
    rules:
      - alert: SeedgateAgentHasNoTunnel
        expr: max by (namespace, instance) (seedgate_agent_hubs) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The agent {{ $labels.instance }} has no tunnel to a hub.
