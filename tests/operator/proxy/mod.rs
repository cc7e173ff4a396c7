//! The `Proxy` resource, the manifests, the chart and the operator, against a real apiserver.

mod chart;
mod clean_up;
mod election;
mod manifests;
pub(crate) mod objects;
mod pod_template;
pub(crate) mod seed;
mod service;
mod settings;
mod validation;

use seedgate_harness::net::isolated;
use seedgate_kube_harness::cluster::Cluster;

/// These checks need no operator and share no object, so they run side by side on one apiserver.
#[test]
fn the_manifests_work_without_an_operator() {
    isolated(async {
        let cluster = Cluster::start().await;
        tokio::join!(
            manifests::neither_a_second_apply_nor_the_uninstall_touches_the_service(&cluster),
            chart::the_api_server_takes_every_object(&cluster),
            validation::an_invalid_proxy_is_refused_with_its_field_and_cause(&cluster),
            settings::serve_takes_every_setting_and_needs_only_roles_when_confined(&cluster),
        );
    });
}
