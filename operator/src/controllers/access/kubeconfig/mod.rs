//! A tenant's kubeconfig. It could run programs in the operator's pod or send its token to the
//! tenant's server, so it is checked before kube sees it.

#[cfg(test)]
mod tests;

use std::net::SocketAddr;
use std::time::Duration;

use http::uri::{Authority, Scheme};
use http::{HeaderValue, Response, Uri, header};
use http_body_util::Limited;
use k8s_openapi::api::core::v1::Secret;
use kube::client::{ClientBuilder, DynBody};
use kube::config::{AuthInfo, Cluster, Kubeconfig};
use kube::{Client, Config};
use seedgate_core::config::file::decode;
use tower::BoxError;
use tower::util::AndThenLayer;

use crate::api::{KubeconfigRef, Reason};
use crate::kube::client::{add_default_roots, old_certificate, root_cause};
use crate::kube::conditions::Cause;
use crate::kube::secret;

/// More than any one object, which is all that is ever asked of a remote cluster. A watch that
/// reaches it starts over.
const MAX_RESPONSE: usize = 2 << 20;

/// Each response waits this long. A server that answers at once, as with the empty pages of an
/// endless list, can then keep the operator only a little busy.
const RESPONSE_DELAY: Duration = Duration::from_millis(50);

/// The key under which Cluster API writes.
const CLUSTER_API_KEY: &str = "value";

const EMBED_ADVICE: &str = "embed the file, as `kubectl config view --minify --flatten` does";
const STATIC_ADVICE: &str = "use a token or a client certificate";

/// A kubeconfig that is safe to use.
pub(super) struct Credentials {
    config: Config,
    server: Authority,
}

/// What a kubeconfig says of its server, apart from the address. None of it is secret.
pub(crate) struct ServerIdentity {
    /// The certificates of its CA, in DER.
    pub(crate) authorities: Vec<Vec<u8>>,
    /// A name that its certificate has.
    pub(crate) name: String,
    /// What its URLs start with. It is empty for most servers.
    pub(crate) path: String,
}

impl ServerIdentity {
    /// Reads it from `found`, which is the Secret that `reference` names.
    pub(crate) fn read(found: &Secret, reference: &KubeconfigRef) -> Result<Self, Cause> {
        let credentials = Credentials::parse(in_secret(found, reference)?)?;
        Ok(Self {
            name: credentials.server_name().into(),
            path: credentials.config.cluster_url.path().trim_end_matches('/').into(),
            authorities: credentials.config.root_cert.unwrap_or_default(),
        })
    }
}

impl Credentials {
    /// A failure quotes nothing but names, since whoever reads the status may not read the Secret.
    pub(super) fn parse(bytes: &[u8]) -> Result<Self, Cause> {
        let mut kubeconfig = read(bytes)?;
        check(&kubeconfig)?;
        if kubeconfig.current_context.as_deref().is_none_or(str::is_empty)
            && let [only] = &*kubeconfig.contexts
        {
            kubeconfig.current_context = Some(only.name.clone());
        }
        let mut config =
            Config::try_from(kubeconfig).map_err(|error| invalid(error.to_string()))?;
        // kube falls back on the operator's HTTPS_PROXY, but the proxy will dial directly.
        config.proxy_url = None;
        config.default_retry = false;

        let is_https = config.cluster_url.scheme() == Some(&Scheme::HTTPS);
        let server = match config.cluster_url.authority() {
            Some(server) if is_https && is_host_and_port(server) => server.clone(),
            _ => return Err(invalid("the server must be https://host or https://host:port")),
        };
        let credentials = Self { config, server };
        // Keys and certificates are first parsed here. Nothing is dialled.
        credentials.client(SocketAddr::from(([0; 4], 0)))?;
        Ok(credentials)
    }

    pub(super) fn host(&self) -> &str {
        self.server.host().trim_matches(['[', ']'])
    }

    pub(super) fn port(&self) -> u16 {
        self.server.port_u16().unwrap_or(443)
    }

    /// A client that dials only `address`, so that no second look-up can lead past the filter.
    pub(super) fn client(&self, address: SocketAddr) -> Result<Client, Cause> {
        let mut config = self.config.clone();
        let url = format!("https://{address}{}", config.cluster_url.path());
        config.cluster_url = url.parse::<Uri>().map_err(|error| invalid(error.to_string()))?;
        config.tls_server_name = Some(self.server_name().into());
        add_default_roots(&mut config);
        if let Ok(host) = HeaderValue::from_str(self.server.as_str()) {
            config.headers.push((header::HOST, host));
        }

        let limit = AndThenLayer::new(|response: Response<Box<DynBody>>| async {
            tokio::time::sleep(RESPONSE_DELAY).await;
            Ok::<_, BoxError>(response.map(|body| Limited::new(body, MAX_RESPONSE)))
        });
        let builder = ClientBuilder::try_from(config).map_err(|error| {
            let cause = old_certificate(&error).map_or_else(|| root_cause(&error), Into::into);
            invalid(format!("its credentials are unusable: {cause}"))
        })?;
        Ok(builder.with_layer(&limit).build())
    }

    fn server_name(&self) -> &str {
        let given = self.config.tls_server_name.as_deref().filter(|name| !name.is_empty());
        given.unwrap_or_else(|| self.host())
    }
}

/// The kubeconfig in `found`, which is the Secret that `reference` names.
pub(super) fn in_secret<'a>(
    found: &'a Secret,
    reference: &KubeconfigRef,
) -> Result<&'a [u8], Cause> {
    let KubeconfigRef { name, key } = reference;
    // The API server fills in the default, so it can't be told from a key that the user has chosen.
    let wanted: &[&str] =
        if key == KubeconfigRef::DEFAULT_KEY { &[key, CLUSTER_API_KEY] } else { &[key] };
    if let Some(bytes) = wanted.iter().find_map(|key| secret::bytes(found, key)) {
        return Ok(bytes);
    }
    let wanted: Vec<_> = wanted.iter().map(|key| format!("{key:?}")).collect();
    let wanted = wanted.join(" or ");
    let present: Vec<_> = found.data.iter().flat_map(|data| data.keys()).collect();
    Err(invalid(format!("the Secret {name} has no key {wanted}: its keys are {present:?}")))
}

fn read(bytes: &[u8]) -> Result<Kubeconfig, Cause> {
    let text = decode(bytes).map_err(|error| invalid(error.to_string()))?;
    if text.trim().is_empty() {
        return Err(invalid("it is empty"));
    }
    serde_saphyr::from_str(&text).map_err(|error| match error.location() {
        Some(at) => {
            invalid(format!("it is no kubeconfig: see line {}, column {}", at.line(), at.column()))
        }
        None => invalid("it is no kubeconfig in YAML or JSON"),
    })
}

/// Looks at every entry, also at those that the current context doesn't use.
fn check(kubeconfig: &Kubeconfig) -> Result<(), Cause> {
    for named in &kubeconfig.clusters {
        if let Some((field, advice)) = named.cluster.as_ref().and_then(refused_cluster_field) {
            return Err(invalid(format!("cluster {:?} has `{field}`: {advice}", named.name)));
        }
    }
    for named in &kubeconfig.auth_infos {
        if let Some((field, advice)) = named.auth_info.as_ref().and_then(refused_user_field) {
            return Err(invalid(format!("user {:?} has `{field}`: {advice}", named.name)));
        }
    }
    Ok(())
}

/// The first field that names a proxy or a file, and what to do instead.
fn refused_cluster_field(cluster: &Cluster) -> Option<(&'static str, &'static str)> {
    if cluster.proxy_url.as_ref().is_some_and(|url| !url.is_empty()) {
        Some(("proxy-url", "register the cluster with a tunnel instead"))
    } else if cluster.certificate_authority.is_some() {
        Some(("certificate-authority", EMBED_ADVICE))
    } else {
        None
    }
}

/// The first field that names a program or a file, and what to do instead.
fn refused_user_field(user: &AuthInfo) -> Option<(&'static str, &'static str)> {
    if user.exec.is_some() {
        Some(("exec", STATIC_ADVICE))
    } else if user.auth_provider.is_some() {
        Some(("auth-provider", STATIC_ADVICE))
    } else if user.token_file.is_some() {
        Some(("tokenFile", "put the token in `token`"))
    } else if user.client_certificate.is_some() {
        Some(("client-certificate", EMBED_ADVICE))
    } else if user.client_key.is_some() {
        Some(("client-key", EMBED_ADVICE))
    } else {
        None
    }
}

/// Whether `server` is a host, perhaps with a real port, and nothing else.
fn is_host_and_port(server: &Authority) -> bool {
    if server.host().is_empty() || server.as_str().contains('@') {
        return false;
    }
    let Some(after_host) = server.as_str().strip_prefix(server.host()) else { return false };
    after_host.is_empty() || server.port_u16().is_some_and(|port| port != 0)
}

fn invalid(message: impl AsRef<str>) -> Cause {
    Cause::new(Reason::InvalidKubeconfig, message)
}
