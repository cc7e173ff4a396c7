//! Services at their limits, and one step past them.

use super::*;
use crate::routes::annotations::ALLOW_FROM;

fn with_ports(count: usize, annotations: &[(&str, &str)]) -> Value {
    let mut service = service("s", 0, "Tunneling", annotations);
    let port = |number| json!({ "name": format!("p{number}"), "port": number });
    service["spec"]["ports"] = (1..=count).map(port).collect();
    service
}

fn addresses(count: usize) -> impl Iterator<Item = String> {
    (0..count).map(|number| format!("10.0.{}.{}", number / 256, number % 256))
}

#[test]
fn the_ports_of_a_service_share_1024_names() {
    for (count, expected) in [(1024, ""), (1025, "TooManyHostNames")] {
        let names: Vec<String> = (0..count).map(|number| format!("n{number}")).collect();
        let mapping = json!({ "a": names[..1000], "b": names[1000..] }).to_string();
        let plan = plan(&[service("s", 0, "SNI", &[(PORT_MAPPING, &mapping)])]);
        assert_eq!(
            Vec::from_iter(plan.config.routes.iter().map(|route| route.sni.len())),
            [1000, 24]
        );
        assert_eq!(reasons(&plan).join(","), expected);
    }
}

#[test]
fn a_service_exposes_1024_ports() {
    for (count, expected) in [(1024, ""), (20_000, "TooManyPorts")] {
        let plan = plan(&[with_ports(count, &[])]);
        assert_eq!(plan.config.routes.len(), 1024);
        assert_eq!(reasons(&plan).join(","), expected);
    }
}

#[test]
fn a_long_allow_list_leaves_fewer_ports_and_is_never_cut() {
    let list = Vec::from_iter(addresses(17_000)).join(",");
    for (count, expected) in [(15, ""), (16, "TooManyPorts")] {
        let plan = plan(&[with_ports(count, &[(ALLOW_FROM, &list)])]);
        assert_eq!(plan.config.routes.len(), 15);
        assert_eq!(
            plan.config.routes[14].policy.allow_from.as_ref().unwrap().networks().len(),
            17_000
        );
        assert_eq!(reasons(&plan).join(","), expected);
    }
}

#[test]
fn the_ports_of_a_service_share_8192_endpoints_and_unready_ones_take_none() {
    let unready = json!({ "addresses": ["9.0.0.1"], "conditions": { "ready": false } });
    for (count, expected) in [(4096, ""), (4097, "TooManyEndpoints")] {
        let ready = addresses(count).map(|address| json!({ "addresses": [address] }));
        let endpoints = [unready.clone()].into_iter().chain(ready).collect();
        let plan = plan(&[service("s", 0, "Tunneling", &[]), slice("x", "s", endpoints)]);
        assert_eq!(
            Vec::from_iter(plan.config.routes.iter().map(|it| it.addresses().count())),
            [4096, 4096]
        );
        assert_eq!(reasons(&plan).join(","), expected);
    }
}

#[test]
fn slices_are_limited_even_where_they_give_no_backend() {
    for (count, expected) in [(8, "PortNameMismatch"), (9, "TooManyEndpoints,PortNameMismatch")] {
        let endpoints = json!([{ "addresses": ["10.0.0.1"] }]);
        let slices = (0..count).map(|number| slice(&format!("x{number}"), "s", endpoints.clone()));
        let plan = plan(&Vec::from_iter(slices.chain([with_ports(1024, &[])])));
        assert_eq!(reasons(&plan).join(","), expected);
    }
}
