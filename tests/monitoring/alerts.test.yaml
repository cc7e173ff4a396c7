# Unit tests of the alert rules, for `promtool test rules`.
rule_files: [../../deploy/monitoring/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: one unready replica is a warning, and all of them an emergency
    interval: 1m
    input_series:
      - series: seedgate_ready{namespace="ns", instance="a"}
        values: 0x30
      - series: seedgate_ready{namespace="ns", instance="b"}
        values: 1x14 0x15
    alert_rule_test:
      - {eval_time: 9m, alertname: SeedgateReplicaNotReady, exp_alerts: []}
      - eval_time: 11m
        alertname: SeedgateReplicaNotReady
        exp_alerts:
          - exp_labels: {severity: warning, namespace: ns, instance: a}
            exp_annotations: {summary: "a is not ready."}
      - {eval_time: 14m, alertname: SeedgateNoReadyReplica, exp_alerts: []}
      - eval_time: 18m
        alertname: SeedgateNoReadyReplica
        exp_alerts:
          - exp_labels: {severity: critical, namespace: ns}
            exp_annotations: {summary: "No replica in ns is ready, so no tenant can connect."}
      - {eval_time: 30m, alertname: SeedgateAbsent, exp_alerts: []}
      - eval_time: 45m
        alertname: SeedgateAbsent
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "No seedgate replica is being scraped."}

  - name: a short outage of the API server is no alert
    interval: 1m
    input_series:
      - series: seedgate_source_stale_seconds{namespace="ns", instance="a"}
        values: 0 60 120 0+60x10
    alert_rule_test:
      - {eval_time: 8m, alertname: SeedgateRoutesStale, exp_alerts: []}
      - eval_time: 9m
        alertname: SeedgateRoutesStale
        exp_alerts:
          - exp_labels: {severity: warning, namespace: ns, instance: a}
            exp_annotations: {summary: "a cannot read its routes, and serves the last ones it saw."}

  - name: the limit is announced before it is reached
    interval: 1m
    input_series:
      - series: seedgate_max_connections{namespace="ns", instance="a"}
        values: 1000x20
      - series: seedgate_admitted_connections{namespace="ns", instance="a"}
        values: 800x5 900x14
      - series: seedgate_refusals_total{namespace="ns", instance="a", reason="proxy_full"}
        values: 0x14 3x5
      - series: seedgate_refusals_total{namespace="ns", instance="a", reason="unknown_name"}
        values: 0+100x20
      - series: seedgate_accept_failures_total{namespace="ns", instance="a"}
        values: 0x20
    alert_rule_test:
      - {eval_time: 10m, alertname: SeedgateNearConnectionLimit, exp_alerts: []}
      - eval_time: 12m
        alertname: SeedgateNearConnectionLimit
        exp_alerts:
          - exp_labels: {severity: warning, namespace: ns, instance: a}
            exp_annotations: {summary: "a is at 90% of its connection limit."}
      - {eval_time: 14m, alertname: SeedgateFull, exp_alerts: []}
      - eval_time: 16m
        alertname: SeedgateFull
        exp_alerts:
          - exp_labels: {severity: critical, namespace: ns, instance: a}
            exp_annotations: {summary: "a turns connections away for lack of room."}

  - name: resets for the memory budget are an alert, and slowing is none
    interval: 1m
    input_series:
      - series: seedgate_buffer_memory_actions_total{namespace="ns", instance="a", action="reset"}
        values: 0x3 40x3
      - series: seedgate_buffer_memory_actions_total{namespace="ns", instance="b", action="slowed"}
        values: 0+5x7
    alert_rule_test:
      - eval_time: 6m
        alertname: SeedgateOutOfBufferMemory
        exp_alerts:
          - exp_labels: {severity: warning, namespace: ns, instance: a}
            exp_annotations: {summary: "a resets stalled connections to keep its memory budget."}

  - name: only lasting loss of log lines is an alert
    interval: 1m
    input_series:
      - series: seedgate_log_lines_dropped_total{namespace="ns", instance="a", log="access"}
        values: 0+5x15
      - series: seedgate_log_lines_dropped_total{namespace="ns", instance="b", log="access"}
        values: 0 500x14
    alert_rule_test:
      - eval_time: 12m
        alertname: SeedgateDroppingLogLines
        exp_alerts:
          - exp_labels: {severity: warning, namespace: ns, instance: a}
            exp_annotations: {summary: "a drops log lines."}

  - name: a handover and a proxy that never leads are no alert
    interval: 1m
    input_series:
      - series: seedgate_leader{namespace="ns", instance="a"}
        values: 1x2 0x20
      - series: seedgate_leader{namespace="ns", instance="b"}
        values: 0x3 1x5 0x12
      - series: seedgate_leader{namespace="file", instance="c"}
        values: 0x22
    alert_rule_test:
      - {eval_time: 9m, alertname: SeedgateNoLeader, exp_alerts: []}
      - eval_time: 16m
        alertname: SeedgateNoLeader
        exp_alerts:
          - exp_labels: {severity: warning, namespace: ns}
            exp_annotations: {summary: "No replica in ns keeps the LoadBalancer's ports in step."}

  - name: one failed update of the LoadBalancer is no alert
    interval: 1m
    input_series:
      - series: seedgate_load_balancer_updates_total{namespace="ns", instance="a", result="failed"}
        values: 0 1x11 2+1x15
      - series: seedgate_load_balancer_updates_total{namespace="ns", instance="a", result="ok"}
        values: 0+1x28
    alert_rule_test:
      - {eval_time: 12m, alertname: SeedgateLoadBalancerNotUpdated, exp_alerts: []}
      - eval_time: 25m
        alertname: SeedgateLoadBalancerNotUpdated
        exp_alerts:
          - exp_labels: {severity: warning, namespace: ns}
            exp_annotations: {summary: "Updates of the LoadBalancer in ns keep failing."}

  - name: a route without backends is an alert, unless it is only starting
    interval: 1m
    input_series:
      - series: seedgate_backends{namespace="ns", instance="a", route="empty"}
        values: 0x20
      - series: seedgate_backends{namespace="ns", instance="a", route="starting"}
        values: 0x9 2x10
    alert_rule_test:
      - eval_time: 16m
        alertname: SeedgateRouteHasNoBackend
        exp_alerts:
          - exp_labels: {severity: warning, namespace: ns, route: empty}
            exp_annotations: {summary: "empty has no backend."}

  - name: a backend is failing only while its route gets connections
    interval: 1m
    input_series:
      - series: seedgate_backends{namespace="ns", instance="a", route="busy"}
        values: 2x20
      - series: seedgate_backends_healthy{namespace="ns", instance="a", route="busy"}
        values: 1x20
      - series: seedgate_connections_total{namespace="ns", instance="a", route="busy", way="sni"}
        values: 0+3x20
      - series: seedgate_backends{namespace="ns", instance="a", route="quiet"}
        values: 2x20
      - series: seedgate_backends_healthy{namespace="ns", instance="a", route="quiet"}
        values: 1x20
      - series: seedgate_connections_total{namespace="ns", instance="a", route="quiet", way="sni"}
        values: 0 1x19
    alert_rule_test:
      - eval_time: 18m
        alertname: SeedgateBackendFailing
        exp_alerts:
          - exp_labels: {severity: warning, namespace: ns, route: busy}
            exp_annotations: {summary: "A backend of busy is unhealthy."}

  - name: a route's first burst of refusals counts, though its series is new
    interval: 1m
    input_series:
      - series: seedgate_backends{namespace="ns", instance="a", route="r"}
        values: 1x20
      - series: seedgate_connection_ends_total{namespace="ns", instance="a", route="r", reason="dial_failed"}
        values: _x10 50x9
      - series: seedgate_connection_ends_total{namespace="ns", instance="a", route="r", reason="route_full"}
        values: _x10 3x9
      - series: seedgate_connection_ends_total{namespace="ns", instance="a", route="r", reason="denied"}
        values: 0+100x20
    alert_rule_test:
      - {eval_time: 9m, alertname: SeedgateRouteRefusing, exp_alerts: []}
      - eval_time: 13m
        alertname: SeedgateRouteRefusing
        exp_alerts:
          - exp_labels: {severity: warning, namespace: ns, route: r, reason: dial_failed}
            exp_annotations: {summary: "r refuses connections: dial_failed."}
      - {eval_time: 16m, alertname: SeedgateRouteRefusing, exp_alerts: []}

  - name: old refusals do not count when scraping begins, and new ones do
    interval: 1m
    input_series:
      - series: seedgate_backends{namespace="ns", instance="a", route="r"}
        values: 1x20
      - series: seedgate_connection_ends_total{namespace="ns", instance="a", route="r", reason="no_backend"}
        values: 500x9 520+20x10
    alert_rule_test:
      - {eval_time: 4m, alertname: SeedgateRouteRefusing, exp_alerts: []}
      - eval_time: 14m
        alertname: SeedgateRouteRefusing
        exp_alerts:
          - exp_labels: {severity: warning, namespace: ns, route: r, reason: no_backend}
            exp_annotations: {summary: "r refuses connections: no_backend."}

  - name: a problem that all replicas see is one alert
    interval: 1m
    input_series:
      - series: seedgate_route_problems{namespace="ns", instance="a", subject="c/api", reason="HostNameTaken"}
        values: 1x20
      - series: seedgate_route_problems{namespace="ns", instance="b", subject="c/api", reason="HostNameTaken"}
        values: 1x20
    alert_rule_test:
      - {eval_time: 14m, alertname: SeedgateRouteProblem, exp_alerts: []}
      - eval_time: 16m
        alertname: SeedgateRouteProblem
        exp_alerts:
          - exp_labels: {severity: warning, namespace: ns, subject: c/api, reason: HostNameTaken}
            exp_annotations: {summary: "c/api is not served as asked: HostNameTaken."}
