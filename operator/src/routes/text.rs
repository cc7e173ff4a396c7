//! Checks a tenant's text, and quotes it in messages.

/// The most characters of one text that a message quotes.
const MAX_QUOTED: usize = 64;

/// The most names that a message lists. Further ones are counted.
const MAX_LISTED: usize = 5;

/// Whether Kubernetes would take `text` as the name of a namespace or a Service.
pub fn is_name(text: &str) -> bool {
    let allowed = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
    (1..=63).contains(&text.len()) && text.bytes().all(allowed) && text.trim_matches('-') == text
}

/// The text in quotes, shortened and escaped.
pub(super) fn quote(text: &str) -> String {
    match text.char_indices().nth(MAX_QUOTED) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}

/// The first few names in quotes, and the number of the others.
pub(super) fn quote_list<'a>(mut names: impl Iterator<Item = &'a str>, separator: &str) -> String {
    let shown: Vec<String> = names.by_ref().take(MAX_LISTED).map(quote).collect();
    match names.count() {
        0 => shown.join(separator),
        more => format!("{} (and {more} more)", shown.join(separator)),
    }
}
