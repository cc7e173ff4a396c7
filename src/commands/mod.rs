//! The commands, one module each.
//!
//! To add one, write a module with a `clap::Args` struct named `Args` and a function
//! `run(Args) -> anyhow::Result<ExitCode>`, and give it a line in the list below.

mod add_address;
mod agent;
mod completions;
mod demo;
mod envoy;
mod forward;
mod hub;
mod join;
mod man;
mod manifests;
mod operator;
mod probe;
mod routes;
mod serve;
mod status;

// These are no commands. They hold what several commands share.
mod admin_api;
mod data_plane;
mod output;
mod replicas;
mod tunnel;

use std::process::ExitCode;

/// Declares the enum of all commands, and the call of each module's `run`.
macro_rules! commands {
    ($($(#[$help:meta])* $variant:ident($module:ident),)*) => {
        /// The front door to every Kubernetes control plane hosted in a cluster.
        #[derive(clap::Parser)]
        #[command(version)]
        pub(crate) enum Command {
            $($(#[$help])* $variant(Box<$module::Args>),)*
        }

        impl Command {
            pub(crate) fn run(self) -> anyhow::Result<ExitCode> {
                match self {
                    $(Self::$variant(args) => $module::run(*args),)*
                }
            }
        }
    };
}

commands! {
    /// Run the proxy, with routes from Kubernetes or from a file
    Serve(serve),
    /// Carry a node's connections to the proxy's tunneling port
    Forward(forward),
    /// Stand in for an Envoy of Kubermatic's, with its arguments
    Envoy(envoy),
    /// Show the proxy at work on loopback, with no cluster
    Demo(demo),
    /// Show what would be served, and each problem, without changing anything
    Routes(routes),
    /// Try a kubeconfig's server through each replica, and say which step fails
    Probe(probe),
    /// Show all replicas' routes, problems and refusals, and where they differ
    Status(status),
    /// Print an installation, to apply with kubectl
    Manifests(manifests),
    /// Reconcile the seedgate.io resources
    Operator(operator),
    /// Take the reverse tunnels of clusters behind NAT
    Hub(hub),
    /// Open a reverse tunnel from this cluster to the hubs
    Agent(agent),
    /// Print the agents of a RemoteCluster, to apply in that cluster
    Join(join),
    /// Give this host the addresses that `forward` listens on
    AddAddress(add_address),
    /// Print completions for a shell
    Completions(completions),
    /// Write a man page for each command
    Man(man),
}
