//! Reads and replaces the LoadBalancer Service without losing any of its fields.

use kube::Client;
use kube::api::{GetParams, PostParams};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::kube::client::{RequestError, send};
use crate::routes::objects::{Port, Service};
use crate::routes::settings::LoadBalancer;

/// A Service with every field that the server sent, known to this build or not.
#[derive(Deserialize, Serialize)]
pub(super) struct StoredService {
    pub(super) metadata: Metadata,
    pub(super) spec: Spec,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Metadata {
    pub(super) uid: String,
    pub(super) resource_version: String,
    /// These are larger than all the rest. The server keeps its own when an update has none.
    #[serde(default, skip_serializing, rename = "managedFields")]
    _managed_fields: IgnoredAny,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

#[derive(Deserialize, Serialize)]
pub(super) struct Spec {
    #[serde(default)]
    pub(super) ports: Vec<Port>,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

impl StoredService {
    pub(super) async fn get(client: &Client, service: &LoadBalancer) -> Result<Self, RequestError> {
        let request =
            service.scope().request::<Service>().get(&service.name, &GetParams::default());
        send(client.request(request.map_err(kube::Error::BuildRequest)?)).await
    }

    /// Writes it back. The server refuses that if the Service has changed since it was read.
    pub(super) async fn replace(
        &self,
        client: &Client,
        service: &LoadBalancer,
    ) -> Result<(), RequestError> {
        let body = serde_json::to_vec(self).map_err(kube::Error::SerdeError)?;
        let params = PostParams { field_manager: Some("seedgate".into()), ..PostParams::default() };
        let request = service.scope().request::<Service>().replace(&service.name, &params, body);
        send(client.request::<IgnoredAny>(request.map_err(kube::Error::BuildRequest)?)).await?;
        Ok(())
    }
}
