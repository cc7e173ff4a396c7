//! One line for each connection, and a memory of the latest refusals.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::io::{self, Write};
use std::net::SocketAddr;
use std::sync::Mutex;

use jiff::Timestamp;
use seedgate_core::{End, Record};
use serde::Serialize;
use serde_json::ser::{Formatter, Serializer};

use crate::logging::STDOUT;

/// Of those with a route and of those without, so that scanners can't crowd out a tenant's.
const REFUSALS_KEPT: usize = 100;

thread_local! {
    static BUFFER: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(super) enum Format {
    Json,
    Text,
    Off,
}

pub(super) struct AccessLog {
    format: Format,
    refusals: Mutex<[VecDeque<Line<String>>; 2]>,
}

/// The fields of a line. An open connection has no reason yet.
#[derive(Clone, Serialize)]
pub(super) struct Line<Text> {
    /// When it ended, or now.
    pub(super) time: Timestamp,
    pub(super) source: SocketAddr,
    pub(super) way: &'static str,
    pub(super) name: Option<Text>,
    pub(super) route: Option<Text>,
    pub(super) backend: Option<SocketAddr>,
    pub(super) bytes_up: u64,
    pub(super) bytes_down: u64,
    pub(super) duration_ms: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) ended_by: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) reason: Option<&'static str>,
}

/// JSON allows raw characters that terminals obey and log shippers split at, such as U+2028.
struct AsciiOnly;

/// Writes `value` as one line of printable ASCII, without the newline.
pub(super) fn write_json(out: &mut Vec<u8>, value: &impl Serialize) -> io::Result<()> {
    Ok(value.serialize(&mut Serializer::with_formatter(out, AsciiOnly))?)
}

impl AccessLog {
    pub(super) fn new(format: Format) -> Self {
        Self { format, refusals: Mutex::default() }
    }

    pub(super) fn write(&self, record: &Record<'_>, end: End) {
        if end.is_refusal() {
            let line = Line::new(record, Some(end));
            let refusals = &mut self.refusals.lock().unwrap()[usize::from(line.route.is_some())];
            refusals.truncate(REFUSALS_KEPT - 1);
            refusals.push_front(line);
        }
        if self.format == Format::Off {
            return;
        }
        let line = Line::<&str>::new(record, Some(end));
        BUFFER.with_borrow_mut(|buffer| {
            buffer.clear();
            let written = match self.format {
                Format::Text => line.write_text(buffer),
                _ => write_json(buffer, &line),
            };
            written.expect("plain data into memory");
            buffer.push(b'\n');
            STDOUT.push(buffer);
        });
    }

    /// Newest first.
    pub(super) fn recent_refusals(&self) -> Vec<Line<String>> {
        let mut lines: Vec<_> = self.refusals.lock().unwrap().iter().flatten().cloned().collect();
        lines.sort_by_key(|line| std::cmp::Reverse(line.time));
        lines
    }
}

impl<'a, Text: From<&'a str>> Line<Text> {
    pub(super) fn new(record: &Record<'a>, end: Option<End>) -> Self {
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
        }
    }
}

impl Line<&str> {
    /// `Debug` quotes a name, and escapes all in it that a terminal or a parser would act on.
    fn write_text(&self, out: &mut Vec<u8>) -> io::Result<()> {
        write!(out, "{:.3} source={} way={}", self.time, self.source, self.way)?;
        self.name.map(|name| write!(out, " name={name:?}")).transpose()?;
        self.route.map(|route| write!(out, " route={route:?}")).transpose()?;
        self.backend.map(|backend| write!(out, " backend={backend}")).transpose()?;
        let Self { bytes_up, bytes_down, duration_ms, .. } = self;
        write!(out, " bytes_up={bytes_up} bytes_down={bytes_down} duration_ms={duration_ms}")?;
        let [by, reason] = [self.ended_by, self.reason].map(Option::unwrap_or_default);
        write!(out, " ended_by={by} reason={reason}")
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
