//! Reads the source of routes, and plans it with the code that serves.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, bail};
use seedgate_core::config::Problem;
use seedgate_core::file::{self, Entry};
use seedgate_operator::routes::load_balancer::Change;
use seedgate_operator::routes::loops::{self, Host};
use seedgate_operator::routes::services::{Difference, Restrictions, Rules, Snapshot};
use seedgate_operator::routes::source;

use super::Args;
use crate::commands::serve::cluster::ClusterArgs;
use crate::commands::serve::listeners::Listeners;

/// All that the preflight has to say.
#[derive(Default)]
pub(super) struct Survey {
    pub(super) routes: Vec<Entry>,
    pub(super) problems: Vec<Problem>,
    pub(super) differences: Vec<Difference>,
    pub(super) balancer: Option<PortChanges>,
    /// What limits the worth of the rest.
    pub(super) notes: Vec<String>,
    /// The answer, if one name was asked about.
    pub(super) verdict: Option<Vec<String>>,
    /// The routes file is broken, so there are no routes to show.
    pub(super) refused: bool,
    pub(super) rules: Rules,
    /// Empty for a routes file.
    pub(super) snapshot: Snapshot,
}

#[derive(serde::Serialize)]
pub(super) struct PortChanges {
    pub(super) service: String,
    pub(super) changes: Vec<Change>,
}

impl Survey {
    pub(super) fn take(args: &Args) -> anyhow::Result<Self> {
        let (cluster, listeners) = (&args.cluster, args.listeners.resolve(args.cluster.namespaced));
        let rules_in = |namespace| {
            let namespace = cluster.lb_namespace().unwrap_or(namespace);
            cluster.rules(&listeners, namespace, cluster.lb_name())
        };
        let restrictions = cluster.restrictions(args.bind);
        if let Some(path) = &args.routes {
            let bytes = read(path, file::MAX_SIZE)?;
            return Ok(Self::of_file(path, &bytes, rules_in("default")?, &restrictions.host));
        }
        if let Some(path) = &args.filename {
            let snapshot = Snapshot::parse(&read(path, Snapshot::MAX_SIZE)?);
            let snapshot = snapshot.with_context(|| format!("cannot use {}", label(path)))?;
            let rules = find_balancer(cluster, &listeners, &snapshot, "default")?;
            return Ok(Self::of_services(snapshot, rules, &restrictions));
        }
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let _entered = runtime.enter();
        let client = cluster.connect()?;
        let namespace = client.default_namespace();
        let snapshot = runtime.block_on(source::fetch(&client, &rules_in(namespace)?))?;
        let rules = find_balancer(cluster, &listeners, &snapshot, namespace)?;
        Ok(Self::of_services(snapshot, rules, &restrictions))
    }

    fn of_services(snapshot: Snapshot, rules: Rules, restrictions: &Restrictions) -> Self {
        let mut plan = snapshot.plan_with(&rules, restrictions);
        let mut survey =
            Self { differences: snapshot.differences(&rules, &plan), ..Self::default() };
        match rules.balancer.as_ref().zip(snapshot.port_changes(&rules, &plan)) {
            Some((balancer, outcome)) => {
                let service = format!("{}/{}", balancer.namespace, balancer.name);
                let exists =
                    snapshot.namespaces_with(&balancer.name).contains(&&*balancer.namespace);
                survey.balancer =
                    exists.then_some(PortChanges { service, changes: outcome.changes });
                plan.problems.extend(outcome.problems);
            }
            None => {
                survey.notes.push("name a LoadBalancer with --lb-name to check its ports".into())
            }
        }
        if !plan.routes.is_empty() && !snapshot.has_slices() {
            survey.notes.push("the input has no EndpointSlice, so no route has a backend".into());
        }
        let entry = |spec| Entry { spec: Arc::unwrap_or_clone(spec), named_backends: Vec::new() };
        let routes = plan.routes.into_iter().map(entry).collect();
        Self { routes, problems: plan.problems, rules, snapshot, ..survey }
    }

    /// Backends' names stay as written: they may resolve only where the proxy runs.
    fn of_file(path: &Path, bytes: &[u8], rules: Rules, host: &Host) -> Self {
        let routes = match file::parse(bytes) {
            Ok(routes) => routes,
            Err(error) => {
                let (subject, message) = (label(path), error.to_string());
                let problems = vec![Problem { subject, reason: "BadRoutesFile", message }];
                return Self { problems, refused: true, ..Self::default() };
            }
        };
        let mut problems = Vec::new();
        for entry in &routes {
            problems.extend(entry.problems());
            if let Some(port) = entry.spec.port
                && let Some(listener) = rules.ports.user_of(port)
            {
                let message = format!("port {port} is the proxy's {listener} port: choose another");
                problems.push(Problem {
                    subject: entry.spec.name.clone(),
                    reason: "PortTaken",
                    message,
                });
            }
        }
        let (mut specs, names): (Vec<_>, Vec<_>) =
            routes.into_iter().map(|entry| (Arc::new(entry.spec), entry.named_backends)).unzip();
        problems.extend(loops::drop_from(&mut specs, rules.ports, host));
        let entry =
            |(spec, named_backends)| Entry { spec: Arc::unwrap_or_clone(spec), named_backends };
        let routes = specs.into_iter().zip(names).map(entry).collect();
        Self { routes, problems, rules, ..Self::default() }
    }
}

/// The preflight runs in no pod, so it looks for the LoadBalancer where the flags leave it open.
fn find_balancer(
    cluster: &ClusterArgs,
    listeners: &Listeners,
    snapshot: &Snapshot,
    own_namespace: &str,
) -> anyhow::Result<Rules> {
    let stock = if cluster.namespaced { "front-loadbalancer" } else { "nodeport-proxy" };
    let name = cluster.lb_name().unwrap_or(stock);
    let found = snapshot.namespaces_with(name);
    let namespace = match (cluster.lb_namespace(), &found[..]) {
        (Some(namespace), _) | (None, &[namespace]) => namespace,
        (None, [first, second, ..]) if cluster.namespaced || cluster.lb_name().is_some() => {
            bail!("both {first} and {second} have a Service {name}: pass --lb-namespace")
        }
        (None, _) => own_namespace,
    };
    let rules = cluster.rules(listeners, namespace, cluster.lb_name())?;
    // Stock's LoadBalancer has the ports of all namespaces, so it is no guess for a part of them.
    if found.contains(&namespace) && (cluster.namespaced || rules.namespaces.is_empty()) {
        return cluster.rules(listeners, namespace, Some(name));
    }
    Ok(rules)
}

fn read(path: &Path, limit: usize) -> anyhow::Result<Vec<u8>> {
    crate::files::input::read(path, limit).with_context(|| format!("cannot read {}", label(path)))
}

fn label(path: &Path) -> String {
    if path == "-" { "stdin".into() } else { path.display().to_string() }
}
