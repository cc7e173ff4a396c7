//! Tells a client, in its own protocol, why it gets no backend.

use http::StatusCode;

use crate::limits::PendingPermit;
use crate::socket::Socket;
use crate::{End, Way};

const ACCESS_DENIED: u8 = 49;
const DECODE_ERROR: u8 = 50;
const INTERNAL_ERROR: u8 = 80;
const UNRECOGNIZED_NAME: u8 = 112;

/// Sends the refusal and closes. Where there is none to send, the socket is left to be reset.
pub(super) async fn send(socket: &mut Socket, permit: &PendingPermit, way: Way, end: End) {
    let words = match (way, end) {
        (Way::Port, _) | (_, End::Evicted | End::Stalled) => return,
        (_, End::NotTls | End::BadProxyHeader | End::HandshakeTimeout) => Vec::new(),
        (Way::Sni, End::Abandoned) => Vec::new(),
        // A fatal alert, in a record of TLS 1.2 and 1.3 alike.
        (Way::Sni, _) => vec![21, 3, 3, 0, 2, 2, alert(end)],
        (Way::Connect | Way::Http2, _) => {
            format!("HTTP/1.1 {}\r\nconnection: close\r\ncontent-length: 0\r\n\r\n", status(end))
                .into_bytes()
        }
    };
    tokio::select! {
        biased;
        () = socket.part_with(&words) => {}
        _ = permit.evicted() => {}
    }
}

pub(super) fn status(end: End) -> StatusCode {
    match end {
        End::BadRequest | End::Abandoned => StatusCode::BAD_REQUEST,
        End::Denied => StatusCode::FORBIDDEN,
        End::UnknownName | End::NotConnect => StatusCode::NOT_FOUND,
        End::TooLarge => StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE,
        _ => StatusCode::SERVICE_UNAVAILABLE,
    }
}

fn alert(end: End) -> u8 {
    match end {
        End::UnknownName | End::NoName | End::BadName => UNRECOGNIZED_NAME,
        End::BadHello | End::TooLarge => DECODE_ERROR,
        End::Denied => ACCESS_DENIED,
        _ => INTERNAL_ERROR,
    }
}
