//! One connection as the access log and the admin port show it, in JSON or as text.
//!
//! Clients choose the names in it, so both formats escape all that a terminal or a log shipper
//! would act on.

use std::fmt::Debug;
use std::io::{self, Write};
use std::net::SocketAddr;

use jiff::Timestamp;
use seedgate_core::{BackendError, End, Record, Way};
use serde::{Serialize, Serializer};
use serde_json::ser::Formatter;

/// The fields of a line. `Text` is `&str` where the line is written at once, and otherwise `String`.
#[derive(Clone, Serialize)]
pub(crate) struct Line<Text> {
    /// When the connection ended. For an open one it is the present time.
    pub(crate) time: Timestamp,
    pub(crate) source: SocketAddr,
    #[serde(serialize_with = "serialize_way")]
    pub(crate) way: Way,
    pub(crate) name: Option<Text>,
    pub(crate) route: Option<Text>,
    pub(crate) backend: Option<SocketAddr>,
    /// These two are there only if a backend has failed the connection.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) backends_tried: Vec<SocketAddr>,
    #[serde(skip_serializing_if = "Option::is_none", serialize_with = "serialize_error")]
    pub(crate) last_error: Option<BackendError>,
    pub(crate) bytes_up: u64,
    pub(crate) bytes_down: u64,
    pub(crate) duration_ms: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    ended_by: Option<&'static str>,
    /// An open connection has none yet.
    #[serde(skip_serializing_if = "Option::is_none", serialize_with = "serialize_reason")]
    pub(crate) reason: Option<End>,
    /// In a summary, the connections that it stands for. The other fields are those of the first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) count: Option<u64>,
}

/// Writes `value` as one line of printable ASCII, without the newline.
pub(crate) fn write_json(out: &mut Vec<u8>, value: &impl Serialize) -> io::Result<()> {
    let mut serializer = serde_json::Serializer::with_formatter(out, AsciiOnly);
    Ok(value.serialize(&mut serializer)?)
}

impl<'a, Text: From<&'a str>> Line<Text> {
    pub(crate) fn new(record: &Record<'a>, end: Option<End>) -> Self {
        Self {
            time: Timestamp::now(),
            source: record.source,
            way: record.way,
            name: record.asked.map(Text::from),
            route: record.route.map(Text::from),
            backend: record.backend,
            backends_tried: record.backends_tried().collect(),
            last_error: record.failures.last_error(),
            bytes_up: record.bytes_up,
            bytes_down: record.bytes_down,
            duration_ms: record.duration.as_millis() as u64,
            ended_by: end.map(End::by),
            reason: end,
            count: None,
        }
    }
}

#[cfg(test)]
impl Line<String> {
    pub(crate) fn of_refusal(source: SocketAddr, route: Option<&str>, name: &str) -> Self {
        Self {
            time: Timestamp::now(),
            source,
            way: Way::Sni,
            name: Some(name.into()),
            route: route.map(Into::into),
            backend: None,
            backends_tried: Vec::new(),
            last_error: None,
            bytes_up: 0,
            bytes_down: 0,
            duration_ms: 0,
            ended_by: None,
            reason: Some(End::Denied),
            count: None,
        }
    }
}

impl<Text: Debug> Line<Text> {
    /// Writes `key=value` pairs, without the newline. `Debug` quotes and escapes the names.
    pub(super) fn write_text(&self, out: &mut Vec<u8>) -> io::Result<()> {
        write!(out, "{:.3} source={} way={}", self.time, self.source, self.way.as_str())?;
        if let Some(name) = &self.name {
            write!(out, " name={name:?}")?;
        }
        if let Some(route) = &self.route {
            write!(out, " route={route:?}")?;
        }
        if let Some(backend) = self.backend {
            write!(out, " backend={backend}")?;
        }
        if let Some(error) = self.last_error {
            let tried: Vec<String> = self.backends_tried.iter().map(ToString::to_string).collect();
            write!(out, " backends_tried={} last_error={error}", tried.join(","))?;
        }
        let Self { bytes_up, bytes_down, duration_ms, .. } = self;
        write!(out, " bytes_up={bytes_up} bytes_down={bytes_down} duration_ms={duration_ms}")?;
        if let Some(end) = self.reason {
            write!(out, " ended_by={} reason={}", end.by(), end.as_str())?;
        }
        if let Some(count) = self.count {
            write!(out, " count={count}")?;
        }
        Ok(())
    }
}

/// JSON allows raw characters that terminals obey and log shippers split at, such as U+2028.
struct AsciiOnly;

impl Formatter for AsciiOnly {
    fn write_string_fragment<W: Write + ?Sized>(
        &mut self,
        out: &mut W,
        text: &str,
    ) -> io::Result<()> {
        if text.bytes().all(|byte| byte <= b'~') {
            return out.write_all(text.as_bytes());
        }
        for unit in text.encode_utf16() {
            match u8::try_from(unit) {
                Ok(byte) if byte <= b'~' => out.write_all(&[byte])?,
                _ => write!(out, "\\u{unit:04x}")?,
            }
        }
        Ok(())
    }
}

fn serialize_way<S: Serializer>(way: &Way, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(way.as_str())
}

fn serialize_error<S: Serializer>(
    error: &Option<BackendError>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    error.map(|error| error.to_string()).serialize(serializer)
}

fn serialize_reason<S: Serializer>(end: &Option<End>, serializer: S) -> Result<S::Ok, S::Error> {
    end.map(End::as_str).serialize(serializer)
}
