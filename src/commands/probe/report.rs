//! The probe's result: a list of steps, each with its outcome.

use std::net::SocketAddr;

use serde::Serialize;

use crate::commands::output::align;

#[derive(Serialize)]
pub(super) struct Report {
    pub(super) ok: bool,
    pub(super) steps: Vec<Step>,
}

#[derive(Debug, Serialize)]
pub(super) struct Step {
    pub(super) step: Kind,
    pub(super) result: Outcome,
    pub(super) message: String,
    /// Only a failed step has one.
    pub(super) remedy: Option<String>,
    /// The replicas that it is about, each as `NAMESPACE/NAME`.
    pub(super) pods: Vec<String>,
    pub(super) backend: Option<SocketAddr>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Kind {
    Dns,
    Port,
    Balancer,
    Route,
    Source,
    Replica,
    Backend,
    Certificate,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Outcome {
    Ok,
    Failed,
    Skipped,
}

impl Report {
    pub(super) fn new(steps: Vec<Step>) -> Self {
        Self { ok: steps.iter().all(|step| step.result != Outcome::Failed), steps }
    }

    pub(super) fn to_text(&self) -> String {
        let mut rows = Vec::new();
        for Step { step, result, message, remedy, .. } in &self.steps {
            let result = match result {
                Outcome::Ok => "ok",
                Outcome::Failed => "FAILED",
                Outcome::Skipped => "skipped",
            };
            rows.push([result.into(), format!("{step:?}").to_lowercase(), message.clone()]);
            rows.extend(remedy.clone().map(|remedy| [String::new(), String::new(), remedy]));
        }
        align(&rows)
    }
}

impl Kind {
    pub(super) fn ok(self, message: String) -> Step {
        Step {
            step: self,
            result: Outcome::Ok,
            message,
            remedy: None,
            pods: Vec::new(),
            backend: None,
        }
    }

    pub(super) fn skipped(self, message: String) -> Step {
        Step { result: Outcome::Skipped, ..self.ok(message) }
    }

    pub(super) fn failed(self, message: String, remedy: impl Into<String>) -> Step {
        Step { result: Outcome::Failed, remedy: Some(remedy.into()), ..self.ok(message) }
    }
}

impl Step {
    pub(super) fn on(self, pods: &[String]) -> Self {
        Self { pods: pods.into(), ..self }
    }

    pub(super) fn with_backend(self, address: SocketAddr) -> Self {
        Self { backend: Some(address), ..self }
    }
}
