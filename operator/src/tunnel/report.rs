//! Tells the operator which clusters have a tunnel to this pod of a hub, and what their agents say.

use std::time::Duration;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::Client;
use seedgate_core::backoff::Backoff;
use seedgate_tunnel::Connected;
use seedgate_tunnel::reports::Reports;
use serde_json::json;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use crate::kube::apply::Writer;

/// A report is repeated, because the operator removes one from a pod that it doesn't know yet.
const REPEAT_AFTER: Duration = Duration::from_secs(5);

/// The least time between two reports, so that a storm of agents makes few writes.
const MIN_INTERVAL: Duration = Duration::from_millis(200);

/// No traffic reaches a tunnel until it is reported, so the back-off stays short.
const LONGEST_RETRY: Duration = Duration::from_secs(1);

/// Keeps the key `pod` of the ConfigMap `name` up to date with a hub's connected clusters.
pub async fn report(
    client: Client,
    name: String,
    pod: String,
    connected: watch::Receiver<Connected>,
) {
    keep_up_to_date(client, name, pod, connected, None).await;
}

/// Like [`report`], and writes the agents' `reports` under [`Reports::key`] in the same patch.
#[doc(hidden)]
pub async fn report_with_agents(
    client: Client,
    name: String,
    pod: String,
    connected: watch::Receiver<Connected>,
    reports: watch::Receiver<Reports>,
) {
    keep_up_to_date(client, name, pod, connected, Some(reports)).await;
}

async fn keep_up_to_date(
    client: Client,
    name: String,
    pod: String,
    mut connected: watch::Receiver<Connected>,
    mut reports: Option<watch::Receiver<Reports>>,
) {
    let writer = Writer::<ConfigMap>::namespaced(&client, client.default_namespace(), &name);
    let mut backoff = Backoff::new(MIN_INTERVAL, LONGEST_RETRY);
    let mut last_warning = None;
    loop {
        let clusters = connected.borrow_and_update().clone();
        let report = if clusters.is_empty() { None } else { Some(json!(clusters).to_string()) };
        let mut data = json!({ &pod: report });
        if let Some(reports) = &mut reports {
            let reports = reports.borrow_and_update().clone();
            data[Reports::key(&pod)] =
                json!((reports != Reports::default()).then(|| reports.to_json()));
        }
        let again_after = match writer.patch(json!({ "data": data })).await {
            Ok(()) => {
                backoff.reset();
                last_warning = None;
                if clusters.is_empty() { Duration::MAX } else { REPEAT_AFTER }
            }
            Err(error) => {
                let warning = error.to_string();
                if last_warning.as_ref() != Some(&warning) {
                    tracing::warn!("cannot report the connected clusters: {warning}");
                }
                last_warning = Some(warning);
                backoff.next_delay()
            }
        };
        sleep(MIN_INTERVAL).await;
        let change = timeout(again_after, changed(&mut connected, &mut reports)).await;
        let hub_has_stopped = matches!(change, Ok(Err(_)));
        if hub_has_stopped {
            return;
        }
    }
}

async fn changed(
    connected: &mut watch::Receiver<Connected>,
    reports: &mut Option<watch::Receiver<Reports>>,
) -> Result<(), watch::error::RecvError> {
    let Some(reports) = reports else { return connected.changed().await };
    tokio::select! {
        changed = connected.changed() => changed,
        changed = reports.changed() => changed,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;
    use crate::kube::fake_api::{FakeApi, Reply, secs};

    #[tokio::test(start_paused = true)]
    async fn a_report_is_retried_and_repeated_but_its_withdrawal_is_sent_once() {
        let stored = || Reply::ok(json!({ "metadata": {} }));
        let api = FakeApi::scripted([Reply::error(404), stored(), stored(), stored()]);
        let connected = watch::Sender::new(Connected::from([("a".into(), 2)]));
        let reports = report(api.client.clone(), "hub".into(), "pod".into(), connected.subscribe());
        let reporting = tokio::spawn(reports);
        sleep(secs(8)).await;
        connected.send_replace(Connected::new());
        sleep(secs(60)).await;
        drop(connected);
        reporting.await.unwrap();

        let requests = api.requests();
        let sent = requests.iter().map(|it| (it.at.as_secs(), it.body["data"]["pod"].clone()));
        let report = json!(r#"{"a":2}"#);
        let expected = [(0, report.clone()), (0, report.clone()), (5, report), (8, Value::Null)];
        assert_eq!(Vec::from_iter(sent), expected);
    }

    #[tokio::test(start_paused = true)]
    async fn the_agents_reports_go_into_the_same_patch_and_are_removed_when_empty() {
        let api = FakeApi::new(|_| Reply::ok(json!({ "metadata": {} })));
        let connected = watch::Sender::new(Connected::from([("a".into(), 1)]));
        let reports = watch::Sender::new(Reports::default());
        let reporting = tokio::spawn(report_with_agents(
            api.client.clone(),
            "hub".into(),
            "pod".into(),
            connected.subscribe(),
            reports.subscribe(),
        ));
        let said = Reports { agents: [(10000, "1.0".into())].into(), ..Reports::default() };
        sleep(secs(1)).await;
        reports.send_replace(said.clone());
        sleep(secs(1)).await;
        reports.send_replace(Reports::default());
        connected.send_replace(Connected::new());
        sleep(secs(60)).await;
        drop(connected);
        reporting.await.unwrap();

        let requests = api.requests();
        let sent = requests.iter().map(|it| (it.at.as_secs(), it.body["data"].clone()));
        let expected = [
            (0, json!({ "pod": r#"{"a":1}"#, "pod_agents": null })),
            (1, json!({ "pod": r#"{"a":1}"#, "pod_agents": said.to_json() })),
            (2, json!({ "pod": null, "pod_agents": null })),
        ];
        assert_eq!(Vec::from_iter(sent), expected);
    }
}
