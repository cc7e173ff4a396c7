//! The status page of a pod whose routes come from Services, through `kubectl port-forward`.

use std::net::{IpAddr, SocketAddr};

use seedgate_harness::browser::Browser;
use seedgate_harness::ports;
use seedgate_harness::process::Process;
use seedgate_harness::status_page::{self, Source, StatusPage, Tenant};
use seedgate_kube_harness::node::isolated;
use serde_json::{Value, json};

use crate::seed::Seed;

/// With `Local`, the proxy sees clients' addresses, so an allow-list has no problem for that.
const PROXY: &str = "{apiVersion: seedgate.io/v1alpha1, kind: Proxy, metadata: {name: seedgate}, \
    spec: {replicas: 1, service: {externalTrafficPolicy: Local}}}";

struct Services<'a>(&'a Seed);

#[test]
fn the_status_page_works_through_a_port_forward_with_routes_from_services() {
    isolated(async {
        let (seed, browser) = tokio::join!(Seed::start(), Browser::start());
        let mut services = Services(&seed);
        seed.shell(&format!(
            "seedgate manifests -f- <<<'{PROXY}' | kubectl apply -f-
             kubectl create namespace tenants"
        ))
        .await;
        for tenant in status_page::tenants() {
            services.put(tenant).await;
        }
        let sni = SocketAddr::new(address_of_ready_pod(&seed).await, 6443);
        let admin = ports::free();
        let mut forward = forward_admin_port(&seed, admin).await;
        let page = StatusPage { browser, admin, sni };
        page.until_served().await;

        page.back_and_forward_step_through_views().await;
        page.a_link_shows_its_route_wherever_it_sorts().await;
        page.a_malformed_link_gives_the_default_view().await;
        page.a_pasted_server_finds_exactly_its_route().await;
        page.repeats_are_counted_and_hide_no_other_route().await;
        page.a_refusal_is_explained_and_leads_to_its_route().await;
        page.a_route_with_five_dead_backends_is_down("refused the connection.").await;
        page.a_down_route_is_on_the_first_screen().await;
        page.rows_keep_their_identity(&mut services).await;
        let annotate = "-n tenants annotate --overwrite service/t10 \
                        nodeport-proxy.k8s.io/port-mapping=broken";
        page.problems_outlast(async { _ = seed.kubectl(annotate).await }, "BadPortMapping").await;
        page.assert_no_console_errors().await;

        forward.kill().await;
        page.browser.mentions("#notices", "Is the port still forwarded?").await;
        let _forward = forward_admin_port(&seed, admin).await;
        page.browser.shows("#notices p", &[]).await;
    });
}

impl Source for Services<'_> {
    async fn put(&mut self, tenant: Tenant) {
        self.0.apply_object(&service(&tenant)).await;
        self.0.apply_object(&endpoint_slice(&tenant)).await;
    }
}

fn service(tenant: &Tenant) -> Value {
    let mut annotations = json!({
        "nodeport-proxy.k8s.io/expose": "SNI",
        "nodeport-proxy.k8s.io/port-mapping": json!({ "secure": tenant.host() }).to_string(),
    });
    if tenant.is_locked {
        annotations["seedgate.io/allow-from"] = "the office".into();
    }
    json!({
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": { "name": tenant.name, "namespace": "tenants", "annotations": annotations },
        "spec": { "clusterIP": "None", "ports": [{ "name": "secure", "port": 443 }] },
    })
}

fn endpoint_slice(tenant: &Tenant) -> Value {
    let labels = json!({ "kubernetes.io/service-name": tenant.name });
    let port = tenant.backends.first().map_or(443, SocketAddr::port);
    let endpoints = tenant.backends.iter().map(|backend| json!({ "addresses": [backend.ip()] }));
    json!({
        "apiVersion": "discovery.k8s.io/v1",
        "kind": "EndpointSlice",
        "metadata": { "name": tenant.name, "namespace": "tenants", "labels": labels },
        "addressType": "IPv4",
        "ports": [{ "name": "secure", "port": port }],
        "endpoints": Vec::from_iter(endpoints),
    })
}

async fn address_of_ready_pod(seed: &Seed) -> IpAddr {
    let script = "
        kubectl -n seedgate wait deployment/seedgate --timeout=5m \
            --for=jsonpath={.status.readyReplicas}=1 >&2
        kubectl -n seedgate get pods -o 'jsonpath={.items[0].status.podIP}'";
    seed.shell(script).await.parse().unwrap()
}

/// Runs the command of docs/monitoring.md.
async fn forward_admin_port(seed: &Seed, port: u16) -> Process {
    let mut kubectl = seed.kubectl_with(&seed.kubeconfig());
    kubectl.args([
        "-n",
        "seedgate",
        "port-forward",
        "deployment/seedgate",
        &format!("{port}:9001"),
    ]);
    let forward = Process::start(&mut kubectl);
    forward.until_output("Forwarding from").await;
    forward
}
