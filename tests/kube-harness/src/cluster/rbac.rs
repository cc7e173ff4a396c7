//! The apiserver authorizes from a cache, so a change to RBAC takes effect a moment after its write.

use http::Method;
use seedgate_harness::wait;
use serde_json::{Value, json};

use super::Cluster;

const RBAC: &str = "/apis/rbac.authorization.k8s.io/v1";
const REVIEWS: &str = "/apis/authorization.k8s.io/v1/subjectaccessreviews";

impl Cluster {
    /// Waits until all changes to roles and bindings so far are in force, deletions too.
    ///
    /// It grants a marker through each of the four kinds, whose caches each keep their order.
    pub async fn rbac_catches_up(&self) {
        for (kind, scope) in [("Role", "namespaces/default/"), ("ClusterRole", "")] {
            let marker = format!("marker-{:x}", fastrand::u64(..));
            let path = format!("{RBAC}/{scope}{}", kind.to_lowercase());
            let metadata = json!({ "name": marker });
            let rule = json!({ "apiGroups": [""], "resources": ["markers"], "verbs": ["get"] });
            self.post(&format!("{path}s"), &json!({ "metadata": metadata, "rules": [rule] })).await;
            let binding = json!({
                "metadata": metadata,
                "roleRef": { "kind": kind, "name": marker },
                "subjects": [{ "kind": "User", "name": marker }],
            });
            self.post(&format!("{path}bindings"), &binding).await;

            let request = json!({ "namespace": "default", "resource": "markers", "verb": "get" });
            let review = json!({ "spec": { "user": marker, "resourceAttributes": request } });
            let allowed = async || self.post(REVIEWS, &review).await["status"]["allowed"] == true;
            wait::until(&format!("a new {kind} is in force"), allowed).await;
        }
    }

    async fn post(&self, path: &str, object: &Value) -> Value {
        self.request(Method::POST, path, object.clone()).await.unwrap()
    }
}
