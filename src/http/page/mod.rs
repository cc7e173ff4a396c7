//! The status page's files, which are part of the binary.

use http::header::CONTENT_SECURITY_POLICY;
use http::{HeaderValue, StatusCode};

use super::reply::{self, Reply};

/// The page shows text that clients and tenants choose. With Trusted Types on and no policy, no
/// string can become markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
                      connect-src 'self'; base-uri 'none'; form-action 'none'; \
                      frame-ancestors 'none'; require-trusted-types-for 'script'; \
                      trusted-types 'none'";

const SCRIPT: &str = "text/javascript; charset=utf-8";

pub(super) fn file(path: &str) -> Option<Reply> {
    let (content_type, text) = match path {
        "/" => ("text/html; charset=utf-8", include_str!("index.html")),
        "/style.css" => ("text/css; charset=utf-8", include_str!("style.css")),
        "/icon.svg" => ("image/svg+xml", include_str!("icon.svg")),
        "/main.js" => (SCRIPT, include_str!("main.js")),
        "/api.js" => (SCRIPT, include_str!("api.js")),
        "/view.js" => (SCRIPT, include_str!("view.js")),
        "/rates.js" => (SCRIPT, include_str!("rates.js")),
        "/details.js" => (SCRIPT, include_str!("details.js")),
        "/refusals.js" => (SCRIPT, include_str!("refusals.js")),
        "/overview.js" => (SCRIPT, include_str!("overview.js")),
        "/routes.js" => (SCRIPT, include_str!("routes.js")),
        "/widgets.js" => (SCRIPT, include_str!("widgets.js")),
        "/format.js" => (SCRIPT, include_str!("format.js")),
        "/dom.js" => (SCRIPT, include_str!("dom.js")),
        _ => return None,
    };
    let mut reply = reply::with(StatusCode::OK, content_type, text);
    reply.headers_mut().insert(CONTENT_SECURITY_POLICY, HeaderValue::from_static(POLICY));
    Some(reply)
}
