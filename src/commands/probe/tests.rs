use std::time::Duration;

use jiff::Timestamp;
use seedgate_operator::replicas::{AdminError, Front, Installation, Replica};

use super::diagnose;
use super::observe::{Asked, Observations, Reply, narrow};
use super::report::Outcome;
use super::target::Target;
use crate::commands::admin_api::Refusal;
use crate::probe::{Attempt, Certificate, Failure, Findings, RouteFindings};

fn answered(address: &str) -> Attempt {
    let certificate =
        Certificate { has_name: true, not_after: Timestamp::MAX, ..Certificate::default() };
    let address = address.parse().unwrap();
    Attempt {
        address,
        source_port: Some(4000),
        milliseconds: 1,
        failure: None,
        certificate: Some(certificate),
    }
}

fn fail(attempt: &mut Attempt, failure: Failure) {
    attempt.certificate = None;
    attempt.source_port = attempt.source_port.filter(|_| !failure.is_of_connect());
    attempt.failure = Some(failure);
}

fn installation(name: &str, address: &str) -> Asked {
    let route = RouteFindings {
        name: "a/api:443".into(),
        listener: 6443,
        through: Some(answered("127.0.0.1:6443")),
        backends: vec![answered("10.0.0.1:6443")],
        ..RouteFindings::default()
    };
    let reply = |pod| Reply {
        pod: format!("{name}/{pod}"),
        findings: Ok(Findings { route: Some(route.clone()), ..Findings::default() }),
        elapsed: Duration::ZERO,
        refusals: Vec::new(),
    };
    let ports = vec![(443, 6443), (8088, 8088)];
    let front = Front { name: format!("{name}/front"), addresses: vec![address.into()], ports };
    let installation = Installation {
        name: name.into(),
        replicas: vec![Replica::default(); 2],
        fronts: vec![front],
    };
    Asked { installation, replies: vec![reply("one"), reply("two")] }
}

fn healthy() -> Observations {
    Observations {
        target: Target::new("https://a.test", None, None).unwrap(),
        source: None,
        balancer: Ok(vec![answered("192.0.2.1:443")]),
        installations: vec![installation("seed", "192.0.2.1")],
    }
}

fn balancer(seen: &mut Observations) -> &mut Attempt {
    &mut seen.balancer.as_mut().unwrap()[0]
}

fn reply(seen: &mut Observations, pod: usize) -> &mut Reply {
    &mut seen.installations[0].replies[pod]
}

fn route(seen: &mut Observations, pod: usize) -> &mut RouteFindings {
    reply(seen, pod).findings.as_mut().unwrap().route.as_mut().unwrap()
}

fn refusal(port: u16, name: Option<&str>, reason: &str) -> Refusal {
    let source = ([198, 51, 100, 7], port).into();
    let name = name.map(Into::into);
    Refusal {
        time: Timestamp::MIN,
        source,
        name,
        route: None,
        reason: reason.into(),
        message: None,
        count: None,
    }
}

/// Asserts that the first failed step has all `parts`, in its kind, its message or its remedy.
#[track_caller]
fn fails_with(edit: impl Fn(&mut Observations), parts: &[&str]) {
    let mut seen = healthy();
    edit(&mut seen);
    let report = diagnose(&seen);
    let first = report.steps.iter().find(|step| step.result == Outcome::Failed);
    let first = format!("{first:?}");
    assert!(!report.ok && parts.iter().all(|part| first.contains(part)), "{}", report.to_text());
}

#[test]
fn a_working_server_passes_each_step() {
    let report = diagnose(&healthy());
    let text = report.to_text();
    let steps = Vec::from_iter(
        text.lines().filter_map(|line| line.strip_prefix("ok  ")?.split(' ').next()),
    );
    assert_eq!(steps, ["dns", "balancer", "route", "replica", "replica", "backend", "certificate"]);
    assert!(report.ok);
}

#[test]
fn faults_before_the_proxy_are_told_apart() {
    fails_with(|seen| seen.balancer = Err("unknown".into()), &["Dns", "the proxy as 192.0.2.1"]);
    fails_with(|seen| fail(balancer(seen), Failure::ConnectTimeout), &["Balancer", "firewall"]);
    fails_with(|seen| seen.target.port = 8088, &["Port", "pods' port 8088", "Use port 443"]);
    let unpublished = |seen: &mut Observations| {
        seen.target.port = 6443;
        fail(balancer(seen), Failure::Refused);
    };
    fails_with(unpublished, &["Port", "seed/front has no port 6443", "Use port 443"]);
    let foreign = |seen: &mut Observations| {
        balancer(seen).certificate =
            Some(Certificate { sha256: "other".into(), ..Certificate::default() });
    };
    fails_with(foreign, &["Certificate", "192.0.2.1:443 lacks", "another server"]);
}

#[test]
fn a_port_that_an_outside_balancer_maps_is_no_fault() {
    let mut seen = healthy();
    seen.target.port = 8443;
    assert!(diagnose(&seen).ok);
}

#[test]
fn a_family_that_this_machine_lacks_is_no_fault_while_the_other_works() {
    let mut seen = healthy();
    let mut ipv6 = answered("[2001:db8::1]:443");
    fail(&mut ipv6, Failure::NoRoute);
    seen.balancer.as_mut().unwrap().push(ipv6);
    assert!(diagnose(&seen).ok);
    fails_with(|seen| fail(balancer(seen), Failure::NoRoute), &["Balancer", "no route"]);
}

#[test]
fn a_refusal_is_the_probes_own_by_its_port_and_else_by_its_name() {
    let refused = |refusals: Vec<Refusal>| {
        move |seen: &mut Observations| {
            fail(balancer(seen), Failure::Closed);
            reply(seen, 1).refusals.clone_from(&refusals);
        }
    };
    let by_name = refusal(1, Some("a.test"), "denied");
    fails_with(refused(vec![by_name.clone()]), &["Source", "seed/two", "Add your own"]);
    fails_with(refused(vec![refusal(4000, Some("a.test"), "denied")]), &["Add 198.51.100.7"]);
    let frozen = |seen: &mut Observations| {
        refused(vec![by_name.clone()])(seen);
        fail(balancer(seen), Failure::Silent);
    };
    fails_with(frozen, &["Balancer", "did not answer in time"]);
    fails_with(refused(vec![by_name, refusal(4000, None, "not_tls")]), &["proxyProtocolFrom"]);
    fails_with(refused(vec![refusal(1, None, "bad_proxy_header")]), &["Turn PROXY headers on"]);
    fails_with(refused(vec![refusal(1, None, "no_name")]), &["No replica has refused"]);
    fails_with(refused(vec![refusal(1, Some("b.test"), "denied")]), &["No replica has refused"]);
}

#[test]
fn a_replica_that_differs_is_named() {
    let no_route = |seen: &mut Observations| reply(seen, 1).findings.as_mut().unwrap().route = None;
    fails_with(no_route, &["Route", "on seed/two", "stale"]);
    fails_with(
        |seen| reply(seen, 1).findings = Err(AdminError::NotFound),
        &["seed/two", "Upgrade"],
    );
    let unready = |seen: &mut Observations| {
        reply(seen, 0).findings.as_mut().unwrap().unready = Some("draining".into())
    };
    fails_with(unready, &["seed/one is not ready: draining"]);
    let cut_off = |seen: &mut Observations| fail(&mut route(seen, 1).backends[0], Failure::Refused);
    fails_with(cut_off, &["Backend", "From seed/two, 10.0.0.1:6443", "Other replicas reach it"]);
}

#[test]
fn a_fault_that_all_replicas_see_is_the_backends() {
    let everywhere = |edit: fn(&mut RouteFindings)| {
        move |seen: &mut Observations| (0..2).for_each(|pod| edit(route(seen, pod)))
    };
    fails_with(everywhere(|it| fail(&mut it.backends[0], Failure::Refused)), &["targetPort"]);
    fails_with(everywhere(|it| it.backends.clear()), &["has no backend"]);
    let expire = |it: &mut RouteFindings| {
        it.backends[0].certificate.as_mut().unwrap().not_after = Timestamp::UNIX_EPOCH
    };
    fails_with(everywhere(expire), &["10.0.0.1:6443 expired at 1970"]);
}

#[test]
fn the_installation_is_chosen_by_the_address_and_then_by_the_name() {
    let chosen = |dialled: &str| {
        let mut other = installation("other", "192.0.2.2");
        other.replies.iter_mut().for_each(|reply| reply.findings = Ok(Findings::default()));
        let kept = narrow(vec![other, installation("seed", "192.0.2.1")], &[answered(dialled)]);
        Vec::from_iter(kept.into_iter().map(|asked| asked.installation.name))
    };
    assert_eq!(chosen("192.0.2.2:443"), ["other"]);
    assert_eq!(chosen("203.0.113.1:443"), ["seed"]);
}

#[test]
fn a_kubeconfigs_three_fields_give_what_is_dialled_and_what_is_asked_for() {
    for (url, name, proxy, dialled, asked, has_tls) in [
        ("server: https://A.test:6443/", None, None, "a.test:6443", "a.test:1", true),
        ("https://[fd00::1]", Some("a.test"), None, "[fd00::1]:443", "a.test:1", true),
        ("https://[fd00::1]", None, None, "[fd00::1]:443", "[fd00::1]:1", true),
        ("tcp://192.0.2.1:30022", None, None, "192.0.2.1:30022", "192.0.2.1:1", false),
        ("https://api.a.svc", None, Some("http://lb:8088"), "lb:8088", "api.a.svc:443", true),
    ] {
        let target = Target::new(url, name, proxy).unwrap();
        assert_eq!(format!("{}:{}", target.host, target.port), dialled);
        assert_eq!((target.server(1).as_str(), target.server_name.is_some()), (asked, has_tls));
    }
    for (url, proxy, cause) in [
        ("https://user:secret@a b", None, "a kubeconfig's server"),
        ("ftp://a.test", None, "https://"),
        ("a.test", Some("socks5://user:secret@lb:1080"), "--proxy-url"),
    ] {
        let error = format!("{:#}", Target::new(url, None, proxy).err().unwrap());
        assert!(error.contains(cause) && !error.contains("secret"), "{error}");
    }
}
