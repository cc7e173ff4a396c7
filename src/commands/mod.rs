//! The commands, one module each.

mod agent;
mod demo;
mod hub;
mod input;
mod join;
mod manifests;
mod operator;
mod routes;
pub(crate) mod serve;
mod tunnel;

use std::process::ExitCode;

use clap::Parser;

/// The front door to every Kubernetes control plane hosted in a cluster.
#[derive(Parser)]
#[command(version)]
pub(crate) enum Command {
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

pub(crate) fn run(command: Command) -> anyhow::Result<ExitCode> {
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
