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

/// A header of either version.
#[derive(Debug, PartialEq, Eq)]
pub struct Header {
    /// The client and the address that it dialled; `None` for the balancer's own connection.
    pub addresses: Option<(SocketAddr, SocketAddr)>,
    /// Where the header ends and the client's own bytes begin.
    pub length: usize,
}

/// Reads the header at the start of `bytes`.
pub fn sniff(bytes: &[u8]) -> Result<Option<Header>, Refusal> {
    let limit = if bytes.starts_with(b"P") { MAX_V1_HEADER } else { MAX_HEADER };
    let config = ParseConfig { include_tlvs: false, ..ParseConfig::default() };
    match ProxyHeader::parse(&bytes[..bytes.len().min(limit)], config) {
        Ok((header, length)) => {
            let stream = header.proxied_address().filter(|pair| pair.protocol == Protocol::Stream);
            let addresses = stream.map(|pair| (canonical(pair.source), pair.destination));
            Ok(Some(Header { addresses, length }))
        }
        Err(proxy_header::Error::BufferTooShort) if bytes.len() < limit => Ok(None),
        Err(_) => Err(End::BadProxyHeader.into()),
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
    fn an_overlong_text_header_is_refused_whole_as_it_is_in_pieces() {
        let header = format!("PROXY UNKNOWN {}\r\n", "x".repeat(MAX_V1_HEADER));
        assert_eq!(sniff(header.as_bytes()), Err(End::BadProxyHeader.into()));
    }
}
