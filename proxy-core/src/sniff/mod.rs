//! Finds out what a client wants from its first bytes.
//!
//! Each sniffer is pure. It gets all the bytes so far, and answers with a result, a refusal, or
//! `None` for "send more".

pub mod connect;
pub mod hello;
pub mod proxy_header;

use crate::end::End;

/// The longest text of a client's that is kept for the log.
const MAX_SHOWN: usize = 255;

/// Why a client's first bytes select no route.
#[derive(Debug, PartialEq, Eq)]
pub struct Refusal {
    /// The reason.
    pub end: End,
    /// What the client asked for, if it came that far. Any text at all: escape it before showing.
    pub asked: Option<Box<str>>,
}

impl Refusal {
    pub(crate) fn of(end: End, asked: &[u8]) -> Self {
        let shown = String::from_utf8_lossy(&asked[..asked.len().min(MAX_SHOWN)]);
        Self { end, asked: Some(shown.into()) }
    }
}

impl From<End> for Refusal {
    fn from(end: End) -> Self {
        Self { end, asked: None }
    }
}
