//! The access log: one line for each connection, and one summary for the many of a flood.
//!
//! It also keeps the latest refusals, which the admin port shows.

use std::cell::RefCell;
use std::fmt::Debug;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use seedgate_core::limits::LogQuota;
use seedgate_core::{End, Record};
use serde::Serialize;

use super::line::{Line, write_json};
use super::refusals::Refusals;
use super::writer::STDOUT;

/// The most lines about refusals in ten seconds, for one route and one reason.
const REFUSAL_LINES: u32 = 500;
/// The same for connections that reached a backend. It applies only while stdout is backed up.
const BACKED_UP_LINES: u32 = 2000;
const SUMMARY_INTERVAL: Duration = Duration::from_secs(1);

thread_local! {
    static BUFFER: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Format {
    Json,
    Text,
    Off,
}

pub(crate) struct AccessLog {
    format: Format,
    pub(crate) refusals: Refusals,
    refusal_quota: LogQuota<Line<String>>,
    backed_up_quota: LogQuota<Line<String>>,
    summarized: AtomicU64,
}

impl AccessLog {
    pub(crate) fn new(format: Format) -> Self {
        Self {
            format,
            refusals: Refusals::default(),
            refusal_quota: LogQuota::new(REFUSAL_LINES),
            backed_up_quota: LogQuota::new(BACKED_UP_LINES),
            summarized: AtomicU64::new(0),
        }
    }

    pub(crate) fn write(&self, record: &Record<'_>, end: End) {
        if end.is_refusal() {
            self.refusals.add(Line::new(record, Some(end)));
        }
        if self.format == Format::Off {
            return;
        }
        if let Some(quota) = self.quota(end) {
            let kind = (record.route, end.as_str());
            let is_admitted = quota.admits(kind, || Line::new(record, Some(end)));
            if !is_admitted {
                return;
            }
        }
        self.push(&Line::<&str>::new(record, Some(end)));
    }

    /// Writes the summaries of floods until it is dropped.
    pub(crate) async fn write_summaries_periodically(&self) {
        loop {
            tokio::time::sleep(SUMMARY_INTERVAL).await;
            self.write_summaries();
        }
    }

    pub(crate) fn write_summaries(&self) {
        for quota in [&self.refusal_quota, &self.backed_up_quota] {
            for summary in quota.take_summaries() {
                self.summarized.fetch_add(summary.count, Relaxed);
                let mut line = summary.first;
                line.count = Some(summary.count);
                self.push(&line);
            }
        }
    }

    /// The connections that were counted in a summary.
    pub(crate) fn summarized(&self) -> u64 {
        self.summarized.load(Relaxed)
    }

    /// The quota that a line for this end must fit into, if any.
    fn quota(&self, end: End) -> Option<&LogQuota<Line<String>>> {
        if end.is_refusal() {
            return Some(&self.refusal_quota);
        }
        if STDOUT.is_backed_up() {
            return Some(&self.backed_up_quota);
        }
        None
    }

    fn push(&self, line: &Line<impl Serialize + Debug>) {
        BUFFER.with_borrow_mut(|buffer| {
            buffer.clear();
            let written = match self.format {
                Format::Text => line.write_text(buffer),
                _ => write_json(buffer, line),
            };
            written.expect("plain data is written to memory");
            buffer.push(b'\n');
            STDOUT.push(buffer);
        });
    }
}
