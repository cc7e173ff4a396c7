//! The `seedgate` command.

mod agent;
#[cfg(target_env = "gnu")]
mod allocator;
mod cgroup;
mod command_line;
mod demo;
mod descriptors;
mod flags;
mod hub;
mod input;
mod join;
mod logging;
mod manifests;
mod memory;
mod operator;
mod routes;
mod serve;
mod signals;
mod tunnel;
mod web;

use std::process::ExitCode;

use clap::Parser;

/// The front door to every Kubernetes control plane hosted in a cluster.
#[derive(Parser)]
#[command(version)]
enum Command {
    /// Run the proxy, with routes from Kubernetes or from a file
    Serve(Box<serve::Args>),
    /// Show the proxy at work on loopback, with no cluster
    Demo(demo::Args),
    /// Show what would be served, and each problem, without changing anything
    Routes(Box<routes::Args>),
    /// Print an installation, to apply with kubectl
    Manifests(manifests::Args),
    /// Reconcile the seedgate.io resources
    Operator(operator::Args),
    /// Take the reverse tunnels of clusters behind NAT
    Hub(hub::Args),
    /// Open a reverse tunnel from this cluster to the hubs
    Agent(agent::Args),
    /// Print the agents of a RemoteCluster, to apply in that cluster
    Join(join::Args),
}

/// For a command that could not do its job. 1 is left for the preflight's "problems found".
const FAILED: u8 = 2;

fn main() -> ExitCode {
    #[cfg(target_env = "gnu")]
    allocator::tune();
    let result = run(command_line::parse());
    logging::flush();
    result.unwrap_or_else(|error| {
        eprintln!("seedgate: {error:#}");
        ExitCode::from(FAILED)
    })
}

fn run(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Serve(args) => serve::run(*args),
        Command::Demo(args) => demo::run(args),
        Command::Routes(args) => routes::run(*args),
        Command::Manifests(args) => manifests::run(args),
        Command::Operator(args) => operator::run(args),
        Command::Hub(args) => hub::run(args),
        Command::Agent(args) => agent::run(args),
        Command::Join(args) => join::run(args),
    }
}
