//! Why something isn't ready, and how that gets into a status.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};

/// A message may quote a remote cluster, which could say anything at any length.
const MAX_MESSAGE: usize = 512;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub(crate) struct Fault {
    pub(crate) reason: &'static str,
    pub(crate) message: String,
}

/// The reason and message of a true condition, or the fault of a false one.
pub(crate) type Verdict = Result<(&'static str, String), Fault>;

impl Fault {
    pub(crate) fn new(reason: &'static str, message: impl AsRef<str>) -> Self {
        let printable = |c: char| if c.is_control() { ' ' } else { c };
        Self {
            reason,
            message: message.as_ref().chars().map(printable).take(MAX_MESSAGE).collect(),
        }
    }
}

/// Sets one condition. Its time changes only with its status, so that no news means no write.
pub(crate) fn set_condition(
    conditions: &mut Vec<Condition>,
    kind: &str,
    verdict: Verdict,
    generation: Option<i64>,
) {
    let (status, reason, message) = match verdict {
        Ok((reason, message)) => ("True", reason, message),
        Err(Fault { reason, message }) => ("False", reason, message),
    };
    let mut condition = Condition {
        type_: kind.into(),
        status: status.into(),
        reason: reason.into(),
        message,
        observed_generation: generation,
        last_transition_time: Time(Timestamp::now()),
    };
    match conditions.iter_mut().find(|present| present.type_ == kind) {
        Some(present) => {
            if present.status == condition.status {
                condition.last_transition_time = present.last_transition_time.clone();
            }
            *present = condition;
        }
        None => conditions.push(condition),
    }
}
