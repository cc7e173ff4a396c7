//! All that a hub can reach through the agent: the apiserver, and the services on its list.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use seedgate_core::config::Target;
use seedgate_core::limits::Account;

use super::outcomes::StreamOutcome;
use super::targets::Targets;
use crate::counters::{Label, Outcomes};
use crate::services::{APISERVER, ServiceTarget};

pub(super) struct Services {
    pub(super) apiserver: Arc<Service>,
    named: BTreeMap<String, Arc<Service>>,
}

pub(super) struct Service {
    pub(super) targets: Targets,
    pub(super) streams: Outcomes<StreamOutcome>,
    /// When memory or a tunnel's window runs short, the service that holds the most gives way. The
    /// apiserver has no account, since its streams count for their tunnel's.
    pub(super) account: Option<Arc<Account>>,
}

impl Services {
    pub(super) fn new(apiserver: &[Target], list: &[ServiceTarget]) -> Self {
        let mut named = BTreeMap::new();
        for name in list.iter().map(ServiceTarget::name) {
            let addresses = list.iter().filter(|it| it.name() == name).map(|it| &it.target);
            named
                .entry(name.into())
                .or_insert_with(|| Service::new(Targets::new(addresses), Some(Arc::default())));
        }
        Self { apiserver: Service::new(Targets::new(apiserver), None), named }
    }

    pub(super) fn get(&self, name: &str) -> Option<&Arc<Service>> {
        if name == APISERVER {
            return Some(&self.apiserver);
        }
        self.named.get(name)
    }

    pub(super) fn names(&self) -> BTreeSet<String> {
        self.named.keys().cloned().collect()
    }

    /// The streams of the named services, by service and outcome.
    pub(super) fn samples(&self) -> impl Iterator<Item = ([(&str, &str); 2], u64)> {
        self.named.iter().flat_map(|(name, service)| {
            let labelled = |([outcome], count): ([Label; 1], u64)| {
                ([("service", name.as_str()), outcome], count)
            };
            service.streams.samples().into_iter().map(labelled)
        })
    }
}

impl Service {
    fn new(targets: Targets, account: Option<Arc<Account>>) -> Arc<Self> {
        Arc::new(Self { targets, streams: Outcomes::default(), account })
    }
}
