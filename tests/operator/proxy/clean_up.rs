//! No one object, and no one failed request, ends a clean-up early.

use seedgate_harness::net::isolated;
use serde_json::{Value, json};

use super::seed::Seed;

#[test]
fn a_clean_up_goes_on_past_bad_objects_and_failed_requests() {
    isolated(async {
        let seed = Seed::start_with_garbage_collector().await;
        seed.kubectl("create namespace tenant").await;
        labels_that_name_no_proxy_are_skipped(&seed).await;
        a_tenants_workload_does_not_pass_for_an_orphan(&seed).await;
        failed_requests_hold_up_no_other_object(&seed).await;
    });
}

async fn labels_that_name_no_proxy_are_skipped(seed: &Seed) {
    let odd = [("no-name", "", "seed"), ("no-home", "public", ""), ("odd-name", "A_b", "seed")];
    for (name, instance, home) in odd {
        tenants_object(seed, &format!("service clusterip {name} --tcp=443"), instance, home).await;
    }
    seed.apply_proxy("first", json!({})).await;
    is_cleaned_up(seed, "first").await;
    for (name, ..) in odd {
        assert!(seed.get(&format!("service/{name} -n tenant")).await.is_object(), "{name}");
    }
    assert!(!seed.operator.stderr().contains("cannot clean up"), "{}", seed.operator.stderr());
}

async fn a_tenants_workload_does_not_pass_for_an_orphan(seed: &Seed) {
    seed.apply_proxy("second", json!({})).await;
    // The finalizer keeps the copy in every list, although the operator deletes it.
    seed.kubectl("-n tenant create deployment copy --image=none").await;
    let kept = json!({ "metadata": { "finalizers": ["example.com/keep"] } });
    seed.patch("deployment/copy -n tenant", kept).await;
    label(seed, "deployment/copy", "second", "seed").await;
    is_cleaned_up(seed, "second").await;
}

async fn failed_requests_hold_up_no_other_object(seed: &Seed) {
    seed.apply_proxy("third", json!({})).await;
    seed.apply_proxy("fourth", json!({})).await;
    // Both kinds come before the roles in a clean-up.
    seed.forbid(&[("list", "poddisruptionbudgets"), ("delete", "services")]).await;
    tenants_object(seed, "service clusterip of-third --tcp=443", "third", "seed").await;
    tenants_object(seed, "service clusterip of-fourth --tcp=443", "fourth", "seed").await;

    is_cleaned_up(seed, "third").await;
    seed.operator
        .until_output("cannot clean up after deleted Proxies: cannot list poddisruption")
        .await;
    seed.apply_proxy("fourth", json!({ "serve": { "namespaced": true } })).await;
    seed.until("clusterrole/seedgate:seed:fourth", Value::is_null).await;
    seed.reports("fourth", "Reconciled", "RequestFailed").await;

    seed.forbid(&[]).await;
    seed.until("service/of-third -n tenant", Value::is_null).await;
    seed.until("service/of-fourth -n tenant", Value::is_null).await;
}

/// Deletes a Proxy, and waits until its objects outside its namespace are gone.
async fn is_cleaned_up(seed: &Seed, proxy: &str) {
    let role = format!("clusterrole/seedgate:seed:{proxy}");
    assert!(seed.get(&role).await.is_object());
    seed.run(&format!("delete proxy {proxy}")).await;
    seed.until(&role, Value::is_null).await;
}

async fn tenants_object(seed: &Seed, words: &str, instance: &str, home: &str) {
    let object = seed.kubectl(&format!("-n tenant create {words} -o name")).await;
    label(seed, object.trim(), instance, home).await;
}

/// Gives an object of the tenant's the labels by which the operator finds its own.
async fn label(seed: &Seed, object: &str, instance: &str, home: &str) {
    seed.kubectl(&format!(
        "-n tenant label {object} app.kubernetes.io/managed-by=seedgate-operator \
         app.kubernetes.io/instance={instance} seedgate.io/proxy-namespace={home}"
    ))
    .await;
}
