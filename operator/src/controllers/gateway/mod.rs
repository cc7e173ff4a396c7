//! Gives each Gateway of seedgate's classes a [`Proxy`] of its own, unless a Proxy lists it.
//!
//! The Proxy controller then installs that like any other. So the Gateway's Service is never
//! deleted, and a Gateway that is created again under its name gets its address back. The pods
//! write the status. This controller writes only what they can't know.

mod limit;
mod own_proxy;
mod route_status;
mod status;
#[cfg(test)]
mod tests;
mod view;

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use kube::api::{ApiResource, DynamicObject, PostParams, Preconditions};
use kube::{Api, Client, ResourceExt};

use super::reverted;
use crate::api::Reason;
use crate::api::proxy::Proxy;
use crate::gateway_api::{self, Gateway, GatewayClass};
use crate::kube::apply::{ApplyError, Writer};
use crate::kube::cache::Cache;
use crate::kube::client::send;
use crate::kube::conditions::Cause;
use crate::kube::lean::Lean;
use crate::kube::object::Key;
use crate::kube::reconcile::{self, Queue, Requeue};
use crate::kube::status::Status;
use crate::kube::watch::Scope;
use limit::Limit;
use view::{Objects, View};

/// Changes arrive by watch. A pass after this long finds the Services that have been deleted.
const RESYNC: Duration = Duration::from_secs(60);

const QUEUE: reconcile::Config = reconcile::Config {
    controller: "gateway",
    debounce: Duration::from_millis(250),
    first_retry: Duration::from_secs(1),
    longest_retry: Duration::from_secs(30),
    concurrency: 1,
};

/// Reconciles all Gateways until it is dropped. Their pods run in the client's own namespace.
///
/// Each costs a load balancer, so no more than `max_gateways` get one.
pub async fn run(client: Client, max_gateways: usize) {
    let changed = Arc::default();
    let proxies = Cache::<Proxy>::all(&client, &changed);
    let classes = Objects::default();
    let gateways = Objects::default();
    let controller = Controller { client: &client, max_gateways, last_failure: Mutex::default() };
    let queue = Queue::new(QUEUE);
    let pass = |()| async {
        // On a partial view, a pass would delete the Proxies whose Gateways it can't see.
        let Some(view) = View::of(&classes, &gateways, &proxies) else { return Requeue::Never };
        controller.reconcile(&view).await
    };
    let follow_changes = async {
        loop {
            changed.notified().await;
            queue.push(());
        }
    };
    tokio::select! {
        never = classes.follow(&client, GatewayClass::is_ours, &changed) => match never {},
        never = gateways.follow(&client, |_| true, &changed) => match never {},
        never = queue.run(pass) => match never {},
        () = follow_changes => {}
    }
}

struct Controller<'a> {
    client: &'a Client,
    max_gateways: usize,
    /// The failure that was logged last, while it lasts.
    last_failure: Mutex<Option<Cause>>,
}

impl Controller<'_> {
    async fn reconcile(&self, view: &View) -> Requeue {
        let mut outcome = Ok(());
        for (key, class) in &view.classes {
            let status = gateway_api::status::of_class(class, view.class_template(class).map(drop));
            outcome = outcome.and(self.write_status(key, status).await);
        }
        let mut limit = Limit::new(self.client, view, self.max_gateways);
        let mut wanted = BTreeSet::new();
        for gateway in view.our_gateways() {
            let key = gateway.metadata.key();
            let sharing = view.proxy_listing(&key);
            let name = own_proxy::name(&key);
            let proxy = sharing.map_or_else(|| Key::new(self.namespace(), &name), Key::of);
            let provided = match sharing {
                Some(_) => gateway.parameters().map(drop),
                None => self.provide(view, gateway, &name, &mut limit).await,
            };
            let has_pods = view.proxy(&proxy).is_some();
            let status = status::of_gateway(gateway, &proxy, has_pods, &provided);
            outcome = outcome.and(self.write_status(&key, status).await);
            // The user has to mend the others, and reads of them in the status.
            if let Err(cause @ Cause { reason: Reason::RequestFailed, .. }) = provided {
                outcome = outcome.and(Err(cause));
            }
            wanted.extend(sharing.is_none().then_some(key));
        }
        for (gateway, proxy) in view.own_proxies(self.namespace()) {
            if !wanted.contains(&gateway) {
                outcome = outcome.and(self.remove(view, &gateway, proxy).await);
            }
        }
        self.finish(outcome)
    }

    /// Creates or updates the Gateway's own Proxy. With bad parameters, it stays as it is.
    async fn provide(
        &self,
        view: &View,
        gateway: &Gateway,
        name: &str,
        limit: &mut Limit<'_>,
    ) -> Result<(), Cause> {
        let desired = own_proxy::describe(gateway, view.templates(gateway)?, self.namespace())?;
        let cached = view.proxy(&Key::of(&desired));
        if cached.is_some_and(|cached| own_proxy::is_as_described(cached, &desired)) {
            return Ok(());
        }
        if cached.is_none() {
            limit.reserve(name).await?;
            self.check_definition(&desired).await?;
        }
        let writer = Writer::new(self.proxies(), "Proxy", name);
        match writer.apply(|stored| own_proxy::plan(&desired, stored)).await {
            Ok(applied) if applied.written_by.is_some() => {
                tracing::info!(gateway = %gateway.metadata.key(), "wrote the Proxy {name}");
                if let (Some(proxy), Some(edited)) = (cached, &applied.replaced)
                    && own_proxy::was_written_for(&desired, &**edited)
                {
                    let remedy = "Make the change in the Proxy that a parametersRef names.";
                    reverted::report(self.client, proxy, "The Proxy", &applied, remedy).await;
                }
                Ok(())
            }
            Ok(_) => Ok(()),
            Err(ApplyError::Refused(cause)) => Err(cause),
            Err(ApplyError::Failed(error)) => {
                Err(Cause::request_failed(&format!("keep the Proxy {name}"), &error.source))
            }
        }
    }

    /// Helm doesn't upgrade definitions. One of an older release would drop `serve.gateways` and
    /// `serve.annotatedServices`, and the new address would then publish every annotated Service.
    async fn check_definition(&self, desired: &Proxy) -> Result<(), Cause> {
        let dry_run = PostParams { dry_run: true, ..PostParams::default() };
        match send(self.proxies().create(&dry_run, &Lean(own_proxy::to_object(desired)))).await {
            Ok(Lean(stored)) if stored.data["spec"]["serve"]["gateways"].is_null() => {
                let message = "the Proxy's CustomResourceDefinition is older than the operator: \
                    apply the one that came with it";
                Err(Cause::new(Reason::RequestFailed, message))
            }
            // A conflict means that the Proxy exists, and the cache has yet to learn of it.
            Err(error) if !error.is_conflict() => {
                let task = format!("create the Proxy {}", desired.name_any());
                Err(Cause::request_failed(&task, &error))
            }
            _ => Ok(()),
        }
    }

    /// Deletes the Proxy of a Gateway that is gone, is another controller's, or shares a Proxy now.
    async fn remove(&self, view: &View, gateway: &Key, proxy: &Proxy) -> Result<(), Cause> {
        if view.proxy_listing(gateway).is_none() {
            // The watches of Gateways and of classes may lag, and this would cut connections.
            match self.read_with_class(gateway).await? {
                Some((_, Some(class))) if class.is_ours() => return Ok(()),
                Some((stored, None)) => {
                    self.write_status(gateway, gateway_api::status::without_class(&stored)).await?;
                }
                _ => {}
            }
            route_status::forget(self.client, gateway).await?;
        }
        let name = proxy.name_any();
        let same_object = Preconditions { uid: proxy.uid(), resource_version: None };
        let deleted = Writer::<Proxy>::namespaced(self.client, self.namespace(), &name)
            .delete(same_object)
            .await;
        deleted
            .map_err(|it| Cause::request_failed(&format!("remove the Proxy {name}"), &it.source))?;
        tracing::info!(%gateway, "removed the Proxy {name}. Its Service stays, and keeps the address");
        Ok(())
    }

    /// The Gateway and its class as they are stored now.
    async fn read_with_class(
        &self,
        key: &Key,
    ) -> Result<Option<(Gateway, Option<GatewayClass>)>, Cause> {
        let Some(gateway) = view::read::<Gateway>(self.client, Scope::of(key)).await?.pop() else {
            return Ok(None);
        };
        let class = view::read(self.client, Scope::of(&gateway.class())).await?.pop();
        Ok(Some((gateway, class)))
    }

    async fn write_status(&self, key: &Key, status: Option<Status>) -> Result<(), Cause> {
        let Some(status) = status else { return Ok(()) };
        let written = status.write(self.client, key).await;
        written
            .map_err(|error| Cause::request_failed(&format!("write the status of {key}"), &error))
    }

    fn finish(&self, outcome: Result<(), Cause>) -> Requeue {
        let mut last_failure = self.last_failure.lock().unwrap();
        let failure = outcome.err();
        if let Some(cause) = failure.as_ref().filter(|&cause| Some(cause) != last_failure.as_ref())
        {
            tracing::warn!("cannot reconcile the Gateways: {cause}");
        }
        *last_failure = failure;
        if last_failure.is_some() { Requeue::WithBackoff } else { Requeue::After(RESYNC) }
    }

    fn proxies(&self) -> Api<Lean<DynamicObject>> {
        Api::default_namespaced_with(self.client.clone(), &ApiResource::erase::<Proxy>(&()))
    }

    fn namespace(&self) -> &str {
        self.client.default_namespace()
    }
}
