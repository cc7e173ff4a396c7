//! Sends a body in pieces. One write of a large scrape would hold up the thread's health checks.

use std::convert::Infallible;

use bytes::Bytes;
use futures::stream::{self, StreamExt};
use http::Response;
use http::header::CONTENT_LENGTH;
use http_body_util::StreamBody;
use hyper::body::{Body, Frame};

use super::courtesy::Courtesy;
use super::reply::Reply;

const PIECE: usize = 64 << 10;

/// The same reply, but other connections and threads have their turn between its pieces.
pub(super) fn of(mut reply: Reply) -> Response<impl Body<Data = Bytes, Error = Infallible>> {
    let (length, courtesy) = (reply.body().len(), Courtesy::start());
    reply.headers_mut().insert(CONTENT_LENGTH, length.into());
    reply.map(|body| {
        StreamBody::new(stream::iter((0..length).step_by(PIECE)).then(move |start| {
            let piece = body.slice(start..length.min(start + PIECE));
            async move {
                if start > 0 {
                    courtesy.offer();
                    tokio::task::yield_now().await;
                }
                Ok(Frame::data(piece))
            }
        }))
    })
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use http_body_util::BodyExt;

    use super::*;

    #[tokio::test]
    async fn a_body_arrives_whole_with_a_pause_between_its_pieces() {
        for (length, pauses) in [(0, 0), (1, 0), (PIECE, 0), (PIECE + 1, 1), (5 * PIECE, 4)] {
            let mut rng = fastrand::Rng::with_seed(1);
            let sent: Bytes = (0..length).map(|_| rng.u8(..)).collect();
            let reply = of(Response::new(sent.clone()));
            assert_eq!(reply.headers()[CONTENT_LENGTH], length.to_string());

            let mut whole = Box::pin(reply.into_body().collect());
            for _ in 0..pauses {
                assert!(whole.as_mut().now_or_never().is_none(), "{length}");
            }
            assert!(whole.now_or_never().unwrap().unwrap().to_bytes() == sent, "{length}");
        }
    }
}
