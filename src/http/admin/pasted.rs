//! Reads a server's address out of what an operator has pasted.

use std::fmt;
use std::net::{IpAddr, SocketAddr};

use seedgate_core::config::HostName;

/// What a client would dial.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Server {
    pub(crate) host: Host,
    pub(crate) port: Option<u16>,
    /// Whether the text has a scheme, and so can't be meant as a part of some name.
    pub(crate) is_url: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Host {
    Name(HostName),
    Address(IpAddr),
}

/// Takes away what surrounds the value in a kubeconfig's `server` line, in YAML or JSON, or in
/// kubectl's flag. Other text loses only its blanks and its quotes.
pub(crate) fn value(text: &str) -> &str {
    let text = text.trim();
    let keys = ["server: ", "server:\t", "\"server\":", "--server=", "--server "];
    let Some(value) = keys.iter().find_map(|key| text.strip_prefix(key)) else {
        return unquote(text);
    };
    // A comment may follow.
    let value = value.split_whitespace().next().unwrap_or_default();
    unquote(value.trim_end_matches(','))
}

impl Server {
    /// Reads a URL, a host with a port and perhaps a path, or a host alone.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let (scheme, rest) = text.split_once("://").unwrap_or(("", text));
        let is_url = !scheme.is_empty();
        let authority = rest.split(['/', '?', '#']).next()?;
        let has_path = authority.len() < rest.trim_end_matches('/').len();
        let authority = if is_url { authority.rsplit('@').next()? } else { authority };
        let (host, port) = host_and_port(authority)?;
        // The name of a route has a slash too, but no port before that.
        if has_path && !is_url && port.is_none() {
            return None;
        }
        let usual_port = if scheme.eq_ignore_ascii_case("http") { 80 } else { 443 };
        Some(Self { host, port: port.or(is_url.then_some(usual_port)), is_url })
    }

    /// Whether this is `address`, or its IP address without a port.
    pub(crate) fn is(&self, address: SocketAddr) -> bool {
        self.host == Host::Address(address.ip().to_canonical())
            && self.port.is_none_or(|port| port == address.port())
    }
}

/// Shows the host as a URL has it.
impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(name) => name.fmt(f),
            Self::Address(IpAddr::V4(address)) => address.fmt(f),
            Self::Address(IpAddr::V6(address)) => write!(f, "[{address}]"),
        }
    }
}

fn host_and_port(authority: &str) -> Option<(Host, Option<u16>)> {
    if let Some(host) = host(authority) {
        return Some((host, None));
    }
    let (name, port) = authority.rsplit_once(':')?;
    Some((host(name)?, Some(port.parse().ok()?)))
}

fn host(text: &str) -> Option<Host> {
    let in_brackets = text.strip_prefix('[').and_then(|text| text.strip_suffix(']'));
    if let Ok(address) = in_brackets.unwrap_or(text).parse::<IpAddr>() {
        return Some(Host::Address(address.to_canonical()));
    }
    // Digits and dots alone are a port, or the beginning of an address.
    if text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.') {
        return None;
    }
    text.parse().ok().map(Host::Name)
}

fn unquote(text: &str) -> &str {
    let quotes = [('"', '"'), ('\'', '\''), ('`', '`'), ('“', '”'), ('‘', '’')];
    let inside = |&(open, close)| text.strip_prefix(open)?.strip_suffix(close);
    quotes.iter().find_map(inside).unwrap_or(text).trim()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Option<(String, Option<u16>)> {
        Server::parse(value(text)).map(|server| (server.host.to_string(), server.port))
    }

    #[test]
    fn a_server_is_read_from_whatever_surrounds_it() {
        for text in [
            "https://a.b:6443",
            "HTTPS://user:secret@A.b.:6443/k8s/clusters/c?timeout=32s",
            "a.b:6443/",
            "a.b:6443/version",
            " 'a.b:6443' ",
            "“https://a.b:6443”",
            "    server: \"https://a.b:6443\" # production",
            "\"server\": \"https://a.b:6443\",",
            "--server=https://a.b:6443",
        ] {
            assert_eq!(read(text), Some(("a.b".into(), Some(6443))), "{text}");
        }
    }

    #[test]
    fn only_a_url_implies_a_port_and_an_address_has_one_spelling() {
        for (text, host, port) in [
            ("https://a.b/", "a.b", Some(443)),
            ("http://a.b", "a.b", Some(80)),
            ("a.b", "a.b", None),
            ("server:443", "server", Some(443)),
            ("FD00:0::1", "[fd00::1]", None),
            ("https://[fd00:0::1]", "[fd00::1]", Some(443)),
            ("[::ffff:10.0.0.1]:1", "10.0.0.1", Some(1)),
        ] {
            assert_eq!(read(text), Some((host.into(), port)), "{text}");
        }
    }

    #[test]
    fn other_text_is_no_server() {
        for text in
            ["", "\"", "30443", "10.0.", "cluster-a/api:443", "a.b:70000", "a b", "https://"]
        {
            assert_eq!(read(text), None, "{text}");
        }
    }
}
