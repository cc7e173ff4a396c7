//! `seedgate agent`: a remote cluster's end of the reverse tunnel.

use std::env;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use rustls::pki_types::ServerName;
use seedgate_core::backoff::Backoff;
use seedgate_core::config::Target;
use seedgate_core::limits::Capacity;
use seedgate_operator::tunnel::follow_version;
use seedgate_tunnel::files::Files;
use seedgate_tunnel::services::{self, ServiceTarget};
use seedgate_tunnel::{Agent, AgentSettings, HttpProxy};

use super::tunnel;
use super::tunnel::health_port::{HealthPort, TunnelEnd};
use super::tunnel::source::Source;
use crate::process::descriptors::Descriptors;
use crate::process::memory::{self, BudgetArgs};
use crate::process::shutdown;
use crate::process::signals::StopSignals;

/// The delays between attempts to store a renewed certificate. The first leaves time to see that
/// another agent has stored it.
const FIRST_STORE_DELAY: Duration = Duration::from_secs(5);
const LONGEST_STORE_DELAY: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The address that leads to the hubs, usually the proxy's SNI port
    #[arg(long, value_name = "HOST:PORT")]
    hub: Target,
    /// The hub's name, to ask for and to verify [default: the host of --hub]
    #[arg(long, value_name = "NAME")]
    server_name: Option<String>,
    /// What the tunnel leads to. Repeat it for further addresses of the same service
    /// [default: the apiserver of the pod's cluster]
    #[arg(long, value_name = "HOST:PORT", value_delimiter = ',')]
    target: Vec<Target>,
    /// A further service that the hubs may reach, by its name. Repeat a name for further addresses
    #[arg(long, value_name = "NAME=HOST:PORT", value_delimiter = ',')]
    service: Vec<ServiceTarget>,
    /// An HTTP or SOCKS proxy to reach the hubs through [default: by HTTPS_PROXY and NO_PROXY]
    // This is a string, because clap would quote a value that it refuses, password and all.
    #[arg(long, value_name = "URL", env = "SEEDGATE_HTTP_PROXY", hide_env_values = true)]
    http_proxy: Option<String>,
    #[command(flatten)]
    budget: BudgetArgs,
    #[command(flatten)]
    common: tunnel::Args,
}

pub(super) fn run(args: Args) -> anyhow::Result<ExitCode> {
    args.common.run(serve(&args))
}

async fn serve(args: &Args) -> anyhow::Result<()> {
    let settings = args.settings()?;
    services::check_list(&args.service).context("cannot use --service")?;
    let mut signals = StopSignals::catch()?;
    let health_port = HealthPort::open(&args.common, &Descriptors::claim()?)?;
    let mut capacity = Capacity::default();
    capacity.memory = args.budget.resolve();

    let mut source = Source::open(&args.common)?;
    let version = reported_version(env!("VERSION_WITH_COMMIT"));
    let start = |files: Files| {
        let agent = Agent::with_services(
            &capacity,
            settings.clone(),
            &args.service,
            &version,
            files.clone(),
        )?;
        Ok((Arc::new(agent), files))
    };
    let (agent, stored) = tokio::select! {
        started = source.first(start) => started?,
        _ = signals.next() => return Ok(()),
    };
    memory::watch_cgroup(agent.limits())?;
    health_port.report_on(TunnelEnd::Agent(Arc::clone(&agent)));
    // A target may be the apiserver of another cluster than the one that holds the Secret.
    if let Source::Secret { client, .. } = &source
        && args.target.is_empty()
    {
        let agent = Arc::clone(&agent);
        tokio::spawn(follow_version(client.clone(), move |it| agent.set_kubernetes_version(it)));
    }
    let services: Vec<String> = args.service.iter().map(ServiceTarget::to_string).collect();
    let targets: Vec<&str> = settings.targets.iter().map(Target::as_str).collect();
    tracing::info!(
        version = env!("CARGO_PKG_VERSION"),
        targets = targets.join(","),
        services = services.join(","),
        max_buffer_memory = capacity.memory,
        "the agent has started"
    );

    tokio::select! {
        () = sync_files(&agent, source, stored) => {}
        _ = signals.next() => {}
    }
    tracing::info!(connections = agent.connections(), "draining");
    agent.leave();
    let is_idle = || agent.hubs() == 0 && agent.connections() == 0;
    let drain = shutdown::until_idle(args.common.drain_timeout, is_idle);
    shutdown::graceful(Duration::ZERO, drain, signals.next()).await;
    Ok(())
}

/// Turns `1.2.3 (commit)` into `1.2.3+commit`.
fn reported_version(with_commit: &str) -> String {
    with_commit.trim_end_matches(')').replace(" (", "+")
}

/// Gives the agent new files, and stores the certificates that it gets from the hub.
async fn sync_files(agent: &Agent, mut source: Source, stored: Files) {
    // Nothing is stored while the files are bad, since someone may be in the middle of replacing them.
    let mut stored = Some(stored);
    let mut retry = StoreRetry::new();
    let configure = |files: Files| {
        agent.configure(files.clone())?;
        Ok(files)
    };
    loop {
        let renewal = async {
            let Some(stored) = &stored else { return std::future::pending().await };
            tokio::time::sleep(retry.delay).await;
            agent.renewal(stored).await
        };
        tokio::select! {
            biased;
            applied = source.next(configure) => {
                if let Err(error) = &applied {
                    tracing::warn!("going on as before: {error:#}");
                }
                stored = applied.ok();
                retry = StoreRetry::new();
            }
            renewed = renewal => match source.write(&renewed).await {
                Ok(()) => {
                    tracing::info!("stored the new certificate");
                    stored.get_or_insert_default().extend(renewed);
                    retry = StoreRetry::new();
                }
                Err(error) => retry.failed(&error),
            },
        }
    }
}

/// The attempts to store one renewal.
struct StoreRetry {
    backoff: Backoff,
    failures: u32,
    /// The wait before the next attempt.
    delay: Duration,
}

impl StoreRetry {
    fn new() -> Self {
        let backoff = Backoff::new(FIRST_STORE_DELAY, LONGEST_STORE_DELAY);
        Self { backoff, failures: 0, delay: Duration::ZERO }
    }

    fn failed(&mut self, error: &anyhow::Error) {
        self.failures = self.failures.saturating_add(1);
        self.delay = self.backoff.next_delay();
        // The first failure mostly means that another agent was quicker, so only the second is logged.
        if self.failures == 2 {
            tracing::warn!("cannot store the new certificate: {error:#}");
        }
    }
}

impl Args {
    fn settings(&self) -> anyhow::Result<AgentSettings> {
        Ok(AgentSettings {
            hub: self.hub.clone(),
            server_name: self.server_name()?,
            http_proxy: self.http_proxy()?,
            targets: self.targets()?,
        })
    }

    fn server_name(&self) -> anyhow::Result<ServerName<'static>> {
        let (host, _port) = self.hub.as_str().rsplit_once(':').unwrap_or_default();
        let name = self.server_name.as_deref().unwrap_or(host.trim_matches(['[', ']']));
        ServerName::try_from(name.to_owned()).with_context(|| format!("{name:?} is no server name"))
    }

    fn http_proxy(&self) -> anyhow::Result<Option<HttpProxy>> {
        match self.http_proxy.as_deref() {
            None | Some("") => HttpProxy::from_env(&self.hub).context("cannot use HTTPS_PROXY"),
            Some(url) => url.parse().map(Some).context("cannot use --http-proxy"),
        }
    }

    fn targets(&self) -> anyhow::Result<Vec<Target>> {
        if self.target.is_empty() {
            return Ok(vec![own_apiserver()?]);
        }
        Ok(self.target.clone())
    }
}

fn own_apiserver() -> anyhow::Result<Target> {
    let variable = |name| env::var(name).ok().context("outside a pod, pass --target");
    let mut host = variable("KUBERNETES_SERVICE_HOST")?;
    let port = variable("KUBERNETES_SERVICE_PORT")?;
    if host.contains(':') {
        host = format!("[{host}]");
    }
    let address = format!("{host}:{port}");
    address.parse().context("cannot use KUBERNETES_SERVICE_HOST and KUBERNETES_SERVICE_PORT")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_reported_version_has_the_commit_if_the_build_knows_it() {
        assert_eq!(reported_version("0.2.0 (0123456789ab)"), "0.2.0+0123456789ab");
        assert_eq!(reported_version("0.2.0"), "0.2.0");
    }
}
