//! The operator writes only while it holds its Lease.

use seedgate_harness::net::isolated;
use seedgate_harness::wait;
use serde_json::{Value, json};

use super::seed::Seed;

const LEASE: &str = "lease/seedgate-operator";

#[test]
fn an_operator_that_is_refused_leases_writes_nothing_until_it_holds_one() {
    isolated(async {
        let mut seed = Seed::start().await;
        seed.stop_operator().await;
        seed.run("delete deployment/public").await;
        let before = seed.operator_writes();

        // It may read the free Lease but not take it, so each refusal shows in the audit log. Eight
        // of them take longer than `serve` waits before it works without election.
        seed.forbid(&[("update", "leases")]).await;
        seed.start_operator().await;
        wait::until("the operator has been refused eight times", async || {
            assert_eq!(seed.operator_writes(), before);
            let refused = seed.writes().into_iter().filter(|write| write.code == Some(403));
            refused.filter(|write| write.resource == "leases").count() >= 8
        })
        .await;
        seed.stop_operator().await;

        // Now another holds the Lease, and the operator may not even read it at first.
        let held = json!({ "holderIdentity": "rival", "leaseDurationSeconds": 3600 });
        seed.patch(LEASE, json!({ "spec": held })).await;
        seed.forbid(&[("get", "leases")]).await;
        seed.start_operator().await;
        seed.operator.until_output("cannot take part in the election").await;
        assert!(seed.operator.stderr().contains("forbidden"), "{}", seed.operator.stderr());
        seed.forbid(&[]).await;
        assert_eq!(seed.operator_writes(), before);

        seed.patch(LEASE, json!({ "spec": { "holderIdentity": null } })).await;
        seed.until("deployment/public", Value::is_object).await;
        let writes = seed.writes();
        let released = writes.iter().rposition(|it| it.resource == "leases" && it.user == "admin");
        let restored = writes.iter().rposition(|it| it.resource == "deployments");
        assert!(released < restored, "{writes:?}");
    });
}
