//! The apiserver's own record of requests. It also shows writes that changed nothing or were refused.

use std::collections::HashMap;
use std::fs;

use serde_json::Value;

use super::Cluster;

pub(super) const LOG: &str = "audit.log";

pub(super) const POLICY: &str = "
apiVersion: audit.k8s.io/v1
kind: Policy
rules:
  - { level: None, users: [system:apiserver] }
  - { level: Metadata, verbs: [create, update, patch, delete, deletecollection] }
  - { level: Metadata, nonResourceURLs: [/version] }
";

/// One request to change an object.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Write {
    /// Who asked, such as `admin` or `system:serviceaccount:<namespace>:<name>`.
    pub user: String,
    /// `create`, `update`, `patch`, `delete` or `deletecollection`.
    pub verb: String,
    /// Such as `services` or `services/status`.
    pub resource: String,
    /// The object's namespace; empty if it has none.
    pub namespace: String,
    /// The object's name; empty if the request had none.
    pub name: String,
    /// The status of the reply. It is recorded just after the reply is sent.
    pub code: Option<u16>,
}

impl Cluster {
    /// All writes so far, in the order of their arrival. One is here before its effect shows.
    pub fn writes(&self) -> Vec<Write> {
        let entries = self.audit_entries();
        entries.iter().filter(|entry| entry["verb"] != "get").map(write).collect()
    }

    /// How often `/version` has been read. The operator does so once in each round of probes.
    pub fn version_requests(&self) -> usize {
        let is_arrival = |line: &&str| line.contains(r#""stage":"RequestReceived""#);
        self.audit_log()
            .lines()
            .filter(is_arrival)
            .filter(|line| line.contains(r#""verb":"get""#))
            .count()
    }

    fn audit_log(&self) -> String {
        fs::read_to_string(self.folder.path().join(LOG)).unwrap_or_default()
    }

    /// The latest entry of each request: one is written at its arrival, and a fuller one at its reply.
    fn audit_entries(&self) -> Vec<Value> {
        let log = self.audit_log();
        let mut entries = Vec::new();
        let mut positions = HashMap::new();
        // The last line may be unfinished.
        for entry in log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok()) {
            let position = *positions.entry(entry["auditID"].to_string()).or_insert(entries.len());
            match entries.get_mut(position) {
                Some(earlier) => *earlier = entry,
                None => entries.push(entry),
            }
        }
        entries
    }
}

fn write(entry: &Value) -> Write {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let object = &entry["objectRef"];
    let path = format!("{}/{}", text(&object["resource"]), text(&object["subresource"]));
    Write {
        user: text(&entry["user"]["username"]),
        verb: text(&entry["verb"]),
        resource: path.trim_end_matches('/').into(),
        namespace: text(&object["namespace"]),
        name: text(&object["name"]),
        code: entry["responseStatus"]["code"].as_u64().map(|code| code as u16),
    }
}
