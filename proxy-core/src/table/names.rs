//! An index of server names, exact and wildcard.

use std::collections::HashMap;

use crate::config::HostName;

/// From server names to routes, each given by its position in the table.
#[derive(Debug, Default)]
pub(super) struct NameIndex {
    exact: HashMap<HostName, u32>,
    /// By what follows the `*.`.
    wildcards: HashMap<Box<str>, u32>,
}

impl NameIndex {
    pub(super) fn with_capacity(names: usize) -> Self {
        Self { exact: HashMap::with_capacity(names), wildcards: HashMap::new() }
    }

    /// Adds `name`, unless an earlier route has it.
    pub(super) fn insert(&mut self, name: &HostName, route: u32) {
        match name.wildcard_suffix() {
            Some(suffix) => self.wildcards.entry(suffix.into()).or_insert(route),
            None => self.exact.entry(name.clone()).or_insert(route),
        };
    }
}

/// The most specific match for `host`: the exact name, or else the longest wildcard.
///
/// Of two matches that are equally specific, the one in the earlier index wins.
pub(super) fn find(indexes: &[&NameIndex], host: &HostName) -> Option<u32> {
    if let Some(&route) = indexes.iter().find_map(|index| index.exact.get(host)) {
        return Some(route);
    }
    let mut rest = host.as_str();
    while let Some((_, suffix)) = rest.split_once('.') {
        if let Some(&route) = indexes.iter().find_map(|index| index.wildcards.get(suffix)) {
            return Some(route);
        }
        rest = suffix;
    }
    None
}
