//! Reading and writing the keys of Secrets.

use std::borrow::Cow;
use std::sync::Arc;

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use seedgate_core::file::decode;

use crate::kube::cache::Cache;
use crate::kube::conditions::Fault;

/// The Secret that `secrets` follows. Call it once the cache has told of a change.
pub(crate) fn find(
    secrets: &Cache<Secret>,
    namespace: &str,
    name: &str,
) -> Result<Arc<Secret>, Fault> {
    secrets.get(namespace, name).ok_or_else(|| {
        match secrets.outage().filter(|_| !secrets.is_synced()) {
            Some(outage) => Fault::new("SecretUnreadable", outage.cause),
            None => Fault::new("SecretNotFound", format!("the Secret {name} does not exist")),
        }
    })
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
