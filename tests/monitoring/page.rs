//! The status page, as a person uses it.

use std::net::SocketAddr;
use std::time::Duration;

use seedgate_harness::browser::Browser;
use seedgate_harness::net;
use seedgate_harness::proxy::{self, Proxy};
use seedgate_harness::traffic::{Backend, Client, Route, Way, request_unknown_name};
use serde_json::json;

use crate::save_screenshot;

const NAMES: &str = "#routes .route";
const REASONS: &str = "#refusals .badge";

/// Tenant `number`'s route, with a name like those in a seed.
fn tenant(number: u16, backends: &[SocketAddr]) -> Route {
    let mut random = fastrand::Rng::with_seed(number.into());
    let id: String = (0..10).map(|_| random.digit(36)).collect();
    let name = format!("cluster-{id}/apiserver-external:443");
    let fields = json!({ "name": name, "port": null }).as_object().unwrap().clone();
    Route { name: id, port: 30_000 + number, backends: backends.into(), fields }
}

fn name(route: &Route) -> &str {
    route.fields["name"].as_str().unwrap()
}

/// Also leaves pictures of the page in `target/tmp`; docs/status-page.png is the light one.
#[test]
fn among_two_thousand_routes_trouble_comes_first_and_any_tenant_is_found() {
    net::isolated(async {
        let at = |host: u8| SocketAddr::from(([10, 250, 0, host], 6443));
        let _echoes = [11, 12, 13].map(|host| Backend::at(at(host)).echo("echo"));
        let mut routes: Vec<_> =
            (0..2000).map(|number| tenant(number, &[11, 12, 13].map(at))).collect();
        routes.sort_by(|left, right| left.name.cmp(&right.name));
        for route in routes.iter_mut().step_by(2).take(6) {
            *route = route.with("port", route.port);
        }
        routes[700].backends = vec![at(21), at(22)];
        routes[1100].backends.clear();
        routes[1500] = routes[1500].with("allowFrom", json!([]));
        let [failing, empty, closed] = [700, 1100, 1500].map(|index| &routes[index]);
        let proxy = Proxy::start(&routes.iter().collect::<Vec<_>>(), "").await;
        let client = Client::of(&proxy).from("10.250.0.77");
        let mut held = Vec::new();
        for (index, route) in routes[..6].iter().enumerate() {
            for way in [Way::Sni, Way::Http2].repeat(3 + index * 5 % 7) {
                held.push(client.reach(way, route).await.unwrap().0);
            }
        }
        for (way, route) in
            [(Way::Sni, &tenant(5000, &[])), (Way::Http2, empty), (Way::Sni, failing)]
        {
            client.answer(way, route).await.unwrap_err();
        }

        let browser = Browser::start().await;
        browser.resize(1366, 880).await;
        browser.open(proxy.admin, "/").await;
        browser.mentions("#routes .heading", "1–50 of 2,000").await;
        let first = [failing, empty, closed, &routes[0]].map(name);
        assert_eq!(browser.texts(NAMES).await[..4], first);
        assert_eq!(browser.texts("#routes .badge").await[..4], ["down", "down", "impaired", "ok"]);
        assert_eq!(browser.texts(REASONS).await, ["dial_failed", "no_backend", "unknown_name"]);
        let elements = browser.evaluate("document.querySelectorAll('*').length").await;
        assert!(elements.as_u64() < Some(2000), "the page grows with the table: {elements}");

        let traffic = async {
            loop {
                for (index, peer) in held.iter_mut().enumerate() {
                    peer.echoes(1000 << (index % 9)).await.unwrap();
                }
                tokio::time::sleep(Duration::from_millis(200)).await;
            }
        };
        let watch = async {
            browser.click(NAMES).await;
            browser.mentions(".details", "refused").await;
            browser.mentions("#routes td", "iB/s").await;
            screenshot(&browser).await;
        };
        tokio::select! {
            () = traffic => {}
            () = watch => {}
        }

        browser.click(NAMES).await;
        browser.click("#routes [data-offset='50']").await;
        browser.mentions("#routes .heading", "51–100 of 2,000").await;
        assert_eq!(browser.texts(NAMES).await[0], name(&routes[47]));
        browser.click("[data-sort=open]").await;
        browser.mentions("#routes tbody tr:first-child", name(&routes[4])).await;
        browser.click(NAMES).await;
        browser.mentions(".details", "the busiest of 18").await;
        browser.click("[data-state=down]").await;
        browser.shows(NAMES, &[name(&routes[4]), name(failing), name(empty)]).await;
        browser.click(NAMES).await;
        browser.shows(NAMES, &[name(failing), name(empty)]).await;
        browser.click("[data-state='']").await;

        browser.search(&routes[1999].name).await;
        browser.shows(NAMES, &[name(&routes[1999])]).await;
        browser.search(&format!("https://{}:6443", empty.host())).await;
        browser.shows(NAMES, &[name(empty)]).await;
        browser.shows(REASONS, &["no_backend"]).await;
        browser.reload().await;
        browser.shows(NAMES, &[name(empty)]).await;

        browser.resize(400, 800).await;
        assert_eq!(browser.evaluate("document.documentElement.scrollWidth").await, 400);
        assert_eq!(browser.console_errors().await, [json!(null); 0]);
    });
}

async fn screenshot(browser: &Browser) {
    let mut colours = Vec::new();
    for scheme in ["dark", "light"] {
        browser.prefer(scheme).await;
        colours.push(browser.evaluate("getComputedStyle(document.body).backgroundColor").await);
        save_screenshot(browser, scheme).await;
    }
    assert_ne!(colours[0], colours[1]);
}

#[test]
fn names_stay_text_and_the_page_follows_the_proxy_to_its_end() {
    const MARKUP: &str = "<img src=x onerror=\"document.title='run'\">'</td>&amp;";
    net::isolated(async {
        let echo = Backend::start().echo("echo");
        let plain = Route::new("plain", &[echo.address]);
        let odd = Route::new("odd", &[]).with("name", MARKUP).with("allowFrom", json!([]));
        let mut proxy = Proxy::start(&[&plain, &odd], "").await;
        let browser = Browser::start().await;
        browser.open(proxy.admin, "/").await;
        browser.shows(NAMES, &[MARKUP, "plain"]).await;

        let client = Client::of(&proxy);
        client.answer(Way::Sni, &odd).await.unwrap_err();
        request_unknown_name(&proxy, "<b>\n\u{202e}\"</b>").await;
        let cells = ["<b>\\u{a}\\u{202e}\"</b>", "–", "odd.example.com", MARKUP];
        browser.shows("#refusals .name", &cells).await;
        browser.shows("#problems code", &[MARKUP]).await;
        browser.click(NAMES).await;
        browser.mentions(".details", "nobody").await;
        browser.search(MARKUP).await;
        browser.shows(NAMES, &[MARKUP]).await;
        assert_eq!(browser.texts("main img, #refusals b").await, [""; 0]);
        assert_ne!(browser.evaluate("document.title").await, "run");
        assert_eq!(browser.console_errors().await, [json!(null); 0]);

        // The policy is a second line of defence.
        let inject =
            "(() => { try { document.body.innerHTML = '<b>' } catch (e) { return e.name } })()";
        assert_eq!(browser.evaluate(inject).await, "TypeError");

        browser.search("").await;
        browser.shows(NAMES, &[MARKUP, "plain"]).await;
        browser.click("#pause").await;
        browser.shows("#pause", &["Resume"]).await;
        browser.click("#pause").await;
        proxy.set_routes(&[&plain]).await;
        browser.shows(NAMES, &["plain"]).await;
        proxy::http(proxy.admin, "POST /healthcheck/fail HTTP/1.0\r\n\r\n").await.unwrap();
        browser.mentions("#notices", "Not ready: failed through the admin port").await;
        proxy.process.kill().await;
        browser.mentions("#notices", "No answer from the proxy").await;
        assert_eq!(browser.texts(NAMES).await, ["plain"]);
    });
}
