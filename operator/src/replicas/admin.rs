//! One request to a replica's admin port, through the API server and the kubelet.

use std::error::Error;
use std::time::Duration;

use http::{Method, Request, StatusCode};
use http_body_util::{BodyExt, Limited};
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use serde::de::DeserializeOwned;
use tokio::io::DuplexStream;

use super::{Cluster, Replica};
use crate::kube::client::{RequestError, abridge, root_cause};

/// Any pod can carry the labels, so a reply is not trusted. 100,000 routes take about this much.
const MAX_REPLY: usize = 128 << 20;

/// A replica gave no usable reply.
#[derive(Debug, thiserror::Error)]
pub enum AdminError {
    /// The API server or the kubelet refused.
    #[error("cannot forward its admin port: {0}")]
    Forward(String),
    /// The forward was set up, but the request failed.
    #[error("its admin port {port} gave no reply: {cause}")]
    Request {
        /// The port that was tried.
        port: u16,
        /// What went wrong.
        cause: String,
    },
    /// The deadline has passed.
    #[error("no reply came through the port-forward within {0:?}")]
    Late(Duration),
    /// The replica doesn't know the path.
    #[error("its version is too old for this")]
    NotFound,
    /// The replica has as many test connections open as it allows.
    #[error("it is busy with other probes")]
    Busy,
    /// The reply is an error, or not the expected document.
    #[error("its reply is unusable: {0}")]
    Reply(String),
}

impl Cluster {
    /// Sends one request, and reads the reply as JSON. The `deadline` runs once it has its turn.
    pub async fn call<T: DeserializeOwned>(
        &self,
        replica: &Replica,
        method: Method,
        path: &str,
        deadline: Duration,
    ) -> Result<T, AdminError> {
        let _permit = self.forwards.acquire().await;
        let exchange = tokio::time::timeout(deadline, self.exchange(replica, method, path));
        match exchange.await.map_err(|_| AdminError::Late(deadline))?? {
            (StatusCode::OK, body) => serde_json::from_slice(&body)
                .map_err(|error| AdminError::Reply(abridge(&error.to_string()))),
            (StatusCode::NOT_FOUND, _) => Err(AdminError::NotFound),
            (StatusCode::TOO_MANY_REQUESTS, _) => Err(AdminError::Busy),
            (_, body) => Err(AdminError::Reply(abridge(String::from_utf8_lossy(&body).trim()))),
        }
    }

    async fn exchange(
        &self,
        replica: &Replica,
        method: Method,
        path: &str,
    ) -> Result<(StatusCode, Vec<u8>), AdminError> {
        let port = replica.admin_port;
        let pods = Api::<Pod>::namespaced(self.client.clone(), &replica.namespace);
        let forwarded = pods.portforward(&replica.name, &[port]).await;
        let mut forwarder = forwarded.map_err(|error| {
            AdminError::Forward(abridge(&RequestError::from(error).to_string()))
        })?;
        let stream = forwarder.take_stream(port).expect("this port was asked for");
        let kubelet_error = forwarder.take_error(port).expect("this port was asked for");
        let reply = request(stream, method, path).await;
        forwarder.abort();
        match reply {
            Ok(reply) => Ok(reply),
            // The kubelet's message says more than the closed stream does.
            Err(error) => {
                let cause = kubelet_error.await.unwrap_or_else(|| root_cause(&*error));
                Err(AdminError::Request { port, cause: abridge(&cause) })
            }
        }
    }
}

async fn request(
    stream: DuplexStream,
    method: Method,
    path: &str,
) -> Result<(StatusCode, Vec<u8>), Box<dyn Error + Send + Sync>> {
    let (mut sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
    tokio::spawn(connection);
    let request = Request::builder().method(method).uri(path).header("host", "localhost");
    let response = sender.send_request(request.body(String::new())?).await?;
    let status = response.status();
    let body = Limited::new(response.into_body(), MAX_REPLY).collect().await?;
    Ok((status, body.to_bytes().into()))
}
