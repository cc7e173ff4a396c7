//! What hub and agent say to each other, over HTTP/2 with the hub as the client.
//!
//! | Request | Reply |
//! |---|---|
//! | `PUT /notice` with a [`Notice`] in a header, first of all and at each change | 200; 409 if the agent has a tunnel to this hub already |
//! | `CONNECT apiserver:443` | 200 and the stream; 503 if no target accepts |
//! | `CONNECT <name>:443` | The same for a service that the agent lists; otherwise 403 |
//! | `GET /report` | 200 with a [`Report`] in a header; 400 from an agent that makes no reports |

use std::collections::BTreeSet;

use http::{HeaderValue, Method, Request, Response};
use serde::{Deserialize, Serialize};

use crate::services::{MAX_SERVICES, check_name};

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

/// What follows a service's name in a CONNECT. The whole is no address, so the hub can't choose
/// what is dialled.
const CONNECT_SUFFIX: &str = ":443";

const REPORT_PATH: &str = "/report";
const REPORT_HEADER: &str = "report";

/// The most characters of a version in a report.
pub(crate) const MAX_VERSION: usize = 64;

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

/// What an agent tells a hub about itself. Unknown fields are ignored here too.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Report {
    /// The agent's own version.
    pub(crate) version: Option<String>,
    /// The version of the cluster that the agent runs in.
    pub(crate) kubernetes: Option<String>,
    /// The names of the services that it lists.
    pub(crate) services: BTreeSet<String>,
}

/// The request for a stream to the service `name`, which is `apiserver` or has been checked.
pub(crate) fn connect_request(name: &str) -> Request<()> {
    let request = Request::connect(format!("{name}{CONNECT_SUFFIX}"));
    request.body(()).expect("a service's name is a host name")
}

/// The name of the service that a CONNECT asks for.
pub(crate) fn requested_service<B>(request: &Request<B>) -> Option<&str> {
    let uri = request.uri();
    let authority = uri.authority().filter(|_| uri.scheme().is_none())?;
    authority.as_str().strip_suffix(CONNECT_SUFFIX)
}

/// The start of `text` without all but graphic ASCII, or `None` if that leaves nothing.
pub(crate) fn clean_version(text: &str) -> Option<String> {
    let version: String = text.chars().filter(char::is_ascii_graphic).take(MAX_VERSION).collect();
    (!version.is_empty()).then_some(version)
}

impl Report {
    pub(crate) fn request() -> Request<()> {
        let request = Request::get(format!("https://agent{REPORT_PATH}"));
        request.body(()).expect("the URL is a constant")
    }

    pub(crate) fn is_requested_by<B>(request: &Request<B>) -> bool {
        request.method() == Method::GET && request.uri().path() == REPORT_PATH
    }

    /// The texts must be clean.
    pub(crate) fn to_response(&self) -> Response<()> {
        let json = serde_json::json!(self).to_string();
        Response::builder()
            .header(REPORT_HEADER, json)
            .body(())
            .expect("the texts are graphic ASCII")
    }

    /// Keeps only what is within the limits. A report that can't be read counts as an empty one.
    pub(crate) fn from_response<B>(response: &Response<B>) -> Self {
        let header = response.headers().get(REPORT_HEADER);
        let parsed = header.and_then(|value| serde_json::from_slice(value.as_bytes()).ok());
        let Self { version, kubernetes, services } = parsed.unwrap_or_default();
        let names = services.into_iter().filter(|name| check_name(name).is_ok());
        Self {
            version: version.as_deref().and_then(clean_version),
            kubernetes: kubernetes.as_deref().and_then(clean_version),
            services: names.take(MAX_SERVICES).collect(),
        }
    }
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
