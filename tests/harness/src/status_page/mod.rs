//! Checks of the status page, which hold wherever the routes come from and however it is reached.
//!
//! The proxy must serve [`tenants`]. The checks may share it, in any order.

mod explanations;
mod layout;
mod navigation;
mod rows;
mod search;

use std::net::{Ipv4Addr, SocketAddr};

use serde_json::{Value, json};
use tokio::net::TcpSocket;

use crate::browser::Browser;
use crate::traffic::{Peer, hello};
use crate::{proxy, wait};

const NAMES: &str = "#routes .route";
const OPEN_NAME: &str = "#routes .open .route";

/// More than fit on one page of the list.
const FILLERS: u8 = 55;

/// A control plane with one server name. Nothing listens at its backends.
#[derive(Clone)]
pub struct Tenant {
    /// The first label of its server name.
    pub name: String,
    /// Addresses of the test's own network, which all have one port.
    pub backends: Vec<SocketAddr>,
    /// Whether its allow-list is at fault, so that it denies everyone and has a problem.
    pub is_locked: bool,
}

/// Where a proxy's routes come from.
pub trait Source {
    /// Creates a tenant, or replaces the one with its name.
    fn put(&mut self, tenant: Tenant) -> impl Future<Output = ()>;
}

/// A browser, and the proxy whose page it shows.
pub struct StatusPage {
    /// The browser.
    pub browser: Browser,
    /// The port on loopback that leads to the admin port.
    pub admin: u16,
    /// The proxy's SNI port.
    pub sni: SocketAddr,
}

/// The tenants that the checks expect. Four of them have a problem.
pub fn tenants() -> Vec<Tenant> {
    let locked = |name: &str| Tenant { is_locked: true, ..Tenant::new(name, &[30]) };
    let mut all = vec![
        Tenant::new("prod", &[2]),
        Tenant::new("nonprod", &[20]),
        Tenant::new("preprod", &[200]),
        Tenant::new("dead", &[41, 42, 43, 44, 45]),
        Tenant::new("empty", &[]),
    ];
    all.extend(["locked", "locked2", "locked3", "locked4"].map(locked));
    all.extend((0..FILLERS).map(|number| Tenant::new(&format!("t{number:02}"), &[50])));
    all
}

impl Tenant {
    /// Its server name.
    pub fn host(&self) -> String {
        host(&self.name)
    }

    /// The name of its route, as a Service `tenants/<name>` with the port 443 has it.
    pub fn route(&self) -> String {
        route(&self.name)
    }

    /// Each of `hosts` is the last byte of a backend's address.
    fn new(name: &str, hosts: &[u8]) -> Self {
        let backends = hosts.iter().map(|&host| (Ipv4Addr::new(10, 250, 0, host), 7443).into());
        Self { name: name.into(), backends: backends.collect(), is_locked: false }
    }
}

impl StatusPage {
    /// Waits until the proxy serves all of [`tenants`].
    pub async fn until_served(&self) {
        let backends = |route: &Value| route["backends"].as_array().map(Vec::len);
        wait::until("the proxy serves the tenants", async || {
            let listing = self.report("/routes").await;
            let routes = listing["items"].as_array().unwrap();
            tenants().iter().all(|tenant| {
                let found = routes.iter().find(|route| route["name"] == tenant.route());
                found.and_then(backends) == Some(tenant.backends.len())
            })
        })
        .await;
    }

    /// Fails if a script has thrown, a load has failed or the page has broken its policy.
    pub async fn assert_no_console_errors(&self) {
        assert_eq!(self.browser.console_errors().await, [Value::Null; 0]);
    }

    /// Loads the page anew with this fragment, and waits for its first answer.
    async fn load(&self, fragment: &str) {
        self.browser.leave().await;
        self.browser.open(self.admin, &format!("/{fragment}")).await;
        self.browser.mentions("#routes .heading", "Routes").await;
    }

    async fn report(&self, path: &str) -> Value {
        let (_, body) = proxy::get(self.admin, path).await.expect("the admin port answers");
        serde_json::from_str(&body).unwrap()
    }

    /// Asks for a tenant by SNI, and waits for the alert that refuses it.
    async fn be_refused(&self, name: &str) {
        const TLS_ALERT: u8 = 21;
        let mut peer = Peer::tcp(TcpSocket::new_v4().unwrap().connect(self.sni).await.unwrap());
        peer.tx.send(&hello(&host(name))).await.unwrap();
        assert_eq!(peer.rx.exact(1).await.unwrap(), [TLS_ALERT]);
    }

    async fn shows_routes(&self, names: &[&str]) {
        let routes: Vec<String> = names.iter().map(|name| route(name)).collect();
        self.browser.shows(NAMES, &Vec::from_iter(routes.iter().map(String::as_str))).await;
    }

    /// Waits until all of the element's height is within the window.
    async fn until_in_window(&self, selector: &str) {
        let edges = format!("{}?.getBoundingClientRect()", element(selector));
        self.browser.until(&format!("{edges}.top > -1 && {edges}.bottom < innerHeight + 1")).await;
    }
}

fn host(name: &str) -> String {
    format!("{name}.seed.example.com")
}

fn route(name: &str) -> String {
    format!("tenants/{name}:443")
}

/// The selector of a tenant's row among the routes.
fn route_row(name: &str) -> String {
    format!("#routes tr[data-key='route {}']", route(name))
}

/// The selector of a tenant's rows among the refusals.
fn refusal_row(name: &str) -> String {
    format!("#refusals tr:has(a[href$='open=tenants%2F{name}%3A443'])")
}

/// The JavaScript for the first element that `selector` matches.
fn element(selector: &str) -> String {
    format!("document.querySelector({})", json!(selector))
}
