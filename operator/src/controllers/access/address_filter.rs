//! Decides which addresses a remote cluster may have.
//!
//! A tenant chooses the addresses in a kubeconfig and in a member's Service. Unchecked, they would
//! turn the operator and the proxy into a way into the seed's own network.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use seedgate_core::config::AllowList;
use tokio::net::lookup_host;
use tokio::time::timeout;

use crate::api::Reason;
use crate::api::proxy::Proxy;
use crate::kube::conditions::Cause;
use crate::kube::object::Key;

/// The most addresses of one cluster or member. Each costs a probe, or a dial when it is dead.
const MAX_ADDRESSES: usize = 32;

const RESOLVE_TIMEOUT: Duration = Duration::from_secs(10);

/// The metadata services that are not link-local: Alibaba's, and AWS's and Google's over IPv6.
const METADATA_SERVICES: [IpAddr; 3] = [
    IpAddr::V4(Ipv4Addr::new(100, 100, 100, 200)),
    IpAddr::V6(Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x254)),
    IpAddr::V6(Ipv6Addr::new(0xfd20, 0xce, 0, 0, 0, 0, 0, 0x254)),
];

#[derive(Clone, Debug, Default)]
pub(crate) struct AddressFilter {
    denied: Arc<AllowList>,
    proxies: Arc<Mutex<Vec<Arc<Proxy>>>>,
}

impl AddressFilter {
    pub(crate) fn new(denied: AllowList) -> Self {
        Self { denied: Arc::new(denied), ..Self::default() }
    }

    /// Tells this filter and all its clones of the present Proxies.
    pub(crate) fn set_proxies(&self, proxies: &[Arc<Proxy>]) {
        *self.proxies.lock().unwrap() = proxies.to_vec();
    }

    /// Refuses a server that is a Proxy's load balancer, since its connections would come back.
    pub(crate) async fn refuse_loop(&self, addresses: &[IpAddr], port: u16) -> Result<(), Cause> {
        let proxies = self.proxies.lock().unwrap().clone();
        for proxy in proxies {
            let serve = &proxy.spec.serve;
            let ports = [serve.sni(), serve.tunneling(), Some(serve.health_port)];
            if !ports.contains(&Some(port)) {
                continue;
            }
            let address = proxy.status.as_ref().and_then(|status| status.address.as_deref());
            let Some(host) = address else { continue };
            let own = self.resolve(&[host]).await.unwrap_or_default();
            if let Some(address) = addresses.iter().find(|address| own.contains(address)) {
                let message = format!(
                    "port {port} of {address} is the load balancer of the Proxy {}, so connections \
                     would loop: give the kubeconfig the cluster's own address",
                    Key::of(&*proxy)
                );
                return Err(Cause::new(Reason::AddressDenied, message));
            }
        }
        Ok(())
    }

    /// The addresses of `hosts`, sorted. One denied address refuses them all.
    pub(crate) async fn resolve(&self, hosts: &[&str]) -> Result<Vec<IpAddr>, Cause> {
        let mut addresses = Vec::new();
        for &host in hosts.iter().take(MAX_ADDRESSES) {
            for address in look_up(host).await? {
                if let Some(kind) = self.why_denied(address) {
                    let message = format!("{host:?} is refused: {address} is {kind}");
                    return Err(Cause::new(Reason::AddressDenied, message));
                }
                addresses.push(address);
            }
        }
        addresses.sort_unstable();
        addresses.dedup();
        addresses.truncate(MAX_ADDRESSES);
        Ok(addresses)
    }

    pub(crate) fn allows(&self, address: IpAddr) -> bool {
        self.why_denied(address).is_none()
    }

    /// What kind of address it is, if it is a denied one.
    fn why_denied(&self, address: IpAddr) -> Option<&'static str> {
        if address.is_loopback() {
            return Some("a loopback address");
        }
        if address.is_multicast() {
            return Some("a multicast address");
        }
        if METADATA_SERVICES.contains(&address) {
            return Some("a cloud's metadata service");
        }
        if self.denied.contains(address) {
            return Some("in the operator's --deny-cidr");
        }
        match address {
            IpAddr::V4(v4) if v4.is_link_local() => Some("a link-local address"),
            IpAddr::V6(v6) if v6.is_unicast_link_local() => Some("a link-local address"),
            // Linux takes 0.0.0.0 for loopback.
            IpAddr::V4(v4) if v4.octets()[0] == 0 || v4.is_broadcast() => Some("no host's address"),
            IpAddr::V4(_) => None,
            IpAddr::V6(v6) => self.why_denied(embedded_ipv4(v6)?.into()),
        }
    }
}

async fn look_up(host: &str) -> Result<Vec<IpAddr>, Cause> {
    let why = match timeout(RESOLVE_TIMEOUT, lookup_host((host, 0))).await {
        Ok(Ok(found)) => return Ok(found.map(|address| address.ip().to_canonical()).collect()),
        Ok(Err(error)) => error.to_string(),
        Err(_) => "no answer in time".into(),
    };
    Err(Cause::new(Reason::Unreachable, format!("cannot resolve {host:?}: {why}")))
}

/// The IPv4 address that a mapped, compatible or NAT64 address stands for.
fn embedded_ipv4(address: Ipv6Addr) -> Option<Ipv4Addr> {
    match address.segments() {
        // The second prefix is for local use, and is the one that may lead to private addresses.
        [0x64, 0xff9b, 0, 0, 0, 0, ..] | [0x64, 0xff9b, 1, _, 0, 0, ..] => {
            Some(Ipv4Addr::from_bits(address.to_bits() as u32))
        }
        _ => address.to_ipv4(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn filter() -> AddressFilter {
        AddressFilter::new("198.51.100.0/24, 2001:db8:bad::/48".parse().unwrap())
    }

    #[test]
    fn local_and_configured_addresses_are_refused_in_every_spelling() {
        let v4 =
            ["127.0.0.2", "169.254.7.7", "0.0.0.0", "224.0.0.1", "255.255.255.255", "198.51.100.9"];
        let spellings = v4.iter().flat_map(|v4| {
            ["", "::ffff:", "::", "64:ff9b::", "64:ff9b:1::"].map(|to| format!("{to}{v4}"))
        });
        for address in spellings
            .chain(["::1", "::", "fe80::1", "ff02::1", "2001:db8:bad::1"].map(String::from))
        {
            assert!(!filter().allows(address.parse().unwrap()), "{address}");
        }
    }

    #[test]
    fn private_and_public_addresses_pass() {
        for address in [
            "10.0.0.1",
            "192.0.2.1",
            "fd00::1",
            "2001:db8::1",
            "64:ff9b::192.0.2.1",
            "64:ff9b:1::10.0.0.1",
        ] {
            assert!(filter().allows(address.parse().unwrap()), "{address}");
        }
    }

    #[tokio::test]
    async fn one_denied_address_refuses_the_rest() {
        let cause = filter().resolve(&["192.0.2.1", "198.51.100.9"]).await.unwrap_err();
        assert_eq!(cause.reason, Reason::AddressDenied);
        assert!(cause.message.contains("198.51.100.9 is in the operator's --deny-cidr"), "{cause}");
    }
}
