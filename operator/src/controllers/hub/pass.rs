//! One pass over one hub: its Secret, its clusters' Secrets and its conditions.

use std::collections::HashMap;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::api::discovery::v1::Endpoint;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use seedgate_tunnel::Cluster;

use super::agents;
use super::ca::{self, CaSecrets};
use super::certificate::Certificate;
use super::pods::Pods;
use super::renewal::Signing;
use super::secret::{HubSecret, Registration, by_id};
use crate::api::ConditionType::{CertificatesReady, HubReady};
use crate::api::proxy::Proxy;
use crate::api::{HubSpec, Reason, RemoteCluster, TunnelStatus};
use crate::controllers::context::{Context, concurrently};
use crate::kube::conditions::{self, Cause, ConditionStatus};
use crate::kube::object::Key;
use crate::kube::owned::uid;
use crate::manifests;

/// The tunnel of a cluster that a hub has registered.
pub(crate) struct Tunnel {
    pub(crate) status: TunnelStatus,
    /// The hub's pods to which the cluster's agents are connected.
    pub(crate) endpoints: Vec<Endpoint>,
}

/// By the RemoteCluster's UID. A cluster of which this pass has learned nothing is left out.
pub(crate) type Tunnels = HashMap<String, Result<Tunnel, Cause>>;

pub(super) struct Pass<'a> {
    context: &'a Context,
    proxy: &'a Proxy,
    spec: &'a HubSpec,
    clusters: Vec<&'a RemoteCluster>,
    /// By a cluster's UID, what to tell it if it ends up without a registration.
    refusals: HashMap<String, Cause>,
    /// A write that has failed without ending the pass.
    failure: Option<Cause>,
}

impl<'a> Pass<'a> {
    pub(super) fn new(
        context: &'a Context,
        proxy: &'a Proxy,
        spec: &'a HubSpec,
        clusters: Vec<&'a RemoteCluster>,
    ) -> Self {
        Self { context, proxy, spec, clusters, refusals: HashMap::new(), failure: None }
    }

    /// Adds the hub's clusters to `tunnels`.
    pub(super) async fn run(
        mut self,
        ca_secrets: &CaSecrets,
        tunnels: &mut Tunnels,
    ) -> Result<(), Cause> {
        let now = Timestamp::now();
        let Some(signer) = ca::signer(self.context, ca_secrets, self.proxy, self.spec, now).await
        else {
            return Ok(());
        };
        stop_if_stale(&signer)?;
        let lifetime = self.spec.certificates.lifetime();
        let applied = self.apply_secret(Signing { signer: signer.as_ref(), lifetime, now }).await;
        stop_if_stale(&applied)?;
        let pods = Pods::find(self.context, self.proxy).await;
        stop_if_stale(&pods)?;

        match (&applied, &pods) {
            (Ok((secret, _)), Ok(pods)) => self.add_tunnels(secret, pods, tunnels).await,
            (Err(cause), _) | (_, Err(cause)) => {
                self.tell_new_clusters(cause, tunnels);
                self.failure = Some(cause.clone());
            }
        }

        let certificates = match applied {
            Ok((_, certificates)) => certificates,
            Err(cause) => ConditionStatus::False(cause),
        };
        let readiness = match pods {
            Ok(pods) => pods.readiness(self.spec.replicas),
            Err(cause) => ConditionStatus::False(cause),
        };
        let set_conditions = |proxy: &mut Proxy| {
            let generation = proxy.metadata.generation;
            let list = &mut proxy.status.get_or_insert_default().conditions;
            conditions::set(list, HubReady, readiness, generation);
            conditions::set(list, CertificatesReady, certificates, generation);
        };
        let recorded = self.context.proxies.update_status(self.proxy, set_conditions).await;
        match self.failure {
            Some(cause) => Err(cause),
            None => recorded.map(drop),
        }
    }

    /// Brings the hub's Secret up to date. Returns its content and the state of its certificates.
    async fn apply_secret(
        &mut self,
        signing: Signing<'_>,
    ) -> Result<(HubSecret, ConditionStatus), Cause> {
        let registrations = self.registrations().await;
        let mut hub_names = vec![self.spec.hostname.clone()];
        hub_names.extend_from_slice(&self.spec.certificates.additional_sans);

        let mut content = HubSecret::default();
        let mut renewed = Ok(());
        let edit = |secret: &mut Secret| {
            content = HubSecret::read(secret);
            content.registry.hubs = self.spec.replicas;
            renewed = content.renew(&hub_names, signing);
            for (id, cause) in content.register(&registrations, signing) {
                self.refusals.entry(id).or_insert(cause);
            }
            content.write(secret);
        };
        self.context.secrets.apply(self.proxy, &manifests::hub::name(self.proxy), edit).await?;

        let certificates = match renewed {
            Ok(()) => content.validity(signing),
            Err(cause) => ConditionStatus::False(cause),
        };
        Ok((content, certificates))
    }

    /// Gives each cluster's agents a key, and gathers what the hub's Secret needs of each cluster.
    async fn registrations(&mut self) -> Vec<Registration> {
        let mut keys = Vec::new();
        for cluster in &self.clusters {
            keys.push(agents::ensure_key(self.context, cluster));
        }
        let keys = concurrently(keys).await;

        let this_proxy = Key::of(self.proxy).to_string();
        let mut registrations = Vec::new();
        for (&cluster, key) in self.clusters.iter().zip(keys) {
            let id = uid(cluster).to_owned();
            if let Err(cause) = &key {
                self.refusals.insert(id.clone(), cause.clone());
                if cause.reason == Reason::NameTaken {
                    continue;
                }
                self.failure = Some(cause.clone());
            }
            let last_tunnel = cluster.tunnel_status().filter(|last| last.proxy == this_proxy);
            registrations.push(Registration {
                id,
                name: Key::of(cluster).to_string(),
                key: key.ok(),
                port: last_tunnel.map(|last| last.port),
            });
        }
        registrations
    }

    /// Adds each cluster's tunnel or refusal, and stores the certificates for the agents.
    async fn add_tunnels(&mut self, secret: &HubSecret, pods: &Pods, tunnels: &mut Tunnels) {
        let entries = by_id(&secret.registry.clusters);
        let trusted_cas = secret.trusted_cas_pem();
        let mut writes = Vec::new();
        for &cluster in &self.clusters {
            let id = uid(cluster);
            if let Some(entry) = entries.get(id) {
                tunnels.insert(id.into(), Ok(self.tunnel(entry, pods)));
                let certificate = &entry.certificate;
                writes.push(agents::store_certificate(
                    self.context,
                    cluster,
                    certificate,
                    &trusted_cas,
                ));
            } else if let Some(cause) = self.refusals.get(id)
                && cause.reason != Reason::Stale
            {
                tunnels.insert(id.into(), Err(cause.clone()));
            }
        }
        let outcomes = concurrently(writes).await;
        if self.failure.is_none() {
            self.failure = outcomes.into_iter().find_map(Result::err);
        }
    }

    /// Tells the clusters without a tunnel what they wait for. The others stay as they are.
    fn tell_new_clusters(&self, cause: &Cause, tunnels: &mut Tunnels) {
        for &cluster in &self.clusters {
            if cluster.tunnel_status().is_none() {
                tunnels.insert(uid(cluster).into(), Err(cause.clone()));
            }
        }
    }

    fn tunnel(&self, entry: &Cluster, pods: &Pods) -> Tunnel {
        let HubSpec { hostname, address, .. } = self.spec;
        let sni_port = self.proxy.spec.serve.sni().unwrap_or_default();
        let default_image = &self.context.settings.default_image;
        let certificate = Certificate::from_pem(&entry.certificate);
        let status = TunnelStatus {
            proxy: Key::of(self.proxy).to_string(),
            hub: address.clone().unwrap_or_else(|| format!("{hostname}:{sni_port}")),
            server_name: hostname.clone(),
            image: self.proxy.spec.image.as_ref().unwrap_or(default_image).clone(),
            port: entry.port,
            agents: pods.most_agents(&entry.id),
            certificate_expires: certificate.map(|certificate| Time(certificate.expires())),
            agent_name: None,
            agent_version: None,
            services: Vec::new(),
        };
        Tunnel { status, endpoints: pods.endpoints(&entry.id) }
    }
}

/// Ends the hub's pass if a cache was behind, since nothing can be built on an outdated view.
fn stop_if_stale<T>(result: &Result<T, Cause>) -> Result<(), Cause> {
    match result {
        Err(cause) if cause.reason == Reason::Stale => Err(cause.clone()),
        _ => Ok(()),
    }
}
