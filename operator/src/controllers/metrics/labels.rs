//! Turns what a status says into the values of labels.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;

use crate::api::ConditionType;
use crate::kube::conditions;

/// Real versions and reasons are shorter than this.
const MAX_CHARACTERS: usize = 64;

/// Cuts text that a tenant, its cluster or its agent may have chosen. The writer escapes it.
pub(super) fn bounded(text: &str) -> &str {
    text.char_indices().nth(MAX_CHARACTERS).map_or(text, |(end, _)| &text[..end])
}

/// The reason of `Ready`, and 1 if it is true. A resource that has had no pass yet is `Pending`.
pub(super) fn readiness(conditions: Option<&[Condition]>) -> (&str, u64) {
    match conditions::find(conditions.unwrap_or_default(), ConditionType::Ready) {
        Some(ready) => (bounded(&ready.reason), conditions::is_true(ready).into()),
        None => ("Pending", 0),
    }
}
