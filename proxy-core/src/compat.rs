//! The paths and signatures of the release, for programs that were written against it.

use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;

use crate::config::{Config, ListenerConfig, RouteSpec};
use crate::connection::Connection;
use crate::http2::Session;
use crate::proxy::Publisher;
use crate::table::{Route, Table};

/// The released name of [`crate::http2`].
pub mod bridge {
    pub use crate::http2::{Chunk, Session, Transport as Wire, client, server, tune};
}

/// The released part of [`crate::config`].
pub mod spec {
    pub use crate::config::{
        AllowList, BadName, BadNetwork, BadProxyVersion, HostName, Problem, ProxyVersion,
        RouteSpec, Target,
    };
}

/// [`crate::config::file`] with routes as [`RouteSpec`]s.
pub mod file {
    use crate::config::file::{self as current, FileRoute};
    pub use crate::config::file::{BadFile, MAX_SIZE, decode, read};
    use crate::config::{Problem, RouteSpec};

    /// One route of a file.
    #[derive(Clone, Debug, Default, PartialEq, Eq)]
    pub struct Entry {
        /// The route, with those of its backends that are addresses.
        pub spec: RouteSpec,
        /// The backends that are `host:port`, and have yet to be resolved.
        pub named_backends: Vec<String>,
    }

    /// Reads a routes file.
    pub fn parse(bytes: &[u8]) -> Result<Vec<Entry>, BadFile> {
        Ok(current::parse(bytes)?.into_iter().map(Entry::from_current).collect())
    }

    /// Writes a routes file that [`parse`] reads back as `entries`.
    pub fn render(entries: &[Entry]) -> String {
        let routes: Vec<FileRoute> = entries.iter().map(Entry::to_current).collect();
        current::render(&routes)
    }

    impl Entry {
        /// What is legal in this route, but unlikely to be meant.
        pub fn problems(&self) -> impl Iterator<Item = Problem> {
            let warnings = self.to_current().warnings();
            warnings.into_iter().map(|warning| warning.to_problem(&self.spec.name))
        }

        fn from_current(route: FileRoute) -> Self {
            Self { spec: RouteSpec::from(&route.config), named_backends: route.named_backends }
        }

        fn to_current(&self) -> FileRoute {
            let mut route = FileRoute::new(self.spec.clone().into());
            route.named_backends = self.named_backends.clone();
            route
        }
    }
}

impl Publisher {
    /// [`Self::apply`] with these routes and the present listeners.
    #[doc(hidden)]
    pub fn publish(&mut self, routes: Vec<Arc<RouteSpec>>) {
        let config = config_of(self.table().configured_listeners(), routes);
        self.apply(config);
    }
}

impl Table {
    /// [`Self::next`] with these routes and the present listeners.
    #[doc(hidden)]
    pub fn followed_by(&self, specs: Vec<Arc<RouteSpec>>) -> Option<Self> {
        self.next(config_of(self.configured_listeners(), specs))
    }
}

impl Route {
    /// [`Self::config`] as a [`RouteSpec`].
    #[doc(hidden)]
    pub fn spec(&self) -> &RouteSpec {
        self.spec.get_or_init(|| Box::new(self.config().as_ref().into()))
    }
}

// The released types had these traits by themselves. A tokio mutex in the limits takes them away,
// although it guards no data.
impl UnwindSafe for Connection {}
impl UnwindSafe for Route {}
impl RefUnwindSafe for Route {}
impl UnwindSafe for Table {}
impl RefUnwindSafe for Table {}
impl UnwindSafe for Session {}
impl RefUnwindSafe for Session {}

fn config_of(listeners: &[ListenerConfig], specs: Vec<Arc<RouteSpec>>) -> Config {
    let routes = specs.into_iter().map(|spec| Arc::new(Arc::unwrap_or_clone(spec).into()));
    Config::new(listeners.to_vec(), routes.collect())
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use crate::spec::{ProxyVersion, RouteSpec};
    use crate::{Table, file};

    fn full() -> RouteSpec {
        RouteSpec {
            name: "a".into(),
            envoy_name: Some("b".into()),
            sni: vec!["a.test".parse().unwrap()],
            tunnel: vec!["a.test:443".parse().unwrap()],
            port: Some(1),
            backends: vec!["192.0.2.1:1".parse().unwrap(), "192.0.2.2:1".parse().unwrap()],
            allow_from: "".parse().ok(),
            max_connections: Some(5),
            send_proxy_protocol: Some(ProxyVersion::V1),
        }
    }

    #[test]
    fn a_table_gives_back_the_spec_that_it_was_given() {
        let table = Table::default().followed_by(vec![Arc::new(full())]).unwrap();
        let route = table.by_host(&"a.test".parse().unwrap()).unwrap();
        assert_eq!(*route.spec(), full());
        assert!(table.followed_by(vec![Arc::new(full())]).is_none());
    }

    #[test]
    fn an_entry_is_written_and_read_back_and_has_its_problems() {
        let spec = RouteSpec { envoy_name: None, ..full() };
        let entries = vec![file::Entry { spec, named_backends: vec!["b.test:1".into()] }];
        assert_eq!(file::parse(file::render(&entries).as_bytes()).unwrap(), entries);
        let reasons: Vec<_> = entries[0].problems().map(|problem| problem.reason).collect();
        assert_eq!(reasons, ["EmptyAllowList"]);
    }
}
