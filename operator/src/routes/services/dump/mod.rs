//! Reads what `kubectl get services,endpointslices -A -o yaml` prints, however it was saved.

mod item;
mod list;
mod value;

use seedgate_core::file::decode;

use super::Snapshot;
use item::Item;
use list::List;

const HOW: &str = "make it with `kubectl get services,endpointslices -A -o yaml`";

/// The text is no dump of Services.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct DumpError(String);

pub(super) fn parse(bytes: &[u8]) -> Result<Snapshot, DumpError> {
    let mut text = decode(bytes).map_err(|error| DumpError(error.to_string()))?;
    // Files that were joined keep their byte order marks.
    if text.contains('\u{feff}') {
        text = text.replace('\u{feff}', "").into();
    }
    // YAML can't read JSON documents that simply follow each other.
    let list = from_json(&text).or_else(|_| from_yaml(&text))?;
    if !list.has_content {
        return Err(DumpError(format!("it is empty: {HOW}")));
    }
    let mut snapshot = Snapshot::default();
    for item in list.into_items()? {
        match item {
            Item::Service(service) => _ = snapshot.services.insert(service.metadata.key(), service),
            Item::Slice(key, slice) => _ = snapshot.slices.insert(key, slice),
            Item::Untyped(_) => return Err(no_object()),
        }
    }
    Ok(snapshot)
}

fn from_json(text: &str) -> serde_json::Result<List> {
    let mut list = List::default();
    for document in serde_json::Deserializer::from_str(text).into_iter::<List>() {
        list.extend([document?]);
    }
    Ok(list)
}

fn from_yaml(text: &str) -> Result<List, DumpError> {
    // The default budget is meant for small files, and a seed's dump has millions of nodes. This
    // one grows with the text: kubectl writes over ten bytes for each node, and uses no alias.
    let budget = serde_saphyr::budget! {
        max_events: usize::MAX,
        max_nodes: 500_000 + text.len() / 8,
        max_documents: usize::MAX,
        max_total_scalar_bytes: (16 << 20) + 2 * text.len(),
    };
    let options = serde_saphyr::options! {
        budget: budget,
        strict_booleans: true,
        with_snippet: false,
    };
    serde_saphyr::from_str_multiple_with_options::<List, List>(text, options).map_err(|error| {
        DumpError(match is_over_budget(&error) {
            true => format!("its YAML expands to too much for its size ({error}): {HOW}"),
            false => format!("it is neither YAML nor JSON: {error}"),
        })
    })
}

fn is_over_budget(error: &serde_saphyr::Error) -> bool {
    use serde_saphyr::Error::{AliasError, AliasReplayLimitExceeded, Budget};
    match error {
        AliasError { error, .. } => is_over_budget(error),
        error => matches!(error, Budget { .. } | AliasReplayLimitExceeded { .. }),
    }
}

fn no_object() -> DumpError {
    DumpError(format!("it holds something that is no Kubernetes object: {HOW}"))
}
