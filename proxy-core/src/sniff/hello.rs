//! The server name in a TLS ClientHello, however it is split into segments and records.
//!
//! `tls-parser` reads the hello's fields. It doesn't join records, and it stops silently at a bad
//! extension, so the reassembly and the checks are here.

use std::borrow::Cow;

use tls_parser::{
    SNIType, TlsExtension, TlsExtensionType, parse_tls_extension_sni_content,
    parse_tls_extension_unknown, parse_tls_handshake_client_hello,
};

use super::Refusal;
use crate::config::HostName;
use crate::end::End;

/// The most bytes that a hello may take, with its records' headers.
pub const MAX_HELLO: usize = 64 << 10;

/// A record starts with its type, version and length.
const RECORD_HEADER: usize = 5;
const HANDSHAKE_RECORD: [u8; 2] = [22, 3];
/// TLS's limit on any record.
const MAX_RECORD: usize = (1 << 14) + 2048;

/// A handshake message starts with its type and length.
const MESSAGE_HEADER: usize = 4;
const CLIENT_HELLO: u8 = 1;

/// Finds the server name.
#[derive(Debug, Default)]
pub struct Sniffer(Framer);

/// What a client's bytes are so far.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Framing {
    /// Nothing, or the start of a ClientHello.
    Incomplete,
    /// One whole ClientHello, and nothing after it.
    Hello,
    /// A ClientHello and something after it, such as early data.
    MoreThanHello,
    /// Another protocol.
    Other,
}

/// Finds the end of a hello. It remembers the records that it has seen, so that a dribbled hello
/// costs linear time.
#[derive(Debug, Default)]
pub(crate) struct Framer {
    /// Where the first incomplete record starts.
    offset: usize,
    /// The handshake bytes in the records before `offset`.
    gathered: usize,
    header: [u8; MESSAGE_HEADER],
}

impl Sniffer {
    /// Looks for the name in `bytes`, which must begin with the bytes of the last call.
    pub fn sniff(&mut self, bytes: &[u8]) -> Result<Option<HostName>, Refusal> {
        let Some(size) = self.0.advance(bytes)? else { return Ok(None) };
        server_name(&join(&bytes[..self.0.offset])[MESSAGE_HEADER..size]).map(Some)
    }
}

impl Framing {
    /// Whether a backend that speaks TLS has to answer.
    pub(crate) fn has_hello(self) -> bool {
        matches!(self, Self::Hello | Self::MoreThanHello)
    }
}

impl Framer {
    /// `bytes` must begin with the bytes of the last call.
    pub(crate) fn classify(&mut self, bytes: &[u8]) -> Framing {
        match self.advance(bytes) {
            Ok(None) => Framing::Incomplete,
            Ok(Some(size)) if size == self.gathered && self.offset == bytes.len() => Framing::Hello,
            Ok(Some(_)) => Framing::MoreThanHello,
            Err(_) => Framing::Other,
        }
    }

    /// Reads records up to the hello's last, and then returns the size of its message.
    fn advance(&mut self, bytes: &[u8]) -> Result<Option<usize>, End> {
        loop {
            if let Some(size) = self.message_size(self.gathered)?
                && size <= self.gathered
            {
                return Ok(Some(size));
            }
            let Some(length) = self.record_length(&bytes[self.offset..])? else { return Ok(None) };
            let start = self.offset + RECORD_HEADER;
            let end = start + length;
            let arrived = &bytes[start..end.min(bytes.len())];

            // The message's header is checked as it arrives, not when its record is complete.
            for (slot, &byte) in self.header.iter_mut().skip(self.gathered).zip(arrived) {
                *slot = byte;
            }
            self.message_size(self.gathered + arrived.len())?;
            if arrived.len() < length {
                return Ok(None);
            }

            self.offset = end;
            self.gathered += length;
        }
    }

    fn record_length(&self, record: &[u8]) -> Result<Option<usize>, End> {
        if record.iter().zip(HANDSHAKE_RECORD).any(|(&found, wanted)| found != wanted) {
            return Err(if self.offset == 0 { End::NotTls } else { End::BadHello });
        }
        let [_, _, _, high, low, ..] = *record else { return Ok(None) };
        match usize::from(u16::from_be_bytes([high, low])) {
            0 => Err(End::BadHello),
            length if length > MAX_RECORD => Err(End::TooLarge),
            length if self.offset + RECORD_HEADER + length > MAX_HELLO => Err(End::TooLarge),
            length => Ok(Some(length)),
        }
    }

    fn message_size(&self, arrived: usize) -> Result<Option<usize>, End> {
        let [kind, high, middle, low] = self.header;
        let size = MESSAGE_HEADER + u32::from_be_bytes([0, high, middle, low]) as usize;
        match arrived {
            1.. if kind != CLIENT_HELLO => Err(End::NotTls),
            ..MESSAGE_HEADER => Ok(None),
            _ if RECORD_HEADER + size > MAX_HELLO => Err(End::TooLarge),
            _ => Ok(Some(size)),
        }
    }
}

/// The payloads of complete records, end to end.
fn join(mut records: &[u8]) -> Cow<'_, [u8]> {
    let mut message = Cow::Borrowed(&records[..0]);
    while let [_, _, _, high, low, rest @ ..] = records {
        let (payload, later) = rest.split_at(u16::from_be_bytes([*high, *low]).into());
        records = later;
        if message.is_empty() {
            message = Cow::Borrowed(payload);
        } else {
            message.to_mut().extend_from_slice(payload);
        }
    }
    message
}

fn server_name(hello: &[u8]) -> Result<HostName, Refusal> {
    let Ok(([], hello)) = parse_tls_handshake_client_hello(hello) else {
        return Err(End::BadHello.into());
    };
    let extension = name_extension(hello.ext.unwrap_or_default())?.ok_or(End::NoName)?;
    let Ok(([], TlsExtension::SNI(entries))) = parse_tls_extension_sni_content(extension) else {
        return Err(End::BadHello.into());
    };

    // An entry of another type has no known format, so nothing after it can be read.
    let mut names = entries.iter().take_while(|(kind, _)| *kind == SNIType::HostName);
    let (_, name) = names.next().ok_or(End::NoName)?;
    if names.next().is_some() {
        return Err(End::BadHello.into());
    }
    let parsed = str::from_utf8(name).ok().and_then(|name| name.parse::<HostName>().ok());
    let plain = parsed.filter(|name| name.wildcard_suffix().is_none());
    plain.ok_or_else(|| Refusal::of(End::BadName, name))
}

/// A second name extension is refused: the backend might believe the other one.
fn name_extension(mut extensions: &[u8]) -> Result<Option<&[u8]>, End> {
    let mut found = None;
    while !extensions.is_empty() {
        let (later, extension) =
            parse_tls_extension_unknown(extensions).map_err(|_| End::BadHello)?;
        extensions = later;
        let TlsExtension::Unknown(TlsExtensionType::ServerName, data) = extension else { continue };
        if found.is_some() {
            return Err(End::BadHello);
        }
        found = Some(data);
    }
    Ok(found)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::testing::tls::{message, names, padding, records};

    fn refusal(bytes: &[u8]) -> End {
        Sniffer::default().sniff(bytes).unwrap_err().end
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn every_prefix_is_incomplete_and_any_split_gives_the_name(
            record_size in 1..2000usize,
            before in 0..1800usize,
        ) {
            let bytes = records(&message(&[padding(before), names(&[b"A.b."])]), record_size);
            let mut sniffer = Sniffer::default();
            for length in 0..bytes.len() {
                prop_assert_eq!(sniffer.sniff(&bytes[..length]), Ok(None));
            }
            let with_early_data = [&bytes[..], &[23, 3, 3]].concat();
            prop_assert_eq!(sniffer.sniff(&with_early_data), Ok("a.b".parse().ok()));
        }
    }

    #[test]
    fn only_a_whole_hello_with_nothing_after_it_is_one_and_it_needs_no_name() {
        let hello = message(&[padding(9)]);
        let bytes = records(&hello, 7);
        let mut framer = Framer::default();
        for length in 0..bytes.len() {
            assert_eq!(framer.classify(&bytes[..length]), Framing::Incomplete);
        }
        assert_eq!(framer.classify(&bytes), Framing::Hello);
        assert_eq!(framer.classify(&[&bytes[..], &[22]].concat()), Framing::MoreThanHello);

        let more_in_its_record = records(&[&hello[..], &[20]].concat(), 999);
        assert_eq!(Framer::default().classify(&more_in_its_record), Framing::MoreThanHello);
        assert_eq!(Framer::default().classify(b"GET"), Framing::Other);
    }

    #[test]
    fn other_protocols_are_refused_at_their_first_wrong_byte() {
        for bytes in [&b"G"[..], &[22, 4], &[22, 3, 1, 0, 9, 2], &[0x80]] {
            assert_eq!(refusal(bytes), End::NotTls, "{bytes:?}");
        }
    }

    #[test]
    fn an_ambiguous_or_broken_hello_is_refused() {
        for extensions in [
            vec![names(&[b"a"]), names(&[b"b"])],
            vec![names(&[b"a", b"b"])],
            vec![names(&[b"a"]), vec![0, 21, 0, 9]],
        ] {
            assert_eq!(refusal(&records(&message(&extensions), 999)), End::BadHello);
        }
        assert_eq!(refusal(&[22, 3, 1, 0, 0]), End::BadHello);
        assert_eq!(refusal(&[22, 3, 1, 0, 1, 1, 23]), End::BadHello);
    }

    #[test]
    fn a_missing_or_odd_name_is_told_apart() {
        assert_eq!(refusal(&records(&message(&[padding(9)]), 999)), End::NoName);
        for name in [&b"a\nb"[..], b"a\0.b", b"\xff", b"*.b", b"", b"::1"] {
            assert_eq!(refusal(&records(&message(&[names(&[name])]), 999)), End::BadName);
        }
    }

    #[test]
    fn the_limit_counts_the_records_headers() {
        let hello = |size| records(&message(&[names(&[b"a"]), padding(size)]), 16_384);
        let room = MAX_HELLO - hello(60_000).len() + 60_000;
        assert_eq!(Sniffer::default().sniff(&hello(room)), Ok("a".parse().ok()));
        assert_eq!(refusal(&hello(room + 1)), End::TooLarge);
        assert_eq!(refusal(&[22, 3, 1, 0x40, 0, 1, 1, 0, 0]), End::TooLarge);
    }
}
