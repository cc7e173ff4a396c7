//! The pods of the reverse tunnel, and the operator's root certificates. The seed stands in for the
//! remote cluster too.

use std::net::SocketAddr;

use rcgen::{CertificateParams, DistinguishedName, DnType, DnValue, Issuer, KeyPair};
use seedgate_harness::net::LOCAL;
use seedgate_harness::pki::{Ca, Identity};
use seedgate_kube_harness::cluster::{Access, Cluster, object_path};
use seedgate_kube_harness::node::isolated;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

use crate::gateways;
use crate::seed::{LOAD_BALANCER, REMOTE_NAME, Seed};

/// The Gateways share this node and its chart, because starting those takes longer than either check.
#[test]
fn kubectl_gets_through_the_hub_and_agent_pods_and_through_gateways() {
    isolated(async {
        let seed = Seed::start().await;
        let private = Ca::new("private");
        let roots = seed.file("private.crt", &private.pem());
        let roots = roots.display();
        seed.shell(&format!(
            "kubectl create namespace seedgate
             kubectl -n seedgate create configmap roots --from-file=ca.crt={roots}
             kubectl label namespace seedgate pod-security.kubernetes.io/enforce=restricted
             helm -n seedgate install seedgate deploy/chart --set proxy.spec.replicas=1 \
                 --set operator.caConfigMap=roots \
                 --set proxy.spec.hub.hostname=hub.example.com,proxy.spec.hub.address={LOAD_BALANCER}:6443"
        ))
        .await;
        tokio::join!(a_joined_cluster_answers(&seed), gateways::each_has_its_own_address(&seed));
        kubeconfigs_need_no_ca(&seed, &private).await;
    });
}

async fn a_joined_cluster_answers(seed: &Seed) {
    seed.provide_address("seedgate", "seedgate").await;
    seed.apply(&format!(
        "apiVersion: seedgate.io/v1alpha1\nkind: RemoteCluster\n\
         metadata: {{name: edge, namespace: seedgate}}\n\
         spec: {{hostnames: [{REMOTE_NAME}], tunnel: {{}}}}"
    ))
    .await;
    seed.shell(
        "kubectl -n seedgate wait --for=condition=HubReady proxy/seedgate --timeout=3m
         seedgate join edge --namespace seedgate | kubectl apply -f -
         kubectl -n seedgate wait --for=condition=Ready remotecluster/edge --timeout=3m",
    )
    .await;
    seed.kubectl_reaches(&Access {
        server: format!("https://{LOAD_BALANCER}:6443"),
        tls_server_name: Some(REMOTE_NAME.into()),
        ..seed.admin()
    })
    .await;
}

/// The image has no store of root certificates. The operator has been given the root `private`.
async fn kubeconfigs_need_no_ca(seed: &Cluster, private: &Ca) {
    let privately_signed = serve_version(private.server(&[&LOCAL.to_string()])).await;
    let publicly_named = serve_version(naming_a_public_issuer()).await;
    for (name, server, insecure, reason, cause) in [
        ("insecure", seed.address, true, "Reachable", ""),
        ("private", privately_signed, false, "Reachable", ""),
        ("unknown", seed.address, false, "Unreachable", "UnknownIssuer"),
        // Only a client that has the issuer's key gets as far as checking the signature.
        ("public", publicly_named, false, "Unreachable", "BadSignature"),
    ] {
        let mut kubeconfig: Value = serde_json::from_str(&seed.user("probe").kubeconfig()).unwrap();
        kubeconfig["clusters"][0]["cluster"] =
            json!({ "server": format!("https://{server}"), "insecure-skip-tls-verify": insecure });
        let metadata = json!({ "namespace": "default", "name": name });
        seed.apply_object(&json!({
            "apiVersion": "v1", "kind": "Secret", "metadata": metadata,
            "stringData": { "kubeconfig": kubeconfig.to_string() },
        }))
        .await;
        seed.apply_object(&json!({
            "apiVersion": "seedgate.io/v1alpha1", "kind": "RemoteCluster", "metadata": metadata,
            "spec": { "kubeconfigSecretRef": { "name": name } },
        }))
        .await;

        let reports = |cluster: &Value| {
            let ready = &cluster["status"]["conditions"][0];
            let message = ready["message"].as_str().unwrap_or_default();
            ready["reason"] == reason && message.contains(cause)
        };
        seed.until_object(&object_path("RemoteCluster", "default", name), reports).await;
    }
}

/// A certificate that names one of Let's Encrypt's roots as its issuer, but has another signer.
fn naming_a_public_issuer() -> Identity {
    let mut root = CertificateParams::default();
    root.distinguished_name = DistinguishedName::new();
    for (part, text) in [
        (DnType::CountryName, "US"),
        (DnType::OrganizationName, "Internet Security Research Group"),
        (DnType::CommonName, "ISRG Root X2"),
    ] {
        root.distinguished_name.push(part, DnValue::PrintableString(text.try_into().unwrap()));
    }
    let signer = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P384_SHA384).unwrap();
    let key = KeyPair::generate().unwrap();
    let server = CertificateParams::new([LOCAL.to_string()]).unwrap();
    let cert = server.signed_by(&key, &Issuer::new(root, signer)).unwrap();
    Identity { cert: cert.pem(), key: key.serialize_pem() }
}

/// Starts a server that answers each request as an apiserver answers `/version`.
async fn serve_version(identity: Identity) -> SocketAddr {
    let listener = TcpListener::bind((LOCAL, 0)).await.unwrap();
    let address = listener.local_addr().unwrap();
    let acceptor = TlsAcceptor::from(identity.server_config());
    let answer = async move |stream| {
        let mut lines = BufReader::new(acceptor.accept(stream).await?).lines();
        while lines.next_line().await?.is_some_and(|line| !line.is_empty()) {}
        let reply = "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n{\"gitVersion\": \"v1.0.0\"}";
        lines.get_mut().write_all(reply.as_bytes()).await?;
        lines.get_mut().shutdown().await
    };
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            _ = answer(stream).await;
        }
    });
    address
}
