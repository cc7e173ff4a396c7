//! What hub and agent say to each other, over HTTP/2 with the hub as the client.
//!
//! | Request | Reply |
//! |---|---|
//! | `PUT /notice` with a [`Notice`] in a header, first of all and at each change | 200; 409 if the agent has a tunnel to this hub already |
//! | `CONNECT apiserver:443` | 200 and the stream; 503 if no target accepts |

use http::{HeaderValue, Request};
use serde::{Deserialize, Serialize};

/// Names the protocol and its version in the TLS handshake.
pub(crate) const ALPN: &[u8] = b"seedgate-tunnel/1";

const NOTICE_URL: &str = "https://agent/notice";

/// The header that carries a notice. A header is not subject to flow control, so no stalled
/// stream can hold up a renewal.
const NOTICE_HEADER: &str = "notice";

/// The most bytes of a request's headers, which leaves room for dozens of CAs.
pub(crate) const MAX_NOTICE: u32 = 64 << 10;

/// The largest frame that an end accepts, which it announces in its SETTINGS. Against HTTP/2's
/// default of 16 KiB, this was measured to take a fifth off the CPU for bulk.
pub(crate) const MAX_FRAME: u32 = 256 << 10;

/// The only target of a CONNECT. It is no address, so the hub can't choose what is dialled.
pub(crate) const TARGET: &str = "apiserver:443";

/// What a hub tells an agent about itself and about the certificates to use.
///
/// Unknown fields are ignored, so that hubs and agents can be upgraded apart.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Notice {
    /// Tells this hub's process from all others.
    pub(crate) hub: u64,
    /// How many hubs the agent should have a tunnel to.
    pub(crate) hubs: u8,
    /// The hub will stop soon, so the agent should look for another.
    pub(crate) leaving: bool,
    /// The agent's newest certificate, in PEM.
    pub(crate) certificate: String,
    /// The CAs to trust from now on, in PEM.
    pub(crate) ca: String,
}

impl Notice {
    /// It returns `None` if the files had a DEL character, which JSON leaves as it is.
    pub(crate) fn to_request(&self) -> Option<Request<()>> {
        let json = serde_json::to_vec(self).ok()?;
        let mut value = HeaderValue::try_from(json).ok()?;
        // This keeps the value out of HPACK's compression tables.
        value.set_sensitive(true);
        Request::put(NOTICE_URL).header(NOTICE_HEADER, value).body(()).ok()
    }

    pub(crate) fn from_request<B>(request: &Request<B>) -> Option<Self> {
        let value = request.headers().get(NOTICE_HEADER)?;
        serde_json::from_slice(value.as_bytes()).ok()
    }

    /// A notice without certificates, from the hub `id` of `hubs`.
    #[cfg(test)]
    pub(crate) fn from_hub(id: u64, hubs: u8) -> Self {
        Self { hub: id, hubs, leaving: false, certificate: String::new(), ca: String::new() }
    }
}
