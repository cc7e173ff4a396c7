//! The PROXY protocol, by which a load balancer tells the proxy a client's address, and the proxy
//! tells a backend.

use std::net::{IpAddr, SocketAddr};

use proxy_header::{ParseConfig, Protocol, ProxiedAddress, ProxyHeader};

use super::Refusal;
use crate::config::ProxyVersion;
use crate::end::End;

/// The protocol allows 64 KiB; the clouds' headers, with all their extras, stay under 1 KiB.
pub const MAX_HEADER: usize = 16 << 10;
/// The protocol's limit on a text header.
const MAX_V1_HEADER: usize = 107;

const V1_SIGNATURE: &[u8] = b"PROXY ";
const V2_SIGNATURE: &[u8] = b"\r\n\r\n\0\r\nQUIT\n";
/// The signature, the command LOCAL, no family and no addresses.
const V2_LOCAL: &[u8; 16] = b"\r\n\r\n\0\r\nQUIT\n\x20\0\0\0";

/// A header of either version.
#[derive(Debug, PartialEq, Eq)]
pub struct Header {
    /// The client and the address that it dialled; `None` for the balancer's own connection.
    pub addresses: Option<(SocketAddr, SocketAddr)>,
    /// Where the header ends and the client's own bytes begin.
    pub length: usize,
}

/// Whether `bytes` begin with a header's signature, or `None` while that is open.
pub fn is_next(bytes: &[u8]) -> Option<bool> {
    let signatures = [V1_SIGNATURE, V2_SIGNATURE];
    if signatures.iter().any(|signature| bytes.starts_with(signature)) {
        return Some(true);
    }
    let may_follow = signatures.iter().any(|signature| signature.starts_with(bytes));
    (!may_follow).then_some(false)
}

/// Reads the header at the start of `bytes`.
pub fn sniff(bytes: &[u8]) -> Result<Option<Header>, Refusal> {
    let header = match is_next(bytes) {
        None => Ok(None),
        Some(false) => Err(End::BadProxyHeader),
        Some(true) if bytes.starts_with(V1_SIGNATURE) => sniff_v1(bytes),
        Some(true) => sniff_v2(bytes),
    };
    Ok(header?)
}

/// The crate refuses a header whose addresses are of two families, which nginx sends.
fn sniff_v1(bytes: &[u8]) -> Result<Option<Header>, End> {
    let bytes = &bytes[..bytes.len().min(MAX_V1_HEADER)];
    let Some(end) = bytes.windows(2).position(|pair| pair == b"\r\n") else {
        return if bytes.len() < MAX_V1_HEADER { Ok(None) } else { Err(End::BadProxyHeader) };
    };
    let words: Vec<&[u8]> = bytes[..end].split(|&byte| byte == b' ').collect();
    let addresses = match words[1..] {
        [b"UNKNOWN", ..] => None,
        [b"TCP4" | b"TCP6", source, destination, source_port, destination_port] => {
            let source = SocketAddr::new(parse(source)?, parse(source_port)?);
            let destination = SocketAddr::new(parse(destination)?, parse(destination_port)?);
            Some((canonical(source), destination))
        }
        _ => return Err(End::BadProxyHeader),
    };
    Ok(Some(Header { addresses, length: end + 2 }))
}

fn parse<T: std::str::FromStr>(word: &[u8]) -> Result<T, End> {
    str::from_utf8(word).ok().and_then(|word| word.parse().ok()).ok_or(End::BadProxyHeader)
}

fn sniff_v2(bytes: &[u8]) -> Result<Option<Header>, End> {
    let bytes = &bytes[..bytes.len().min(MAX_HEADER)];
    let incomplete = if bytes.len() < MAX_HEADER { Ok(None) } else { Err(End::BadProxyHeader) };
    let Some(&[.., command, _family, high, low]) = bytes.first_chunk::<16>() else {
        return incomplete;
    };
    // The protocol says to ignore the family and the addresses of LOCAL. The crate checks them.
    if command == V2_LOCAL[V2_SIGNATURE.len()] {
        let length = V2_LOCAL.len() + usize::from(u16::from_be_bytes([high, low]));
        let header = Header { addresses: None, length };
        return if length <= bytes.len() { Ok(Some(header)) } else { incomplete };
    }
    match ProxyHeader::parse(bytes, ParseConfig { include_tlvs: false, ..ParseConfig::default() }) {
        Ok((header, length)) => {
            let stream = header.proxied_address().filter(|pair| pair.protocol == Protocol::Stream);
            let addresses = stream.map(|pair| (canonical(pair.source), pair.destination));
            Ok(Some(Header { addresses, length }))
        }
        Err(proxy_header::Error::BufferTooShort) => incomplete,
        Err(_) => Err(End::BadProxyHeader),
    }
}

/// The header that tells a backend that a connection is the proxy's own.
pub fn local(version: ProxyVersion) -> &'static [u8] {
    match version {
        ProxyVersion::V1 => b"PROXY UNKNOWN\r\n",
        ProxyVersion::V2 => V2_LOCAL,
    }
}

/// The header that tells a backend of this client.
pub(crate) fn encode(
    version: ProxyVersion,
    source: SocketAddr,
    destination: SocketAddr,
) -> Vec<u8> {
    let mut pair = [canonical(source), canonical(destination)];
    // A header has one family for both addresses.
    if pair.iter().any(SocketAddr::is_ipv6) {
        for address in &mut pair {
            if let IpAddr::V4(ip) = address.ip() {
                address.set_ip(ip.to_ipv6_mapped().into());
            }
        }
    }
    let header = ProxyHeader::with_address(ProxiedAddress::stream(pair[0], pair[1]));
    let mut bytes = Vec::new();
    let encoded = match version {
        ProxyVersion::V1 => header.encode_v1(&mut bytes),
        ProxyVersion::V2 => header.encode_v2(&mut bytes),
    };
    encoded.expect("a TCP header of one family without extras");
    bytes
}

/// Turns a v4-mapped address, as a dual-stack listener reports it, into the IPv4 that it is.
pub(crate) fn canonical(address: SocketAddr) -> SocketAddr {
    SocketAddr::new(address.ip().to_canonical(), address.port())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_encoded_is_read_back_and_no_prefix_is() {
        for version in [ProxyVersion::V1, ProxyVersion::V2] {
            for (source, destination) in
                [("192.0.2.1:1", "192.0.2.2:2"), ("192.0.2.1:1", "[::2]:2")]
            {
                let pair = (source.parse().unwrap(), destination.parse().unwrap());
                let bytes = encode(version, pair.0, pair.1);
                assert!((0..bytes.len()).all(|length| sniff(&bytes[..length]) == Ok(None)));
                let header = Header { addresses: Some(pair), length: bytes.len() };
                assert_eq!(sniff(&bytes), Ok(Some(header)));
            }
        }
    }

    #[test]
    fn a_text_header_may_mix_the_families() {
        for (line, source, destination) in [
            ("TCP6 2001:db8::7 127.0.0.1", "[2001:db8::7]:5555", "127.0.0.1:6443"),
            ("TCP4 192.0.2.7 ::1", "192.0.2.7:5555", "[::1]:6443"),
            ("TCP6 192.0.2.7 ::1", "192.0.2.7:5555", "[::1]:6443"),
        ] {
            let header = sniff(format!("PROXY {line} 5555 6443\r\n").as_bytes()).unwrap().unwrap();
            let expected = (source.parse().unwrap(), destination.parse().unwrap());
            assert_eq!(header.addresses, Some(expected));
        }
        for line in
            ["", "TCP4 a b 1 2", "TCP4 ::1 ::1 1", "TCP4 ::1 ::1 1 65536", "UDP4 ::1 ::1 1 2"]
        {
            let refused = sniff(format!("PROXY {line}\r\n").as_bytes());
            assert_eq!(refused, Err(End::BadProxyHeader.into()), "{line}");
        }
    }

    #[test]
    fn a_local_header_may_have_any_family_and_any_length() {
        for family in 0..=u8::MAX {
            for rest in [&[0, 0][..], &[0, 3, 7, 7, 7]] {
                let bytes = [V2_SIGNATURE, &[0x20, family], rest].concat();
                assert!((0..bytes.len()).all(|length| sniff(&bytes[..length]) == Ok(None)));
                let header = Header { addresses: None, length: bytes.len() };
                assert_eq!(sniff(&bytes), Ok(Some(header)));
            }
        }
    }

    #[test]
    fn other_protocols_are_told_from_a_header_within_their_first_bytes() {
        for bytes in [&[22][..], b"C", b"PRI", b"PROP", b"PO", b"\r\nG"] {
            assert_eq!(is_next(bytes), Some(false));
            assert_eq!(is_next(&bytes[..bytes.len() - 1]), None);
        }
    }

    #[test]
    fn an_overlong_text_header_is_refused_whole_as_it_is_in_pieces() {
        let header = format!("PROXY UNKNOWN {}\r\n", "x".repeat(MAX_V1_HEADER));
        assert_eq!(sniff(header.as_bytes()), Err(End::BadProxyHeader.into()));
    }
}
