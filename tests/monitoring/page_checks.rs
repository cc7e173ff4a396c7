//! The harness's checks of the status page, on a proxy that has a routes file.
//!
//! A browser takes seconds of CPU to start, so each test runs several checks.

use std::fs;

use rustix::process::Signal;
use seedgate_harness::browser::Browser;
use seedgate_harness::net;
use seedgate_harness::proxy::{self, Proxy};
use seedgate_harness::status_page::{self, Source, StatusPage, Tenant};
use serde_json::{Value, json};

use crate::save_screenshot;

struct RoutesFile {
    proxy: Proxy,
    tenants: Vec<Tenant>,
}

impl Source for RoutesFile {
    async fn put(&mut self, tenant: Tenant) {
        self.tenants.retain(|other| other.name != tenant.name);
        self.tenants.push(tenant);
        self.proxy.set_file(&text_of(&self.tenants)).await;
    }
}

impl RoutesFile {
    fn spoil(&self) {
        fs::write(self.proxy.path(), "routes: 1").unwrap();
        self.proxy.process.signal(Signal::HUP);
    }
}

fn text_of(tenants: &[Tenant]) -> String {
    let route = |tenant: &Tenant| {
        json!({
            "name": tenant.route(),
            "sni": tenant.host(),
            "backends": tenant.backends,
            "allowFrom": tenant.is_locked.then_some(json!([])),
        })
    };
    let mut routes: Vec<Value> = tenants.iter().map(route).collect();
    for fields in routes.iter_mut().filter_map(Value::as_object_mut) {
        fields.retain(|_, value| !value.is_null());
    }
    json!({ "routes": routes }).to_string()
}

fn check(test: impl AsyncFnOnce(&StatusPage, &mut RoutesFile)) {
    net::isolated(async {
        let tenants = status_page::tenants();
        let proxy = Proxy::launch(proxy::seedgate(""), &text_of(&tenants), "", |_| ());
        let (proxy, browser) = tokio::join!(proxy.ready(), Browser::start());
        let page = StatusPage { browser, admin: proxy.admin, sni: proxy.sni_address() };
        page.until_served().await;
        let mut file = RoutesFile { proxy, tenants };
        test(&page, &mut file).await;
        page.assert_no_console_errors().await;
    });
}

#[test]
fn the_history_links_and_pasted_servers_lead_to_the_right_view() {
    check(async |page, _| {
        page.back_and_forward_step_through_views().await;
        page.a_link_shows_its_route_wherever_it_sorts().await;
        page.a_malformed_link_gives_the_default_view().await;
        page.a_pasted_server_finds_exactly_its_route().await;
    });
}

#[test]
fn rows_refusals_and_problems_stay_while_others_arrive() {
    check(async |page, file| {
        page.rows_keep_their_identity(file).await;
        page.repeats_are_counted_and_hide_no_other_route().await;
        page.problems_outlast(async { file.spoil() }, "BadRoutesFile").await;
        file.proxy.set_file(&text_of(&file.tenants)).await;
        page.browser.shows("#problems .badge", &["EmptyAllowList"; 4]).await;
    });
}

#[test]
fn trouble_is_explained_and_on_the_first_screen() {
    check(async |page, file| {
        page.a_refusal_is_explained_and_leads_to_its_route().await;
        page.a_route_with_five_dead_backends_is_down("refused the connection.").await;
        page.a_down_route_is_on_the_first_screen().await;
        save_screenshot(&page.browser, "laptop").await;

        // So it is with any number of problems, and with two notices above them.
        file.tenants.iter_mut().for_each(|tenant| tenant.is_locked = true);
        file.proxy.set_file(&text_of(&file.tenants)).await;
        file.spoil();
        proxy::http(page.admin, "POST /healthcheck/fail HTTP/1.0\r\n\r\n").await.unwrap();
        page.browser.until("document.querySelectorAll('#notices p').length === 2").await;
        page.a_down_route_is_on_the_first_screen().await;
    });
}

#[test]
fn backends_that_drop_all_packets_are_down_too() {
    check(async |page, _| {
        net::drop_packets("tcp dport 7443").await;
        page.a_route_with_five_dead_backends_is_down("did not accept the connection in time.")
            .await;
    });
}
