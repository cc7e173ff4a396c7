//! `seedgate agent`: a remote cluster's end of the reverse tunnel.

use std::env;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use rustls::pki_types::ServerName;
use seedgate_core::spec::Target;
use seedgate_tunnel::files::Files;
use seedgate_tunnel::{Agent, AgentSettings, HttpProxy};

use crate::commands::tunnel::{self, Source, Status};
use crate::process::descriptors::Descriptors;
use crate::process::signals::Stops;

/// Between two attempts to store a renewed certificate.
const STORE_RETRY: Duration = Duration::from_secs(5);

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
    /// An HTTP proxy to reach the hubs through [default: by HTTPS_PROXY and NO_PROXY]
    // A string, because clap would quote a value that it refuses, password and all.
    #[arg(long, value_name = "URL", env = "SEEDGATE_HTTP_PROXY", hide_env_values = true)]
    http_proxy: Option<String>,
    #[command(flatten)]
    common: tunnel::Args,
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    args.common.run(serve(&args))
}

async fn serve(args: &Args) -> anyhow::Result<()> {
    let settings = args.settings()?;
    let mut stops = Stops::catch()?;
    let status = Status::serve(&args.common, &Descriptors::claim()?)?;
    let mut source = Source::open(&args.common)?;
    let start = |files: &Files| Agent::start(settings.clone(), files.clone()).map(Arc::new);
    let (agent, stored) = tokio::select! {
        started = source.first(start) => started?,
        _ = stops.next() => return Ok(()),
    };
    status.get_or_init(|| Status::Agent(Arc::clone(&agent)));
    let targets: Vec<&str> = settings.targets.iter().map(Target::as_str).collect();
    tracing::info!(
        version = env!("CARGO_PKG_VERSION"),
        targets = targets.join(","),
        "the agent has started"
    );

    tokio::select! {
        () = keep_in_step(&agent, source, stored) => {}
        _ = stops.next() => {}
    }
    tracing::info!(connections = agent.connections(), "draining");
    agent.leave();
    tokio::select! {
        () = args.common.drain(|| agent.hubs() == 0 && agent.connections() == 0) => {}
        _ = stops.next() => {}
    }
    Ok(())
}

/// Gives the agent new files, and stores the certificates that it gets from the hub.
async fn keep_in_step(agent: &Agent, mut source: Source, stored: Files) {
    // Unset while the files are bad: someone may be in the middle of replacing them.
    let (mut stored, mut failures) = (Some(stored), 0_u32);
    loop {
        let renewal = async {
            tokio::time::sleep(STORE_RETRY * failures.min(1)).await;
            match &stored {
                Some(stored) => agent.renewal(stored).await,
                None => std::future::pending().await,
            }
        };
        tokio::select! {
            biased;
            changed = source.next(|files| agent.configure(files.clone())) => {
                if let Err(error) = &changed {
                    tracing::warn!("going on as before: {error:#}");
                }
                (stored, failures) = (changed.ok().map(|((), files)| files), 0);
            }
            renewed = renewal => match source.write(&renewed).await {
                Ok(()) => {
                    tracing::info!("stored the new certificate");
                    stored.get_or_insert_default().extend(renewed);
                    failures = 0;
                }
                Err(error) => {
                    // The first failure is mostly another agent, which was quicker.
                    if failures == 1 {
                        tracing::warn!("cannot store the new certificate: {error:#}");
                    }
                    failures = failures.saturating_add(1);
                }
            },
        }
    }
}

impl Args {
    fn settings(&self) -> anyhow::Result<AgentSettings> {
        let host = self
            .hub
            .as_str()
            .rsplit_once(':')
            .map_or("", |(host, _)| host.trim_matches(['[', ']']));
        let name = self.server_name.as_deref().unwrap_or(host);
        let server_name = ServerName::try_from(name.to_owned())
            .with_context(|| format!("{name:?} is no server name"))?;
        let http_proxy = match self.http_proxy.as_deref().filter(|url| !url.is_empty()) {
            Some(url) => Some(url.parse().context("cannot use --http-proxy")?),
            None => HttpProxy::from_env(&self.hub).context("cannot use HTTPS_PROXY")?,
        };
        let targets =
            if self.target.is_empty() { vec![own_apiserver()?] } else { self.target.clone() };
        Ok(AgentSettings { hub: self.hub.clone(), server_name, http_proxy, targets })
    }
}

fn own_apiserver() -> anyhow::Result<Target> {
    let found =
        env::var("KUBERNETES_SERVICE_HOST").ok().zip(env::var("KUBERNETES_SERVICE_PORT").ok());
    let (host, port) = found.context("outside a pod, pass --target")?;
    let address =
        if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") };
    address.parse().context("cannot use KUBERNETES_SERVICE_HOST and KUBERNETES_SERVICE_PORT")
}
