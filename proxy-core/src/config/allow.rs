//! Sets of source addresses.

use std::net::IpAddr;
use std::str::FromStr;
use std::sync::Arc;

use ipnet::{IpNet, Ipv4Net};

/// A set of networks. The default is empty, and contains nobody.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct AllowList(Arc<Networks>);

#[derive(Debug, Default, PartialEq, Eq)]
struct Networks {
    given: Box<[IpNet]>,
    /// Those that lie within no other, sorted, so that a look-up is a binary search.
    outermost: Box<[IpNet]>,
}

/// An entry of an [`AllowList`] is neither a CIDR nor an address.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is neither a CIDR such as 192.0.2.0/24 nor an IP address")]
pub struct BadNetwork(String);

impl AllowList {
    /// Whether `address` is in one of the networks. A v4-mapped address counts as IPv4.
    pub fn contains(&self, address: IpAddr) -> bool {
        let address = address.to_canonical();
        let networks = &self.0.outermost;
        let after = networks.partition_point(|network| network.network() <= address);
        networks[..after].last().is_some_and(|network| network.contains(&address))
    }

    /// The networks, in the order given.
    pub fn networks(&self) -> &[IpNet] {
        &self.0.given
    }

    fn of(given: Vec<IpNet>) -> Self {
        let mut outermost = given.clone();
        outermost.sort_by_key(|network| (network.network(), network.prefix_len()));
        outermost.dedup_by(|inner, outer| outer.contains(&*inner));
        Self(Arc::new(Networks { given: given.into(), outermost: outermost.into() }))
    }
}

/// Reads a comma list of CIDRs and addresses. Blanks and empty entries are ignored.
impl FromStr for AllowList {
    type Err = BadNetwork;

    fn from_str(text: &str) -> Result<Self, BadNetwork> {
        let entries = text.split(',').map(str::trim).filter(|entry| !entry.is_empty());
        entries.map(network).collect::<Result<_, _>>().map(Self::of)
    }
}

impl FromIterator<AllowList> for AllowList {
    fn from_iter<I: IntoIterator<Item = AllowList>>(lists: I) -> Self {
        Self::of(lists.into_iter().flat_map(|list| list.networks().to_vec()).collect())
    }
}

fn network(entry: &str) -> Result<IpNet, BadNetwork> {
    let bad = || BadNetwork(entry.chars().take(64).collect());
    // `IpNet`'s own parser takes 010.0.0.0, which other programs read as octal.
    let network = match entry.split_once('/') {
        None => IpNet::from(entry.parse::<IpAddr>().map_err(|_| bad())?),
        Some((address, prefix)) => {
            let address = address.parse().map_err(|_| bad())?;
            let prefix = prefix.parse().map_err(|_| bad())?;
            IpNet::new(address, prefix).map_err(|_| bad())?.trunc()
        }
    };
    // Sources are compared in canonical form, so a v4-mapped network has to be as well.
    Ok(match (network, network.addr().to_canonical()) {
        (IpNet::V6(mapped), IpAddr::V4(address)) => {
            Ipv4Net::new(address, mapped.prefix_len() - 96).map_err(|_| bad())?.into()
        }
        _ => network,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn admits(list: &str, address: &str) -> bool {
        list.parse::<AllowList>().unwrap().contains(address.parse().unwrap())
    }

    #[test]
    fn networks_and_addresses_of_both_families_match() {
        let list = " 192.0.2.9/24, 198.51.100.7 ,2001:db8::/32,";
        for address in ["192.0.2.200", "198.51.100.7", "2001:db8::1"] {
            assert!(admits(list, address), "{address}");
        }
        for address in ["192.0.3.1", "198.51.100.8", "2001:db9::1"] {
            assert!(!admits(list, address), "{address}");
        }
    }

    #[test]
    fn v4_mapped_counts_as_ipv4_on_both_sides() {
        assert!(admits("192.0.2.0/24", "::ffff:192.0.2.1"));
        assert!(admits("::ffff:192.0.2.0/120", "192.0.2.1"));
        assert!(!admits("::/0", "::ffff:192.0.2.1"));
    }

    #[test]
    fn the_search_agrees_with_asking_each_network() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut address = move || match (rng.bool(), rng.u8(..)) {
            (true, last) => (IpAddr::from([192, 0, 2, last]), rng.u8(25..=32)),
            (false, last) => {
                (IpAddr::from([0xfd00, 0, 0, 0, 0, 0, 0, last.into()]), rng.u8(121..=128))
            }
        };
        for length in 0..200 {
            let entries =
                (0..length % 20).map(|_| address()).map(|(ip, bits)| format!("{ip}/{bits}"));
            let list: AllowList = entries.collect::<Vec<_>>().join(",").parse().unwrap();
            for (probe, _) in (0..100).map(|_| address()) {
                let expected = list.networks().iter().any(|network| network.contains(&probe));
                assert_eq!(list.contains(probe), expected, "{probe} in {list:?}");
            }
        }
    }

    #[test]
    fn an_empty_list_contains_nobody() {
        assert!(!admits(" , ", "192.0.2.1"));
    }

    #[test]
    fn one_bad_entry_fails_the_list() {
        for entry in ["192.0.2.0/33", "010.0.0.0/8", "example.com", "192.0.2.1 192.0.2.2"] {
            let error = format!("::1,{entry}").parse::<AllowList>().unwrap_err();
            assert_eq!(error, BadNetwork(entry.into()));
        }
    }
}
