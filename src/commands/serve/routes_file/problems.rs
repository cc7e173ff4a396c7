//! Sorts a file's problems into three lists, so that a flood of one kind hides no other.

use seedgate_core::config::{Origin, Problem, Reason, Warning};
use seedgate_operator::routes::merge::Outcome;

/// The most problems of one list that are reported. Each is a log line and a series in the metrics.
const MAX_PROBLEMS: usize = 10_000;

#[derive(Default)]
pub(super) struct Problems {
    /// Those that the file's text has by itself.
    pub(super) text: ProblemList,
    pub(super) loops: ProblemList,
    pub(super) names: ProblemList,
}

/// Keeps the first [`MAX_PROBLEMS`] problems, and counts the others.
#[derive(Default)]
pub(super) struct ProblemList {
    kept: Vec<Problem>,
    omitted: usize,
    first_omitted_subject: Option<String>,
}

impl Problems {
    /// Takes the outcomes in the order of the file.
    pub(super) fn of<'a>(outcomes: impl Iterator<Item = &'a Outcome>) -> Self {
        let mut problems = Self::default();
        for outcome in outcomes {
            for warning in &outcome.warnings {
                let list = match warning.reason {
                    Reason::BackendLoop => &mut problems.loops,
                    Reason::UnresolvedBackend => &mut problems.names,
                    _ => &mut problems.text,
                };
                list.push(&outcome.origin, warning);
            }
        }
        problems
    }
}

impl ProblemList {
    pub(super) fn finish(mut self) -> Vec<Problem> {
        if let Some(subject) = self.first_omitted_subject {
            let message = format!("{} more, from this route on: fix the others", self.omitted);
            self.kept.push(Warning::new(Reason::MoreProblems, message).to_problem(subject));
        }
        self.kept
    }

    fn push(&mut self, origin: &Origin, warning: &Warning) {
        if self.kept.len() < MAX_PROBLEMS {
            self.kept.push(warning.to_problem(origin));
        } else {
            self.omitted += 1;
            self.first_omitted_subject.get_or_insert_with(|| origin.to_string());
        }
    }
}
