//! One line for each connection or for many of a flood, and a memory of the latest refusals.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::fmt::Debug;
use std::io::{self, Write};
use std::net::SocketAddr;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use jiff::Timestamp;
use seedgate_core::limits::LogQuota;
use seedgate_core::{End, Record};
use serde::Serialize;
use serde_json::ser::{Formatter, Serializer};

use crate::logging::STDOUT;

/// Of those with a route and of those without, so that scanners can't crowd out a tenant's.
const REFUSALS_KEPT: usize = 100;

/// The lines for one route and one reason in ten seconds. For connections that reached a backend,
/// the allowance applies only while stdout is backed up.
const REFUSAL_LINES: u32 = 500;
const BACKED_UP_LINES: u32 = 2000;
const SUMMARY_EVERY: Duration = Duration::from_secs(1);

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
    refusals: Mutex<[VecDeque<Line<String>>; 2]>,
    refusal_quota: LogQuota<Line<String>>,
    backed_up_quota: LogQuota<Line<String>>,
    summed_up: AtomicU64,
}

/// The fields of a line. An open connection has no reason yet.
#[derive(Clone, Serialize)]
pub(crate) struct Line<Text> {
    /// When it ended, or now.
    pub(crate) time: Timestamp,
    pub(crate) source: SocketAddr,
    pub(crate) way: &'static str,
    pub(crate) name: Option<Text>,
    pub(crate) route: Option<Text>,
    pub(crate) backend: Option<SocketAddr>,
    pub(crate) bytes_up: u64,
    pub(crate) bytes_down: u64,
    pub(crate) duration_ms: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) ended_by: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) reason: Option<&'static str>,
    /// In a summary, the connections that it stands for. The other fields are those of the first.
    #[serde(skip_serializing_if = "Option::is_none")]
    count: Option<u64>,
}

/// JSON allows raw characters that terminals obey and log shippers split at, such as U+2028.
struct AsciiOnly;

/// Writes `value` as one line of printable ASCII, without the newline.
pub(crate) fn write_json(out: &mut Vec<u8>, value: &impl Serialize) -> io::Result<()> {
    Ok(value.serialize(&mut Serializer::with_formatter(out, AsciiOnly))?)
}

impl AccessLog {
    pub(crate) fn new(format: Format) -> Self {
        Self {
            format,
            refusals: Mutex::default(),
            refusal_quota: LogQuota::new(REFUSAL_LINES),
            backed_up_quota: LogQuota::new(BACKED_UP_LINES),
            summed_up: AtomicU64::new(0),
        }
    }

    pub(crate) fn write(&self, record: &Record<'_>, end: End) {
        if end.is_refusal() {
            let line = Line::new(record, Some(end));
            let refusals = &mut self.refusals.lock().unwrap()[usize::from(line.route.is_some())];
            refusals.truncate(REFUSALS_KEPT - 1);
            refusals.push_front(line);
        }
        if self.format == Format::Off {
            return;
        }
        let quota = if end.is_refusal() {
            Some(&self.refusal_quota)
        } else {
            STDOUT.is_backed_up().then_some(&self.backed_up_quota)
        };
        let kind = (record.route, end.as_str());
        if quota.is_none_or(|quota| quota.admits(kind, || Line::new(record, Some(end)))) {
            self.push(&Line::<&str>::new(record, Some(end)));
        }
    }

    /// Writes the summaries of floods until it is dropped.
    pub(crate) async fn keep_summing_up(&self) {
        loop {
            tokio::time::sleep(SUMMARY_EVERY).await;
            self.write_summaries();
        }
    }

    pub(crate) fn write_summaries(&self) {
        let quotas = [&self.refusal_quota, &self.backed_up_quota];
        for summary in quotas.into_iter().flat_map(LogQuota::take_summaries) {
            self.summed_up.fetch_add(summary.count, Relaxed);
            self.push(&Line { count: Some(summary.count), ..summary.first });
        }
    }

    /// The connections that were counted in a summary.
    pub(crate) fn summed_up(&self) -> u64 {
        self.summed_up.load(Relaxed)
    }

    fn push(&self, line: &Line<impl Serialize + Debug>) {
        BUFFER.with_borrow_mut(|buffer| {
            buffer.clear();
            let written = match self.format {
                Format::Text => line.write_text(buffer),
                _ => write_json(buffer, line),
            };
            written.expect("plain data into memory");
            buffer.push(b'\n');
            STDOUT.push(buffer);
        });
    }

    /// Newest first.
    pub(crate) fn recent_refusals(&self) -> Vec<Line<String>> {
        let mut lines: Vec<_> = self.refusals.lock().unwrap().iter().flatten().cloned().collect();
        lines.sort_by_key(|line| std::cmp::Reverse(line.time));
        lines
    }
}

impl<'a, Text: From<&'a str>> Line<Text> {
    pub(crate) fn new(record: &Record<'a>, end: Option<End>) -> Self {
        Self {
            time: Timestamp::now(),
            source: record.source,
            way: record.way.as_str(),
            name: record.asked.map(Text::from),
            route: record.route.map(Text::from),
            backend: record.backend,
            bytes_up: record.bytes_up,
            bytes_down: record.bytes_down,
            duration_ms: record.duration.as_millis() as u64,
            ended_by: end.map(End::by),
            reason: end.map(End::as_str),
            count: None,
        }
    }
}

impl<Text: Debug> Line<Text> {
    /// `Debug` quotes a name, and escapes all in it that a terminal or a parser would act on.
    fn write_text(&self, out: &mut Vec<u8>) -> io::Result<()> {
        write!(out, "{:.3} source={} way={}", self.time, self.source, self.way)?;
        self.name.as_ref().map(|name| write!(out, " name={name:?}")).transpose()?;
        self.route.as_ref().map(|route| write!(out, " route={route:?}")).transpose()?;
        self.backend.map(|backend| write!(out, " backend={backend}")).transpose()?;
        let Self { bytes_up, bytes_down, duration_ms, .. } = self;
        write!(out, " bytes_up={bytes_up} bytes_down={bytes_down} duration_ms={duration_ms}")?;
        let [by, reason] = [self.ended_by, self.reason].map(Option::unwrap_or_default);
        write!(out, " ended_by={by} reason={reason}")?;
        self.count.map_or(Ok(()), |count| write!(out, " count={count}"))
    }
}

impl Formatter for AsciiOnly {
    fn write_string_fragment<W: Write + ?Sized>(
        &mut self,
        out: &mut W,
        text: &str,
    ) -> io::Result<()> {
        if text.bytes().all(|byte| byte <= b'~') {
            return out.write_all(text.as_bytes());
        }
        text.encode_utf16().try_for_each(|unit| match u8::try_from(unit) {
            Ok(byte @ ..=b'~') => out.write_all(&[byte]),
            _ => write!(out, "\\u{unit:04x}"),
        })
    }
}
