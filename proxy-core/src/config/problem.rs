//! What an operator is told about a route that is not served as it was asked for.

/// A problem as it is shown in the log, the metrics, Events and the admin API.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize)]
pub struct Problem {
    /// What to fix: `<namespace>/<service>`, a route's name or a file's path.
    pub subject: String,
    /// The kind of problem, as one CamelCase word from a closed set.
    pub reason: &'static str,
    /// What is wrong and how to fix it. May quote a tenant's text, escaped.
    pub message: String,
}
