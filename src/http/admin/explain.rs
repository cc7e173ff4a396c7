//! Sentences for the words that refusals and backends' errors have in the log.
//!
//! None of them quotes a client or a tenant.

use seedgate_core::{BackendError, End};

use crate::logging::line::Line;

/// Why the connection was refused, and how its last backend failed, if one did.
pub(super) fn refusal(line: &Line<String>) -> String {
    let reason = line.reason.and_then(reason).unwrap_or("The connection was refused.");
    match line.last_error {
        Some(error) => format!("{reason} {}", backend_error("The last one tried", error)),
        None => reason.into(),
    }
}

/// A sentence that begins with `subject`, which stands for the backend.
pub(super) fn backend_error(subject: &str, error: BackendError) -> String {
    let predicate = match error {
        BackendError::Refused => "refused the connection",
        BackendError::Unreachable => "could not be reached",
        BackendError::ConnectTimeout => "did not accept the connection in time",
        BackendError::NoSourcePort => "was not dialled, for lack of a source port",
        BackendError::Reset => "reset the connection before it had answered",
        BackendError::Closed => "closed the connection before it had answered",
        BackendError::FirstByteTimeout => "accepted the connection, but did not answer in time",
        BackendError::CheckTimeout => "did not finish its health check in time",
        BackendError::NotHttps => "did not answer its health check in HTTPS",
        BackendError::NotHttp => "did not answer CONNECT in HTTP/1",
        BackendError::Status(status) => &format!("answered with the HTTP status {status}"),
        other => &format!("failed with {other}"),
    };
    format!("{subject} {predicate}.")
}

fn reason(end: End) -> Option<&'static str> {
    Some(match end {
        End::Denied => "The client's address is not on the route's allow-list.",
        End::NoBackend => "The route has no backend.",
        End::DialFailed => "No backend accepted the connection.",
        End::DialQueueTimeout => "Too many of the route's dials were in progress for too long.",
        End::RouteFull => "The route has as many connections as its cap allows.",
        End::SourceFull => "The client's address has as many connections as its cap allows.",
        End::ProxyFull => "The proxy is at its cap, or short of descriptors or memory.",
        End::NoSourcePort => "The proxy's host has no source port left towards the backends.",
        End::ConnectFailed => "The next proxy opened no tunnel.",
        End::UnknownName => "No route has this name or port.",
        End::NotSynced => {
            "No route has this name so far, but the proxy has yet to read its routes."
        }
        End::NoName => "The client sent no server name, as when it dials an IP address.",
        End::BadName => "The server name is no DNS name.",
        End::NotTls => "The client did not speak TLS on an SNI port.",
        End::BadHello => "The client's TLS ClientHello is malformed.",
        End::TooLarge => "The client's ClientHello or request is too large.",
        End::BadRequest => "The client's request is malformed.",
        End::NotConnect => "The client sent another request than CONNECT to the tunneling port.",
        End::BadProxyHeader => "The source must send a PROXY header, and sent no valid one.",
        End::HandshakeTimeout => "The client did not ask for a route in time.",
        End::Evicted => "The connection was closed to make room for others.",
        End::Abandoned => "The client left before a backend had answered.",
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_refusal_has_a_sentence() {
        for &end in End::ALL {
            assert_eq!(reason(end).is_some(), end.is_refusal(), "{end:?}");
        }
    }
}
