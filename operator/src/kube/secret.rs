//! Reads and writes the keys of Secrets.

use std::borrow::Cow;
use std::sync::Arc;

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use seedgate_core::config::file::decode;

use super::cache::Cache;
use super::conditions::Cause;
use crate::api::Reason;

/// The Secret that `secrets` watches. Call it once the cache has notified of a change.
pub(crate) fn find(
    secrets: &Cache<Secret>,
    namespace: &str,
    name: &str,
) -> Result<Arc<Secret>, Cause> {
    if let Some(secret) = secrets.get(namespace, name) {
        return Ok(secret);
    }
    if let Some(outage) = secrets.outage()
        && !secrets.is_synced()
    {
        return Err(Cause::new(Reason::SecretUnreadable, outage.cause));
    }
    Err(Cause::new(Reason::SecretNotFound, format!("the Secret {name} does not exist")))
}

pub(crate) fn bytes<'a>(secret: &'a Secret, key: &str) -> Option<&'a [u8]> {
    Some(&secret.data.as_ref()?.get(key)?.0)
}

/// The text under `key`, which is empty if there is none.
pub(crate) fn text<'a>(secret: &'a Secret, key: &str) -> Cow<'a, str> {
    bytes(secret, key).and_then(|bytes| decode(bytes).ok()).unwrap_or_default()
}

pub(crate) fn set_text(secret: &mut Secret, key: &str, text: String) {
    secret.data.get_or_insert_default().insert(key.into(), ByteString(text.into()));
}

pub(crate) fn remove(secret: &mut Secret, key: &str) {
    if let Some(data) = &mut secret.data {
        data.remove(key);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_made_from_a_file_saved_on_windows_is_text() {
        let marked = "\u{feff}PEM";
        for saved in [marked.into(), marked.encode_utf16().flat_map(u16::to_le_bytes).collect()] {
            let data = Some([("tls.crt".into(), ByteString(saved))].into());
            assert_eq!(text(&Secret { data, ..Secret::default() }, "tls.crt"), "PEM");
        }
    }
}
