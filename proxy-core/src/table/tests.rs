use super::*;
use crate::config::BackendGroup;
use crate::limits::{Capacity, Limits, source};
use crate::testing::{config, route, table};

/// A route that is called `name`, and has that as its server name.
fn named(name: &str) -> RouteConfig {
    let mut route = route(name, &[]);
    route.sni.push(name.parse().unwrap());
    route
}

fn found<'a>(table: &'a Table, port: u16, host: &str) -> Option<&'a str> {
    table.by_host_on(port, &host.parse().unwrap()).map(|route| route.name())
}

#[test]
fn an_exact_name_wins_and_then_the_longest_suffix() {
    let table = table(["*.c", "*.b.c", "a.b.c"].map(named));
    assert_eq!(found(&table, 443, "a.b.c"), Some("a.b.c"));
    assert_eq!(found(&table, 443, "x.a.b.c"), Some("*.b.c"));
    assert_eq!(found(&table, 443, "b.c"), Some("*.c"));
    assert_eq!(found(&table, 443, "c"), None);
    assert_eq!(found(&table, 443, "bc"), None);
}

#[test]
fn a_listeners_own_name_holds_only_there_and_wins_over_the_same_shared_name() {
    let table = table(["a.c", "a.c:8132", "b.c", "*.c:8132", "x.y:8132"].map(named));
    assert_eq!(found(&table, 8132, "a.c"), Some("a.c:8132"));
    assert_eq!(found(&table, 443, "a.c"), Some("a.c"));
    assert_eq!(found(&table, 8132, "b.c"), Some("b.c"));
    assert_eq!(found(&table, 8132, "z.c"), Some("*.c:8132"));
    assert_eq!(found(&table, 443, "z.c"), None);
    assert_eq!(found(&table, 443, "x.y"), None);
}

#[test]
fn a_strict_listener_has_only_its_own_names_and_keeps_each_within_its_scope() {
    let mut config = config(["a.b", "*.b:443", "x.y.b:443"].map(named));
    let listener = ListenerConfig::new(Protocol::Tls, 443);
    config.strict_listeners = vec![StrictListener::new(listener, vec!["*.y.b".parse().unwrap()])];
    config.default_route = Some("a.b".into());
    let strict = Table::default().next(config.clone()).unwrap();
    assert_eq!(found(&strict, 443, "a.b"), Some("*.b:443"));
    assert_eq!(found(&strict, 443, "x.y.b"), Some("x.y.b:443"));
    assert_eq!(found(&strict, 443, "z.y.b"), None);
    assert!(strict.default_on(443).is_none());

    config.listeners.push(listener);
    let shared = strict.next(config).unwrap();
    assert_eq!(found(&shared, 443, "a.b"), Some("a.b"));
    assert_eq!(shared.default_on(443).unwrap().name(), "a.b");
}

#[test]
fn the_same_routes_in_another_order_make_no_new_table_but_another_listener_does() {
    let table = table(["a", "b"].map(named));
    let mut config = config(["b", "a"].map(named));
    assert!(table.next(config.clone()).is_none());

    config.listeners.push(ListenerConfig::new(Protocol::Tls, 443));
    let next = table.next(config).unwrap();
    assert!(Arc::ptr_eq(&next.routes[0], &table.routes[0]));
}

#[test]
fn counters_and_health_survive_a_change() {
    let [first, second] = ["[::1]:1", "[::1]:2"].map(|text| text.parse().unwrap());
    let old = table([route("b", &[first])]);
    old.routes[0].stats().dial_failures.add(7);
    old.routes[0].backends().next().unwrap().record_failure(BackendError::Refused, Instant::now());

    let new = old.next(config([route("a", &[]), route("b", &[second, first])])).unwrap();
    let route = new.by_name("b").unwrap();
    assert_eq!(route.stats().dial_failures.get(), 7);
    assert_eq!(route.backends().map(Backend::is_healthy).collect::<Vec<_>>(), [true, false]);
}

#[test]
fn a_route_that_returns_counts_the_connections_that_it_still_has() {
    let first = table([named("a")]);
    let limits = Limits::new(&Capacity::default());
    let _slot = limits.holder(&first.routes[0].state.account, source(1)).admit(None).unwrap();

    let without = first.next(config([])).unwrap();
    let other = without.next(config([named("b")])).unwrap();
    let returned = other.next(config([named("a")])).unwrap();
    assert_eq!(returned.routes[0].state.account.slots(), 1);
}

#[test]
fn a_change_copies_only_the_shards_of_its_own_names() {
    let mut config = config((0..5000).map(|number| named(&format!("r{number}"))));
    let before = Table::default().next(config.clone()).unwrap();
    Arc::make_mut(&mut config.routes[17]).sni = vec!["renamed".parse().unwrap()];
    let after = before.next(config).unwrap();

    assert!(after.ways_in.index.shards_apart_from(&before.ways_in.index) <= 2);
    assert_eq!(["r17", "renamed"].map(|host| found(&before, 443, host)), [Some("r17"), None]);
    assert_eq!(["r17", "renamed"].map(|host| found(&after, 443, host)), [None, Some("r17")]);
}

#[test]
fn a_table_finds_the_same_routes_whichever_tables_came_before_it() {
    const NAMES: [&str; 8] = ["a.x", "b.x", "c.x", "d.y", "*.x", "*.y", "a.x:443", "*.x:443"];
    let mut random = fastrand::Rng::with_seed(17);
    let mut routes: [Option<RouteConfig>; 4] = Default::default();
    let mut table = Table::default();
    for _ in 0..2000 {
        let number = random.usize(..routes.len());
        routes[number] = random.bool().then(|| {
            let mut route = route(&format!("r{number}"), &[]);
            route.sni = (0..2).map(|_| random.choice(NAMES).unwrap().parse().unwrap()).collect();
            route.tunnel = vec![format!("t:{}", random.u16(1..9)).parse().unwrap()];
            route.port = Some(random.u16(1..9));
            route
        });
        let config = config(routes.iter().flatten().cloned());
        let fresh = Table::default().next(config.clone()).unwrap_or_default();
        table = table.next(config).unwrap_or(table);

        let answers = |table: &Table| -> Vec<Option<Arc<RouteConfig>>> {
            let hosts = ["a.x", "b.x", "c.x", "d.y", "e.x", "e.y"].map(|it| it.parse().unwrap());
            let by_host =
                hosts.iter().flat_map(|it| [table.by_host(it), table.by_host_on(443, it)]);
            let target = |port| table.by_target(&format!("t:{port}").parse().unwrap());
            let others = (1..9).flat_map(|port| [target(port), table.by_port(port)]);
            by_host.chain(others).map(|route| Some(Arc::clone(route?.config()))).collect()
        };
        assert_eq!(answers(&table), answers(&fresh));
    }
}

fn with_groups(groups: &[(u32, &[u16])]) -> RouteConfig {
    let mut config = route("a", &[]);
    config.backends.clear();
    for &(weight, ports) in groups {
        let addresses = ports.iter().map(|&port| ([127, 0, 0, 1], port).into()).collect();
        config.backends.push(BackendGroup { weight, ..BackendGroup::new(addresses) });
    }
    config
}

/// The first three backends fail one connection.
fn exhaust(route: &Route, error: BackendError) {
    route.backends().take(3).for_each(|backend| backend.record_failure(error, Instant::now()));
    route.set_exhausted(true);
}

#[test]
fn a_route_is_down_from_three_failed_attempts_until_a_backend_accepts_answers_or_joins() {
    for error in [BackendError::Refused, BackendError::ConnectTimeout] {
        let first = table([with_groups(&[(1, &[1, 2, 3, 4, 5])])]);
        let route = &first.routes()[0];
        exhaust(route, error);
        assert!(route.is_down());

        for (ports, is_down) in [(&[1, 2, 3, 4][..], true), (&[1, 2, 3, 6], false)] {
            let next = first.next(config([with_groups(&[(1, ports)])])).unwrap();
            assert_eq!(next.routes()[0].is_down(), is_down, "{ports:?}");
        }
        route.set_exhausted(false);
        assert!(!route.is_down());
        route.set_exhausted(true);
        route.backends().next().unwrap().record_answer();
        assert!(!route.is_down());
    }
}

#[test]
fn a_route_is_down_only_if_each_group_with_a_weight_is() {
    for (weight, is_down) in [(1, false), (0, true)] {
        let table = table([with_groups(&[(1, &[1, 2, 3, 4]), (weight, &[5])])]);
        exhaust(&table.routes()[0], BackendError::Refused);
        assert_eq!(table.routes()[0].is_down(), is_down);
    }
}
