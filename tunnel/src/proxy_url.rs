//! The address of an outbound proxy, as people write it and as kubectl takes it.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

/// All that may not stand in a URL's user and password. What is escaped already stays as it is.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'%').remove(b':');

const SOCKS_PORT: u16 = 1080;

/// Turns `text` into a URL that strict parsers read as it was meant.
///
/// The scheme is `http` unless another is given. The password ends at the last `@`.
pub fn normalize(text: &str) -> String {
    let text = text.trim();
    let has_scheme =
        |(scheme, _): &(&str, &str)| scheme.bytes().all(|it| it.is_ascii_alphanumeric());
    let (scheme, rest) = text.split_once("://").filter(has_scheme).unwrap_or(("http", text));
    let scheme = scheme.to_ascii_lowercase();
    let (user, address) = match rest.rsplit_once('@') {
        Some((user, address)) => (format!("{}@", utf8_percent_encode(user, ESCAPED)), address),
        None => (String::new(), rest),
    };
    let address = address.split('/').next().unwrap_or_default();
    let has_port = address.rsplit_once(':').is_some_and(|(_, port)| !port.ends_with(']'));
    if scheme.starts_with("socks") && !has_port {
        return format!("{scheme}://{user}{address}:{SOCKS_PORT}");
    }
    format!("{scheme}://{user}{address}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_forms_that_kubectl_takes_become_plain_urls_and_stay_so() {
        for (text, url) in [
            ("proxy.test:3128", "http://proxy.test:3128"),
            (" user:made@up@proxy.test:3128/ ", "http://user:made%40up@proxy.test:3128"),
            ("user:a://b@proxy.test", "http://user:a:%2F%2Fb@proxy.test"),
            ("HTTP://user:made%40up@[fd00::1]", "http://user:made%40up@[fd00::1]"),
            ("socks5://[fd00::1]", "socks5://[fd00::1]:1080"),
            ("socks5h://proxy.test:9", "socks5h://proxy.test:9"),
        ] {
            assert_eq!(normalize(text), url);
            assert_eq!(normalize(url), url);
        }
    }
}
