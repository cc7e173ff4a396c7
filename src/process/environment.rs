//! Rewrites the variables that name an outbound proxy into the form that the libraries take.
//!
//! kube reads them itself, and refuses forms that kubectl takes.

use std::env;

use seedgate_tunnel::proxy_url;

/// Call it before any thread is started.
pub(crate) fn normalize_proxy_variables() {
    for name in ["HTTPS_PROXY", "https_proxy", "ALL_PROXY", "all_proxy"] {
        rewrite(name, proxy_url::normalize);
    }
    for name in ["NO_PROXY", "no_proxy"] {
        rewrite(name, normalize_exceptions);
    }
}

fn normalize_exceptions(list: &str) -> String {
    let entries: Vec<&str> =
        list.split([',', ' ', '\t', '\n']).filter(|entry| !entry.is_empty()).collect();
    if entries.contains(&"*") { "*".into() } else { entries.join(",") }
}

#[allow(unsafe_code)]
fn rewrite(name: &str, normalize: fn(&str) -> String) {
    let Ok(value) = env::var(name) else { return };
    let value = if value.trim().is_empty() { String::new() } else { normalize(&value) };
    // SAFETY: there is no other thread yet that could read the environment meanwhile.
    unsafe { env::set_var(name, value) };
}
