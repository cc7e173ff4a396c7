//! The operator's side of the reverse tunnel: for each Proxy with a hub, the certificates, the
//! clusters' ports, and which of the hub's pods holds whose tunnel.

mod agents;
pub(super) mod authority;
mod bundle;
mod pods;
mod signer;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::discovery::v1::Endpoint;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use seedgate_tunnel::Cluster;

use super::world::{World, concurrently, full_name};
use crate::api::proxy::Proxy;
use crate::api::{HubSpec, RemoteCluster, TunnelStatus};
use crate::kube::apply::{NAME_TAKEN, STALE, uid};
use crate::kube::conditions::{Fault, Verdict, set_condition};
use crate::manifests;
pub(crate) use agents::agent_secret;
use bundle::{Applicant, Bundle, Terms};
use pods::Pods;
use signer::Certificate;

const HUB_READY: &str = "HubReady";
const CERTIFICATES_READY: &str = "CertificatesReady";

/// A cluster's place on a hub.
pub(super) struct Tunnel {
    pub(super) status: TunnelStatus,
    /// The pods that its agents are connected to.
    pub(super) hubs: Vec<Endpoint>,
}

/// By the RemoteCluster's UID. A cluster of which nothing can be said just now is left out.
pub(super) type Tunnels = HashMap<String, Result<Tunnel, Fault>>;

/// Takes `proxies` and `clusters` oldest first. Also returns the writes that failed.
pub(super) async fn reconcile(
    world: &World,
    proxies: &[Arc<Proxy>],
    clusters: &[Arc<RemoteCluster>],
) -> (Tunnels, Vec<(String, Fault)>) {
    let (mut tunnels, mut faults) = (Tunnels::new(), Vec::new());
    let mut guests: HashMap<&str, Vec<&RemoteCluster>> = HashMap::new();
    for cluster in clusters.iter().filter(|cluster| cluster.spec.tunnel.is_some()) {
        match host(cluster, proxies) {
            Ok(proxy) => guests.entry(uid(proxy)).or_default().push(cluster),
            Err(fault) => _ = tunnels.insert(uid(&**cluster).into(), Err(fault)),
        }
    }
    for proxy in proxies {
        let outcome = match &proxy.spec.hub {
            Some(spec) => {
                let clusters = guests.remove(uid(&**proxy)).unwrap_or_default();
                let (refused, outcome) = (HashMap::new(), Ok(()));
                Hub { world, proxy, spec, clusters, refused, outcome }.reconcile(&mut tunnels).await
            }
            None => world.proxies.put_status(proxy, forget_conditions).await.map(drop),
        };
        faults.extend(outcome.err().map(|fault| (full_name(&**proxy), fault)));
    }
    (tunnels, faults)
}

/// How long each hub can go without a pass and still renew in good time.
pub(super) fn patience(proxies: &[Arc<Proxy>]) -> impl Iterator<Item = Duration> {
    proxies.iter().flat_map(|proxy| &proxy.spec.hub).map(|hub| hub.certificates.lifetime() / 16)
}

struct Hub<'a> {
    world: &'a World,
    proxy: &'a Proxy,
    spec: &'a HubSpec,
    clusters: Vec<&'a RemoteCluster>,
    /// Why a cluster has no place on the hub, should it get none.
    refused: HashMap<String, Fault>,
    /// The first of the writes for a cluster that failed.
    outcome: Result<(), Fault>,
}

impl Hub<'_> {
    async fn reconcile(mut self, tunnels: &mut Tunnels) -> Result<(), Fault> {
        let (world, proxy, now) = (self.world, self.proxy, Timestamp::now());
        let Some(signer) = authority::signer(world, proxy, self.spec, now).await else {
            return Ok(());
        };
        let signer = unless_stale(signer)?;
        let terms =
            Terms { signer: signer.as_ref(), lifetime: self.spec.certificates.lifetime(), now };
        let stored = unless_stale(self.store_bundle(terms).await)?;
        let pods = unless_stale(Pods::find(world, proxy).await)?;

        match (&stored, &pods) {
            (Ok((bundle, _)), Ok(pods)) => self.place(bundle, pods, tunnels).await,
            // What is published stays, but newcomers are told what they wait for.
            (Err(fault), _) | (_, Err(fault)) => {
                let newcomers =
                    self.clusters.iter().filter(|cluster| cluster.tunnel_status().is_none());
                tunnels.extend(newcomers.map(|&cluster| (uid(cluster).into(), Err(fault.clone()))));
                self.outcome = Err(fault.clone());
            }
        }
        let certificates = stored.and_then(|(_, certificates)| certificates);
        let readiness = pods.and_then(|pods| pods.verdict(self.spec.replicas));
        let recorded = world.proxies.put_status(proxy, |proxy| {
            let generation = proxy.metadata.generation;
            let conditions = &mut proxy.status.get_or_insert_default().conditions;
            set_condition(conditions, HUB_READY, readiness, generation);
            set_condition(conditions, CERTIFICATES_READY, certificates, generation);
        });
        self.outcome.and(recorded.await.map(drop))
    }

    /// Brings the hub's Secret up to date. The verdict is on its certificates.
    async fn store_bundle(&mut self, terms: Terms<'_>) -> Result<(Bundle, Verdict), Fault> {
        let applicants = self.applicants().await;
        let mut names = vec![self.spec.hostname.clone()];
        names.extend_from_slice(&self.spec.certificates.additional_sans);

        let (mut bundle, mut renewed) = (Bundle::default(), Ok(()));
        let name = manifests::hub::name(self.proxy);
        let stored = self.world.secrets.put(self.proxy, &name, |secret| {
            bundle = Bundle::read(secret);
            bundle.registry.hubs = self.spec.replicas;
            renewed = bundle.renew(&names, terms);
            for (id, fault) in bundle.admit(&applicants, terms) {
                self.refused.entry(id).or_insert(fault);
            }
            bundle.write(secret);
        });
        stored.await?;
        let verdict = renewed.and_then(|()| validity(&bundle, terms));
        Ok((bundle, verdict))
    }

    async fn applicants(&mut self) -> Vec<Applicant> {
        let keys = self.clusters.iter().map(|cluster| agents::key(self.world, cluster));
        let keys = concurrently(keys.collect()).await;
        let (mut applicants, proxy) = (Vec::new(), full_name(self.proxy));
        for (&cluster, key) in self.clusters.iter().zip(keys) {
            let id = uid(cluster).to_owned();
            if let Err(fault) = &key {
                self.refused.insert(id.clone(), fault.clone());
                if fault.reason == NAME_TAKEN {
                    continue;
                }
                self.outcome = Err(fault.clone());
            }
            let port =
                cluster.tunnel_status().filter(|last| last.proxy == proxy).map(|last| last.port);
            applicants.push(Applicant { id, name: full_name(cluster), key: key.ok(), port });
        }
        applicants
    }

    /// Tells each cluster where it stands, and gives it its certificate.
    async fn place(&mut self, bundle: &Bundle, pods: &Pods, tunnels: &mut Tunnels) {
        let entries = bundle.registry.clusters.iter().map(|entry| (&*entry.id, entry));
        let entries: HashMap<&str, &Cluster> = entries.collect();
        let (trust, mut writes) = (bundle.trust(), Vec::new());
        for &cluster in &self.clusters {
            let id = uid(cluster);
            if let Some(entry) = entries.get(id) {
                tunnels.insert(id.into(), Ok(self.tunnel(entry, pods)));
                writes.push(agents::hand_out(self.world, cluster, &entry.certificate, &trust));
            } else if let Some(fault) =
                self.refused.remove(id).filter(|fault| fault.reason != STALE)
            {
                tunnels.insert(id.into(), Err(fault));
            }
        }
        let written: Result<(), Fault> = concurrently(writes).await.into_iter().collect();
        self.outcome = self.outcome.clone().and(written);
    }

    fn tunnel(&self, entry: &Cluster, pods: &Pods) -> Tunnel {
        let (HubSpec { hostname, address, .. }, proxy) = (self.spec, &self.proxy.spec);
        let sni_port = proxy.serve.sni().unwrap_or_default();
        let certificate = Certificate::from_pem(&entry.certificate);
        let (hubs, agents) = pods.holding(&entry.id);
        let status = TunnelStatus {
            proxy: full_name(self.proxy),
            hub: address.clone().unwrap_or_else(|| format!("{hostname}:{sni_port}")),
            server_name: hostname.clone(),
            image: proxy.image.as_ref().unwrap_or(&self.world.settings.default_image).clone(),
            port: entry.port,
            agents,
            certificate_expires: certificate.map(|certificate| Time(certificate.expires())),
        };
        Tunnel { status, hubs }
    }
}

/// The Proxy whose hub serves `cluster`.
fn host<'a>(cluster: &RemoteCluster, proxies: &'a [Arc<Proxy>]) -> Result<&'a Proxy, Fault> {
    let hosts = || proxies.iter().map(|proxy| &**proxy).filter(|proxy| proxy.spec.hub.is_some());
    let called = |name: &str| hosts().find(|&proxy| full_name(proxy) == name);
    if let Some(named) = cluster.spec.tunnel.as_ref().and_then(|tunnel| tunnel.proxy_ref.as_ref()) {
        let name = format!("{}/{}", named.namespace, named.name);
        return called(&name)
            .ok_or_else(|| Fault::new("NoHub", format!("there is no Proxy {name} with spec.hub")));
    }
    // The agents trust one hub, so a cluster stays with it when an older Proxy gets one too.
    let present = cluster.tunnel_status().and_then(|last| called(&last.proxy));
    present.or_else(|| hosts().next()).ok_or_else(|| Fault::new("NoHub", "no Proxy has spec.hub"))
}

/// Splits off the fault that ends this hub's turn, since nothing can be built on an outdated view.
fn unless_stale<T>(result: Result<T, Fault>) -> Result<Result<T, Fault>, Fault> {
    match result {
        Err(fault) if fault.reason == STALE => Err(fault),
        other => Ok(other),
    }
}

fn validity(bundle: &Bundle, terms: Terms) -> Verdict {
    let ca = terms.signer.map_err(Fault::clone)?.ca().expires();
    let hub = bundle.certificate.as_ref().map_or(terms.now, Certificate::expires);
    Ok(("Issued", format!("the hub's certificate is valid until {hub}, and the CA until {ca}")))
}

fn forget_conditions(proxy: &mut Proxy) {
    if let Some(status) = &mut proxy.status {
        status
            .conditions
            .retain(|condition| ![HUB_READY, CERTIFICATES_READY].contains(&&*condition.type_));
    }
}
