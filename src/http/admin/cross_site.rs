//! Refuses the requests of other web sites.
//!
//! Through `kubectl port-forward`, any page in the operator's browser can send requests to this
//! port: directly, or under a name of its own that it has pointed at loopback (DNS rebinding).

use std::net::IpAddr;

use http::Request;
use http::header::{HOST, ORIGIN};
use http::uri::Authority;

#[derive(Debug, thiserror::Error)]
pub(super) enum Foreign {
    #[error("foreign Host: use localhost, 127.0.0.1 or [::1]")]
    Host,
    #[error("foreign Origin: only the status page may call this port from a browser")]
    Origin,
}

/// Browsers always send `Host`, and `Origin` with every POST. Other clients need neither.
pub(super) fn check<Body>(request: &Request<Body>) -> Result<(), Foreign> {
    let values = |name| request.headers().get_all(name).iter().map(|value| value.as_bytes());
    let target = request.uri().authority().map(|authority| authority.as_str().as_bytes());
    if !values(HOST).chain(target).all(is_loopback) {
        return Err(Foreign::Host);
    }
    let own_origin = values(HOST).next().map(|host| [b"http://", host].concat());
    if !values(ORIGIN).all(|origin| own_origin.as_deref() == Some(origin)) {
        return Err(Foreign::Origin);
    }
    Ok(())
}

/// Any port is accepted, because a port forward may listen on another than this one.
fn is_loopback(host: &[u8]) -> bool {
    if host.contains(&b'@') {
        return false;
    }
    let Ok(authority) = Authority::try_from(host) else { return false };
    let name = authority.host().trim_matches(['[', ']']);
    name.eq_ignore_ascii_case("localhost")
        || name.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}
