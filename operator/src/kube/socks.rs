//! A client that reaches the API server through a SOCKS proxy. kube's own sends no password.

use http::Uri;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::SocksV5;
use hyper_util::client::proxy::matcher::Matcher;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::{Body, ConfigExt};
use kube::{Client, Config};
use tower::{BoxError, ServiceBuilder};

pub(super) fn client(config: &Config, proxy: &Uri) -> kube::Result<Client> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_connect_timeout(config.connect_timeout);
    let mut socks = SocksV5::new(proxy.clone(), tcp);
    let parsed = Matcher::builder().all(proxy.to_string()).build().intercept(&config.cluster_url);
    if let Some((user, password)) = parsed.as_ref().and_then(|proxy| proxy.raw_auth()) {
        socks = socks.with_auth(user.into(), password.into());
    }

    let http = hyper_util::client::legacy::Client::builder(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .build::<_, Body>(config.rustls_https_connector_with_connector(socks)?);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(http);
    Ok(Client::new(service, &config.default_namespace))
}
