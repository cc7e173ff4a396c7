# Unit tests of the rules for operators, hubs, agents, remote clusters and certificates.
# The clock starts at 0, so a timestamp is the number of seconds into the test.
rule_files: [../../deploy/monitoring/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: an operator that is replaced is not missed, and one that stays away is
    interval: 1m
    input_series:
      - series: seedgate_operator_leader{namespace="ns", instance="a"}
        values: 1x5 stale
      - series: seedgate_operator_leader{namespace="ns", instance="b"}
        values: _x9 0 1x20 stale
      - series: seedgate_ready{namespace="without-operator", instance="c"}
        values: 1x60
    alert_rule_test:
      - {eval_time: 9m, alertname: SeedgateOperatorHasNoLeader, exp_alerts: []}
      - {eval_time: 25m, alertname: SeedgateOperatorAbsent, exp_alerts: []}
      - eval_time: 45m
        alertname: SeedgateOperatorAbsent
        exp_alerts:
          - exp_labels: {severity: warning, namespace: ns}
            exp_annotations: {summary: "No operator in ns is being scraped."}

  - name: one replica of the operator must lead
    interval: 1m
    input_series:
      - series: seedgate_operator_leader{namespace="ns", instance="a"}
        values: 1x10 0x10
      - series: seedgate_operator_leader{namespace="ns", instance="b"}
        values: 0x21
    alert_rule_test:
      - {eval_time: 10m, alertname: SeedgateOperatorHasNoLeader, exp_alerts: []}
      - eval_time: 17m
        alertname: SeedgateOperatorHasNoLeader
        exp_alerts:
          - exp_labels: {severity: warning, namespace: ns}
            exp_annotations: {summary: "No operator in ns holds the Lease, so nothing is reconciled."}

  - name: a watch that stays out, or a first list that never comes
    interval: 1m
    input_series:
      - series: seedgate_operator_synced{namespace="ns"}
        values: 0 1x20
      - series: seedgate_operator_watch_failing{namespace="ns", resource="secrets"}
        values: 0 0 1 1 1 0x4 1x10
      - series: seedgate_operator_watch_failing{namespace="ns", resource="proxies"}
        values: 0x20
      - series: seedgate_operator_synced{namespace="new"}
        values: _x10 0x10
      - series: seedgate_operator_watch_failing{namespace="new", resource="proxies"}
        values: _x10 0x10
    alert_rule_test:
      - {eval_time: 4m, alertname: SeedgateOperatorCannotWatch, exp_alerts: []}
      - eval_time: 16m
        alertname: SeedgateOperatorCannotWatch
        exp_alerts:
          - exp_labels: {severity: warning, namespace: ns}
            exp_annotations: {summary: "The operator in ns cannot read its resources."}
          - exp_labels: {severity: warning, namespace: new}
            exp_annotations: {summary: "The operator in new cannot read its resources."}

  - name: only failures that go on count, and stale passes never do
    interval: 1m
    input_series:
      - series: seedgate_operator_passes_total{namespace="ns", controller="hub", outcome="failed"}
        values: 0+2x30
      - series: seedgate_operator_passes_total{namespace="ns", controller="gateway", outcome="failed"}
        values: 0+0.4x30
      - series: seedgate_operator_passes_total{namespace="ns", controller="proxy", outcome="failed"}
        values: 0x9 50x20
      - series: seedgate_operator_passes_total{namespace="ns", controller="proxy", outcome="stale"}
        values: 0+100x30
    alert_rule_test:
      - {eval_time: 14m, alertname: SeedgateOperatorFailing, exp_alerts: []}
      - eval_time: 28m
        alertname: SeedgateOperatorFailing
        exp_alerts:
          - exp_labels: {severity: warning, namespace: ns, controller: hub}
            exp_annotations: {summary: "Passes of the controller hub keep failing."}

  - name: a hub refuses agents for a long time, and scanners don't count
    interval: 1m
    input_series:
      - series: seedgate_hub_handshakes_total{namespace="ns", instance="a", outcome="unknown_cluster"}
        values: 0+15x30
      - series: seedgate_hub_handshakes_total{namespace="ns", instance="a", outcome="bad_certificate"}
        values: 0+1x30
      - series: seedgate_hub_handshakes_total{namespace="ns", instance="a", outcome="not_an_agent"}
        values: 0+100x30
    alert_rule_test:
      - {eval_time: 14m, alertname: SeedgateHubRefusingAgents, exp_alerts: []}
      - eval_time: 20m
        alertname: SeedgateHubRefusingAgents
        exp_alerts:
          - exp_labels: {severity: warning, namespace: ns, outcome: unknown_cluster}
            exp_annotations: {summary: "The hub in ns refuses agents: unknown_cluster."}

  - name: a hub's first refusal for lack of room counts, and so does a reset
    interval: 1m
    input_series:
      - series: seedgate_hub_max_buffer_memory_bytes{namespace="ns", instance="a"}
        values: 1000x30
      - series: seedgate_hub_max_buffer_memory_bytes{namespace="ns", instance="b"}
        values: 1000x40
      - series: seedgate_hub_max_buffer_memory_bytes{namespace="ns", instance="c"}
        values: 1000x40
      - series: seedgate_hub_connections_total{namespace="ns", instance="a", cluster="f/a", outcome="hub_full"}
        values: _x10 3x20
      - series: seedgate_hub_connections_total{namespace="ns", instance="a", cluster="f/a", outcome="no_agent"}
        values: 0+10x30
      - series: seedgate_hub_handshakes_total{namespace="ns", instance="b", outcome="hub_full"}
        values: _x20 7x5
      - series: seedgate_hub_service_connections_total{namespace="ns", instance="c", service="db", outcome="hub_full"}
        values: _x33 7x5
      - series: seedgate_hub_service_connections_total{namespace="ns", instance="c", service="db", outcome="not_listed"}
        values: 0+10x40
      - series: seedgate_hub_buffer_memory_actions_total{namespace="ns", instance="a", action="slowed"}
        values: 0+10x30
      - series: seedgate_hub_buffer_memory_actions_total{namespace="ns", instance="a", action="reset"}
        values: 0x9 1x20
    alert_rule_test:
      - {eval_time: 9m, alertname: SeedgateHubFull, exp_alerts: []}
      - eval_time: 11m
        alertname: SeedgateHubFull
        exp_alerts:
          - exp_labels: {severity: critical, namespace: ns, instance: a}
            exp_annotations: {summary: "The hub a turns connections away for lack of room."}
      - eval_time: 22m
        alertname: SeedgateHubFull
        exp_alerts:
          - exp_labels: {severity: critical, namespace: ns, instance: b}
            exp_annotations: {summary: "The hub b turns connections away for lack of room."}
      - eval_time: 35m
        alertname: SeedgateHubFull
        exp_alerts:
          - exp_labels: {severity: critical, namespace: ns, instance: c}
            exp_annotations: {summary: "The hub c turns connections away for lack of room."}
      - {eval_time: 9m, alertname: SeedgateHubOutOfBufferMemory, exp_alerts: []}
      - eval_time: 11m
        alertname: SeedgateHubOutOfBufferMemory
        exp_alerts:
          - exp_labels: {severity: warning, namespace: ns, instance: a}
            exp_annotations: {summary: "The hub a resets stalled connections to keep its memory budget."}

  - name: an open tunnel whose target is down is a warning, and a few failures are not
    interval: 1m
    input_series:
      - series: seedgate_hub_connections_total{namespace="ns", cluster="f/down", outcome="target_unreachable"}
        values: 0+10x30
      - series: seedgate_hub_connections_total{namespace="ns", cluster="f/up", outcome="no_agent"}
        values: 0+1x30
      - series: seedgate_hub_connections_total{namespace="ns", cluster="f/up", outcome="opened"}
        values: 0+100x30
      - series: seedgate_hub_service_connections_total{namespace="ns", cluster="f/up", service="db", outcome="too_many_connections"}
        values: 0+10x30
      - series: seedgate_hub_service_connections_total{namespace="ns", cluster="f/up", service="web", outcome="opened"}
        values: 0+10x30
    alert_rule_test:
      - {eval_time: 9m, alertname: SeedgateTunnelConnectionsFailing, exp_alerts: []}
      - eval_time: 15m
        alertname: SeedgateTunnelConnectionsFailing
        exp_alerts:
          - exp_labels: {severity: warning, namespace: ns, cluster: f/down}
            exp_annotations: {summary: Most connections to the apiserver of f/down fail in its tunnel.}
          - exp_labels: {severity: warning, namespace: ns, cluster: f/up, service: db}
            exp_annotations: {summary: Most connections to db of f/up fail in its tunnel.}

  - name: a cluster that is lost is a warning, and one that has never joined is not
    interval: 1m
    input_series:
      - series: seedgate_remote_cluster_ready{namespace="ns", cluster="f/lost", proxy="ns/p", reason="NoAgent"}
        values: 0x70
      - series: seedgate_remote_cluster_unready_since_timestamp_seconds{namespace="ns", cluster="f/lost", proxy="ns/p"}
        values: 0x70
      - series: seedgate_remote_cluster_ready{namespace="ns", cluster="f/direct", reason="Unreachable"}
        values: 0x70
      - series: seedgate_remote_cluster_unready_since_timestamp_seconds{namespace="ns", cluster="f/direct"}
        values: 0x70
      - series: seedgate_remote_cluster_ready{namespace="ns", cluster="f/new", proxy="ns/p", reason="NoAgent"}
        values: 0x70
      - series: seedgate_proxy_condition{namespace="ns", proxy="ns/p", condition="HubReady"}
        values: 1x70
      - series: seedgate_proxy_condition{namespace="ns", proxy="ns/p", condition="Ready"}
        values: 0x70
    alert_rule_test:
      - {eval_time: 9m, alertname: SeedgateRemoteClusterNotReady, exp_alerts: []}
      - eval_time: 11m
        alertname: SeedgateRemoteClusterNotReady
        exp_alerts:
          - exp_labels: {severity: warning, namespace: ns, proxy: ns/p, cluster: f/lost, reason: NoAgent}
            exp_annotations: {summary: "f/lost is no longer ready: NoAgent."}
          - exp_labels: {severity: warning, namespace: ns, cluster: f/direct, reason: Unreachable}
            exp_annotations: {summary: "f/direct is no longer ready: Unreachable."}
      - {eval_time: 11m, alertname: SeedgateMostRemoteClustersNotReady, exp_alerts: []}
      - {eval_time: 11m, alertname: SeedgateHubNotReady, exp_alerts: []}
      - {eval_time: 59m, alertname: SeedgateRemoteClustersNeverReady, exp_alerts: []}
      - eval_time: 61m
        alertname: SeedgateRemoteClustersNeverReady
        exp_alerts:
          - exp_labels: {severity: info, namespace: ns, reason: NoAgent}
            exp_annotations: {summary: "Clusters that have never been ready, with the reason NoAgent: 1."}

  # The hub is down for 20 minutes, then up and out of reach for 20, and then half are back.
  - name: clusters that are lost together make one alert
    interval: 1m
    input_series:
      - series: seedgate_proxy_condition{namespace="ns", proxy="ns/p", condition="HubReady"}
        values: 0x19 1x40
      - {series: 'seedgate_remote_cluster_ready{namespace="ns", proxy="ns/p", cluster="f/1", reason="NoAgent"}', values: 0x60}
      - {series: 'seedgate_remote_cluster_unready_since_timestamp_seconds{namespace="ns", proxy="ns/p", cluster="f/1"}', values: 0x60}
      - {series: 'seedgate_remote_cluster_ready{namespace="ns", proxy="ns/p", cluster="f/2", reason="NoAgent"}', values: 0x60}
      - {series: 'seedgate_remote_cluster_unready_since_timestamp_seconds{namespace="ns", proxy="ns/p", cluster="f/2"}', values: 0x60}
      - {series: 'seedgate_remote_cluster_ready{namespace="ns", proxy="ns/p", cluster="f/3", reason="NoAgent"}', values: 0x60}
      - {series: 'seedgate_remote_cluster_unready_since_timestamp_seconds{namespace="ns", proxy="ns/p", cluster="f/3"}', values: 0x60}
      - {series: 'seedgate_remote_cluster_ready{namespace="ns", proxy="ns/p", cluster="f/4", reason="NoAgent"}', values: 0x60}
      - {series: 'seedgate_remote_cluster_unready_since_timestamp_seconds{namespace="ns", proxy="ns/p", cluster="f/4"}', values: 0x60}
      - {series: 'seedgate_remote_cluster_ready{namespace="ns", proxy="ns/p", cluster="f/5", reason="NoAgent"}', values: 0x60}
      - {series: 'seedgate_remote_cluster_unready_since_timestamp_seconds{namespace="ns", proxy="ns/p", cluster="f/5"}', values: 0x60}
      # This series stands for five clusters.
      - {series: 'seedgate_remote_cluster_ready{namespace="ns", proxy="ns/p", cluster="f/rest"}', values: _x40 5x20}
    alert_rule_test:
      - eval_time: 15m
        alertname: SeedgateHubNotReady
        exp_alerts:
          - exp_labels: {severity: critical, namespace: ns, proxy: ns/p}
            exp_annotations: {summary: "No hub pod of ns/p is ready, so none of its clusters can be reached."}
      - {eval_time: 15m, alertname: SeedgateMostRemoteClustersNotReady, exp_alerts: []}
      - {eval_time: 15m, alertname: SeedgateRemoteClusterNotReady, exp_alerts: []}
      - eval_time: 35m
        alertname: SeedgateMostRemoteClustersNotReady
        exp_alerts:
          - exp_labels: {severity: critical, namespace: ns, proxy: ns/p}
            exp_annotations: {summary: "5 clusters on the hub of ns/p are no longer ready."}
      - {eval_time: 35m, alertname: SeedgateRemoteClusterNotReady, exp_alerts: []}
      - {eval_time: 55m, alertname: SeedgateMostRemoteClustersNotReady, exp_alerts: []}
    promql_expr_test:
      - eval_time: 55m
        expr: count(ALERTS{alertname="SeedgateRemoteClusterNotReady", alertstate="firing"})
        exp_samples: [{labels: "{}", value: 5}]

  - name: a hub that is down explains even one lost cluster
    interval: 1m
    input_series:
      - series: seedgate_proxy_condition{namespace="ns", proxy="ns/p", condition="HubReady"}
        values: 0x20
      - series: seedgate_remote_cluster_ready{namespace="ns", cluster="f/a", proxy="ns/p", reason="NoAgent"}
        values: 0x20
      - series: seedgate_remote_cluster_unready_since_timestamp_seconds{namespace="ns", cluster="f/a", proxy="ns/p"}
        values: 0x20
    alert_rule_test:
      - {eval_time: 20m, alertname: SeedgateRemoteClusterNotReady, exp_alerts: []}

  # The agents of f/b are connected, and it is unready for another reason.
  - name: a disconnected cluster is reported before half of the lifetime has passed
    interval: 1m
    input_series:
      - series: seedgate_proxy_certificate_lifetime_seconds{namespace="ns", proxy="ns/p"}
        values: 10800x90
      - series: seedgate_remote_cluster_unready_since_timestamp_seconds{namespace="ns", cluster="f/a", proxy="ns/p"}
        values: 0x90
      - series: seedgate_remote_cluster_agents{namespace="ns", cluster="f/a", proxy="ns/p"}
        values: 0x90
      - series: seedgate_remote_cluster_unready_since_timestamp_seconds{namespace="ns", cluster="f/b", proxy="ns/p"}
        values: 0x90
      - series: seedgate_remote_cluster_agents{namespace="ns", cluster="f/b", proxy="ns/p"}
        values: 2x90
    alert_rule_test:
      - {eval_time: 65m, alertname: SeedgateRemoteClusterMayHaveToRejoin, exp_alerts: []}
      - eval_time: 75m
        alertname: SeedgateRemoteClusterMayHaveToRejoin
        exp_alerts:
          - exp_labels: {severity: warning, namespace: ns, proxy: ns/p, cluster: f/a}
            exp_annotations: {summary: "f/a has had no tunnel for 1h 15m 0s, and its agents get no new certificate."}

  - name: a named service counts only while its cluster is ready
    interval: 1m
    input_series:
      - series: seedgate_remote_cluster_ready{namespace="ns", cluster="f/up"}
        values: 1x20
      - series: seedgate_remote_cluster_ready{namespace="ns", cluster="f/down"}
        values: 0x20
      - series: seedgate_remote_cluster_service_ready{namespace="ns", cluster="f/up", service="db", reason="NameTaken"}
        values: 0x20
      - series: seedgate_remote_cluster_service_ready{namespace="ns", cluster="f/up", service="web", reason="Connected"}
        values: 1x20
      - series: seedgate_remote_cluster_service_ready{namespace="ns", cluster="f/down", service="db", reason="NoAgent"}
        values: 0x20
    alert_rule_test:
      - {eval_time: 14m, alertname: SeedgateNamedServiceNotReady, exp_alerts: []}
      - eval_time: 16m
        alertname: SeedgateNamedServiceNotReady
        exp_alerts:
          - exp_labels: {severity: warning, namespace: ns, cluster: f/up, service: db, reason: NameTaken}
            exp_annotations: {summary: "The service db of f/up is not ready: NameTaken."}

  - name: a global service that is only degraded is no alert
    interval: 1m
    input_series:
      - series: seedgate_global_service_ready{namespace="ns", global_service="f/a", reason="NoEndpoints"}
        values: 0x20
      - series: seedgate_global_service_ready{namespace="ns", global_service="f/b", reason="Degraded"}
        values: 1x20
    alert_rule_test:
      - {eval_time: 9m, alertname: SeedgateGlobalServiceNotReady, exp_alerts: []}
      - eval_time: 11m
        alertname: SeedgateGlobalServiceNotReady
        exp_alerts:
          - exp_labels: {severity: warning, namespace: ns, global_service: f/a, reason: NoEndpoints}
            exp_annotations: {summary: "The GlobalService f/a is not ready: NoEndpoints."}

  - name: a CA that can't sign is reported long before a certificate expires
    interval: 1m
    input_series:
      - series: seedgate_proxy_condition{namespace="ns", proxy="ns/p", condition="CertificatesReady", reason="InvalidCA"}
        values: 0x20
      - series: seedgate_proxy_condition{namespace="ns", proxy="ns/q", condition="CertificatesReady", reason="Issued"}
        values: 1x20
    alert_rule_test:
      - {eval_time: 14m, alertname: SeedgateCertificatesNotRenewed, exp_alerts: []}
      - eval_time: 16m
        alertname: SeedgateCertificatesNotRenewed
        exp_alerts:
          - exp_labels: {severity: warning, namespace: ns, proxy: ns/p, reason: InvalidCA}
            exp_annotations: {summary: "No certificate of ns/p is issued or renewed: InvalidCA."}

  # The hub's last quarter starts at 90 minutes, and a change of CA may use it. The operator is in
  # another namespace, and goes away after ten minutes.
  - name: a hub's certificate that is not renewed is reported, also without an operator
    interval: 1m
    input_series:
      - series: seedgate_proxy_certificate_lifetime_seconds{namespace="operator", proxy="ns/p"}
        values: 7200x10 stale
      - series: seedgate_hub_certificate_expiry_timestamp_seconds{namespace="ns", instance="a"}
        values: 7200x120
    alert_rule_test:
      - {eval_time: 100m, alertname: SeedgateHubCertificateExpiring, exp_alerts: []}
      - eval_time: 110m
        alertname: SeedgateHubCertificateExpiring
        exp_alerts:
          - exp_labels: {severity: critical, namespace: ns}
            exp_annotations: {summary: "The certificate of a hub in ns has 10m 0s left."}

  - name: certificates of ten seconds that are renewed are no alert, however rare the scrapes
    interval: 4m
    input_series:
      - series: seedgate_proxy_certificate_lifetime_seconds{namespace="ns", proxy="ns/p"}
        values: 10x10
      - series: seedgate_hub_certificate_expiry_timestamp_seconds{namespace="ns", instance="a"}
        values: 5+240x10
      - series: seedgate_remote_cluster_certificate_expiry_timestamp_seconds{namespace="ns", proxy="ns/p", cluster="f/a"}
        values: 5+240x10
    promql_expr_test:
      - {eval_time: 23m, expr: 'ALERTS{alertname=~".*Expiring"}', exp_samples: []}

  # Both have 300 days left, which is less than a quarter of five years and more than one of two.
  - name: the agents' certificates are measured against their own lifetime
    interval: 1m
    input_series:
      - series: seedgate_proxy_certificate_lifetime_seconds{namespace="ns", proxy="ns/five"}
        values: 157680000x10
      - series: seedgate_proxy_certificate_lifetime_seconds{namespace="ns", proxy="ns/two"}
        values: 63072000x10
      - series: seedgate_remote_cluster_certificate_expiry_timestamp_seconds{namespace="ns", proxy="ns/five", cluster="f/a"}
        values: 25920360x10
      - series: seedgate_remote_cluster_certificate_expiry_timestamp_seconds{namespace="ns", proxy="ns/five", cluster="f/b"}
        values: 157680000x10
      - series: seedgate_remote_cluster_certificate_expiry_timestamp_seconds{namespace="ns", proxy="ns/two", cluster="f/c"}
        values: 25920360x10
    alert_rule_test:
      - {eval_time: 4m, alertname: SeedgateAgentCertificatesExpiring, exp_alerts: []}
      - eval_time: 6m
        alertname: SeedgateAgentCertificatesExpiring
        exp_alerts:
          - exp_labels: {severity: critical, namespace: ns, proxy: ns/five}
            exp_annotations: {summary: "The certificate of a cluster on the hub of ns/five has 300d 0h 0m 0s left."}

  # Of 90 days, 30 and 20 are left. Of ten years, one year and 60 days are left.
  - name: a CA is reported in its last quarter, and at most 90 days ahead
    interval: 1m
    input_series:
      - {series: 'seedgate_proxy_ca_lifetime_seconds{namespace="ns", proxy="ns/due"}', values: 7776000x10}
      - {series: 'seedgate_proxy_ca_expiry_timestamp_seconds{namespace="ns", proxy="ns/due"}', values: 2592360x10}
      - {series: 'seedgate_proxy_ca_lifetime_seconds{namespace="ns", proxy="ns/late"}', values: 7776000x10}
      - {series: 'seedgate_proxy_ca_expiry_timestamp_seconds{namespace="ns", proxy="ns/late"}', values: 1728360x10}
      - {series: 'seedgate_proxy_ca_lifetime_seconds{namespace="ns", proxy="ns/long"}', values: 315360000x10}
      - {series: 'seedgate_proxy_ca_expiry_timestamp_seconds{namespace="ns", proxy="ns/long"}', values: 31536360x10}
      - {series: 'seedgate_proxy_ca_lifetime_seconds{namespace="ns", proxy="ns/old"}', values: 315360000x10}
      - {series: 'seedgate_proxy_ca_expiry_timestamp_seconds{namespace="ns", proxy="ns/old"}', values: 5184360x10}
    alert_rule_test:
      - {eval_time: 4m, alertname: SeedgateCAExpiring, exp_alerts: []}
      - eval_time: 6m
        alertname: SeedgateCAExpiring
        exp_alerts:
          - exp_labels: {severity: warning, namespace: ns, proxy: ns/late}
            exp_annotations: {summary: "The CA of ns/late has 20d 0h 0m 0s left."}
          - exp_labels: {severity: warning, namespace: ns, proxy: ns/old}
            exp_annotations: {summary: "The CA of ns/old has 60d 0h 0m 0s left."}

  - name: an agent that redials soon is no alert
    interval: 1m
    input_series:
      - series: seedgate_agent_hubs{namespace="ns", instance="a"}
        values: 2 0 0 1x20
      - series: seedgate_agent_hubs{namespace="ns", instance="b"}
        values: 2x4 0x20
    alert_rule_test:
      - {eval_time: 14m, alertname: SeedgateAgentHasNoTunnel, exp_alerts: []}
      - eval_time: 16m
        alertname: SeedgateAgentHasNoTunnel
        exp_alerts:
          - exp_labels: {severity: warning, namespace: ns, instance: b}
            exp_annotations: {summary: "The agent b has no tunnel to a hub."}
