//! Keeps web sites out. Through `kubectl port-forward`, any page in the operator's browser can send
//! requests to this port: directly, or under a name of its own that it has pointed at loopback.

use std::net::IpAddr;

use http::Request;
use http::header::{HOST, ORIGIN};
use http::uri::Authority;

/// Browsers always send `Host`, and `Origin` with every POST. Other clients need neither.
pub(super) fn check<Body>(request: &Request<Body>) -> Result<(), &'static str> {
    let all = |name| request.headers().get_all(name).iter().map(|value| value.as_bytes());
    let target = request.uri().authority().map(|authority| authority.as_str().as_bytes());
    if !all(HOST).chain(target).all(is_loopback) {
        return Err("foreign Host: use localhost, 127.0.0.1 or [::1]");
    }
    let host = all(HOST).next();
    if !all(ORIGIN).all(|origin| host.is_some() && origin.strip_prefix(b"http://") == host) {
        return Err("foreign Origin: only the status page may call this port from a browser");
    }
    Ok(())
}

/// On any port: a forward may have its own.
fn is_loopback(host: &[u8]) -> bool {
    let Ok(authority) = Authority::try_from(host) else { return false };
    let name = authority.host().trim_matches(['[', ']']);
    let local = name.eq_ignore_ascii_case("localhost")
        || name.parse().is_ok_and(|address: IpAddr| address.is_loopback());
    local && !host.contains(&b'@')
}
