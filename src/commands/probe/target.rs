//! What a kubeconfig makes its client dial, and what the client then asks for.

use anyhow::{Context, ensure};
use http::Uri;
use rustls::pki_types::ServerName;

use crate::http::admin::pasted::{self, Host, Server};

pub(super) struct Target {
    /// The server, or else the proxy before it.
    pub(super) host: Host,
    pub(super) port: u16,
    /// The server, where a proxy is asked for it.
    pub(super) tunnel: Option<Uri>,
    /// `None` leaves TLS out.
    pub(super) server_name: Option<ServerName<'static>>,
}

impl Target {
    pub(super) fn new(
        url: &str,
        server_name: Option<&str>,
        proxy_url: Option<&str>,
    ) -> anyhow::Result<Self> {
        let (scheme, host, port) = split(url).context(
            "the URL must be a kubeconfig's server, such as https://abc.seed.example.com:6443",
        )?;
        let known = ["", "https", "http", "tcp"];
        ensure!(
            known.contains(&&*scheme),
            "the URL must start with https://, or with tcp:// for a server without TLS"
        );

        let own_name = host.to_string();
        let name = server_name.unwrap_or(own_name.trim_matches(['[', ']'])).trim();
        let name = ServerName::try_from(name.to_owned())
            .with_context(|| format!("{name:?} is no server name"))?;
        let server_name = matches!(&*scheme, "" | "https").then_some(name);

        let Some(proxy_url) = proxy_url else {
            return Ok(Self { host, port, tunnel: None, server_name });
        };
        let tunnel = Some(format!("https://{host}:{port}").parse()?);
        let proxy = split(proxy_url).filter(|(scheme, ..)| matches!(&**scheme, "" | "http"));
        let (_, host, port) =
            proxy.context("--proxy-url must be like http://seed.example.com:8088")?;
        Ok(Self { host, port, tunnel, server_name })
    }

    /// The name by which the proxy finds the route, as its log shows it.
    pub(super) fn asked(&self) -> String {
        match (self.tunnel.as_ref().and_then(Uri::authority), &self.server_name) {
            (Some(target), _) => target.to_string(),
            (None, Some(ServerName::DnsName(name))) => name.as_ref().to_lowercase(),
            (None, _) => self.host.to_string(),
        }
    }

    /// What a replica is asked about, if the connection arrives at its port `listener`.
    pub(super) fn server(&self, listener: u16) -> String {
        if self.tunnel.is_some() { self.asked() } else { format!("{}:{listener}", self.asked()) }
    }
}

/// The scheme in lower case, the host and the port. No message quotes `text`, which may hold a password.
fn split(text: &str) -> Option<(String, Host, u16)> {
    let text = pasted::value(text);
    let scheme = text.split_once("://").map_or("", |(scheme, _)| scheme);
    let Server { host, port, .. } = Server::parse(text)?;
    Some((scheme.to_lowercase(), host, port.unwrap_or(443)))
}
