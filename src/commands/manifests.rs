//! `seedgate manifests`: prints an installation, for those who run no operator.

use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, ensure};
use seedgate_core::config::file;
use seedgate_operator::api::proxy::{Proxy, ProxySpec, Workload};
use seedgate_operator::manifests::{self, Forwarders, Installation};
use seedgate_operator::routes::text::is_name;
use serde_json::{Value, json};

use super::forward::TunnelArgs;
use super::output;
use crate::files::input;

/// The tag that the install guide gives a build of the Dockerfile.
pub(super) const IMAGE: &str = concat!("seedgate:", env!("CARGO_PKG_VERSION"));

/// The default name of both the installation and its namespace.
const NAME: &str = "seedgate";

/// The API server stores no resource that is this large.
const MAX_FILE_SIZE: usize = 4 << 20;

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub(crate) struct Args {
    #[command(subcommand)]
    other: Option<Other>,
    /// A Proxy resource with all settings, or - for stdin. The other flags override it
    #[arg(short, long, visible_alias = "filename", value_name = "FILE")]
    file: Option<PathBuf>,
    /// The namespace to install in [default: seedgate]
    #[arg(short, long)]
    namespace: Option<String>,
    /// The kind of workload [default: deployment]
    #[arg(long, ignore_case = true)]
    workload: Option<WorkloadFlag>,
    /// The image of the pods [default: seedgate, at this version]
    #[arg(long)]
    image: Option<String>,
    /// Print the Namespace too. The default namespace is always printed
    #[arg(long)]
    create_namespace: bool,
    /// Print only the operator's CustomResourceDefinitions
    #[arg(long, exclusive = true)]
    crds: bool,
    /// Print only the RBAC rules that the operator needs
    #[arg(long, exclusive = true)]
    operator_rules: bool,
}

#[derive(clap::Subcommand)]
enum Other {
    /// Print a DaemonSet that runs `seedgate forward`, to apply in a tenant's cluster
    Forward(ForwardArgs),
}

#[derive(clap::Args)]
struct ForwardArgs {
    #[command(flatten)]
    tunnels: TunnelArgs,
    /// The namespace to install in, which must allow the host's network
    #[arg(short, long, default_value = "kube-system")]
    namespace: String,
    /// The image of the pods
    #[arg(long, default_value = IMAGE)]
    image: String,
    /// The port of each node for probes and scrapes
    #[arg(long, value_name = "PORT", default_value = "8002")]
    metrics_port: NonZero<u16>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum WorkloadFlag {
    Deployment,
    Daemonset,
}

pub(super) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let documents = if let Some(Other::Forward(forward)) = args.other {
        vec![forwarders(forward)?]
    } else if args.crds {
        manifests::definitions().iter().map(|definition| json!(definition)).collect()
    } else if args.operator_rules {
        vec![json!({ "rules": manifests::operator_rules() })]
    } else {
        installation(args)?
    };
    print(documents)
}

/// Prints `documents` as YAML.
pub(super) fn print(documents: Vec<Value>) -> anyhow::Result<ExitCode> {
    output::print(&yaml(documents)?)?;
    Ok(ExitCode::SUCCESS)
}

fn installation(args: Args) -> anyhow::Result<Vec<Value>> {
    let mut proxy = match &args.file {
        Some(path) => read(path).with_context(|| format!("cannot use {}", path.display()))?,
        None => Proxy::new(NAME, ProxySpec::default()),
    };
    let namespace = args.namespace.or(proxy.metadata.namespace).unwrap_or_else(|| NAME.into());
    proxy.metadata.namespace = Some(namespace.clone());
    proxy.spec.image = args.image.or(proxy.spec.image);
    proxy.spec.workload = match args.workload {
        Some(WorkloadFlag::Deployment) => Workload::Deployment,
        Some(WorkloadFlag::Daemonset) => Workload::DaemonSet,
        None => proxy.spec.workload,
    };
    let Installation { owned, service } = Installation::new(&proxy, IMAGE)?;
    ensure!(!owned.is_empty(), "spec.template is set, so this Proxy has no objects");

    let mut documents = Vec::new();
    // Another namespace may hold pods that the restricted standard would lock out.
    if args.create_namespace || namespace == NAME {
        let standard = if proxy.spec.is_on_host_network() { "privileged" } else { "restricted" };
        documents.push(labelled_namespace(&namespace, standard));
    }
    documents.extend(owned.iter().chain(&service).map(|object| json!(object)));
    Ok(documents)
}

fn forwarders(args: ForwardArgs) -> anyhow::Result<Value> {
    let ForwardArgs { tunnels, namespace, image, metrics_port } = args;
    tunnels.check_distinct(&[Some(metrics_port.get())])?;
    ensure!(is_name(&namespace), "{namespace:?} is no name of a namespace");
    let listeners = tunnels.listen.into_iter().map(|it| (it.address, it.target)).collect();
    let forwarders = Forwarders::new(tunnels.proxy, listeners, metrics_port.get());
    Ok(json!(forwarders.daemon_set(&namespace, &image)))
}

/// A namespace that enforces this Pod Security Standard.
fn labelled_namespace(name: &str, standard: &str) -> Value {
    let labels = json!({ "pod-security.kubernetes.io/enforce": standard });
    let metadata = json!({ "name": name, "labels": labels });
    json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": metadata })
}

fn read(path: &Path) -> anyhow::Result<Proxy> {
    let bytes = input::read(path, MAX_FILE_SIZE)?;
    let text = file::decode(&bytes)?;
    ensure!(!text.trim().is_empty(), "it is empty");
    Ok(Proxy::parse(&text)?)
}

/// Writes documents as kubectl does, with their keys in order.
fn yaml(documents: Vec<Value>) -> anyhow::Result<String> {
    let mut texts = Vec::new();
    for mut document in documents {
        document.sort_all_objects();
        let options = serde_saphyr::ser_options! { prefer_block_scalars: false };
        texts.push(serde_saphyr::to_string_with_options(&document, options)?);
    }
    Ok(texts.join("---\n"))
}
