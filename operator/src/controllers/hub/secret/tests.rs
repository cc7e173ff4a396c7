use super::admission::{MAX_REGISTRY_BYTES, PORTS};
use super::*;
use crate::controllers::hub::signer::self_signed;

const DAY: Duration = Duration::from_secs(24 * 3600);
const LIFETIME: Duration = Duration::from_secs(80 * 24 * 3600);

fn day(number: u32) -> Timestamp {
    Timestamp::from_second(1_800_000_000).unwrap() + DAY * number
}

fn signer() -> Signer {
    let (certificate, key) = self_signed("", "", day(0)).unwrap();
    Signer::load(&certificate, &key, day(0)).unwrap()
}

fn registration(id: &str) -> Registration {
    Registration {
        id: id.into(),
        name: format!("tenant/{id}"),
        key: new_key().unwrap(),
        subject: None,
        port: None,
        services: Vec::new(),
    }
}

/// One pass, through a Secret.
fn pass(
    hub: &mut HubSecret,
    signer: Result<&Signer, &Cause>,
    on: u32,
    registrations: &[Registration],
) -> BTreeMap<String, Cause> {
    let signing = hub.signing(signer, LIFETIME, day(on));
    assert_eq!(hub.renew(&["hub.example.com".into()], signing).is_ok(), signer.is_ok());
    let refused = hub.register(registrations, signing);
    let mut secret = Secret::default();
    hub.write(&mut secret);
    assert!(secret.data.iter().flatten().map(|(_, bytes)| bytes.0.len()).sum::<usize>() < 1 << 20);
    *hub = HubSecret::read(&secret);
    refused
}

fn ports(hub: &HubSecret) -> Vec<(&str, u16)> {
    hub.registry.clusters.iter().map(|cluster| (&*cluster.id, cluster.port)).collect()
}

fn agents(hub: &HubSecret) -> Certificate {
    Certificate::from_pem(&hub.registry.clusters[0].certificate).unwrap()
}

#[test]
fn nothing_changes_until_half_of_the_lifetime_is_over() {
    let signer = signer();
    let clusters = [registration("a")];
    let mut hub = HubSecret::default();
    pass(&mut hub, Ok(&signer), 0, &clusters);
    let first = hub.clone();
    pass(&mut hub, Ok(&signer), 39, &clusters);
    assert_eq!(hub, first);

    pass(&mut hub, Ok(&signer), 41, &clusters);
    assert_eq!(hub.certificate.as_ref().unwrap().expires(), day(121));
    assert_eq!(agents(&hub).expires(), day(121));
    assert!(agents(&hub).is_for(&clusters[0].key));
}

#[test]
fn a_port_is_kept_for_life_and_not_reused_soon() {
    let signer = signer();
    let mut hub = HubSecret::default();
    pass(&mut hub, Ok(&signer), 0, &[registration("a"), registration("b")]);
    pass(&mut hub, Ok(&signer), 0, &[registration("a")]);
    pass(&mut hub, Ok(&signer), 0, &[registration("c"), registration("a")]);
    assert_eq!(ports(&hub), [("c", 10_002), ("a", 10_000)]);

    hub.state.last_port = PORTS.end - 1;
    pass(&mut hub, Ok(&signer), 0, &[registration("a"), registration("d")]);
    assert_eq!(ports(&hub), [("a", 10_000), ("d", 10_001)]);
}

#[test]
fn ports_come_back_from_the_statuses_but_never_twice() {
    let with = |id, port| Registration { port: Some(port), ..registration(id) };
    let clusters =
        [registration("new"), with("a", 10_007), with("thief", 10_007), with("odd", 8002)];
    let mut hub = HubSecret::default();
    pass(&mut hub, Ok(&signer()), 0, &clusters);
    assert_eq!(ports(&hub), [("new", 10_008), ("a", 10_007), ("thief", 10_009), ("odd", 10_010)]);
}

#[test]
fn agents_trust_a_new_ca_before_the_hub_uses_it() {
    let old = signer();
    let new = signer();
    let clusters = [registration("a")];
    let mut hub = HubSecret::default();
    pass(&mut hub, Ok(&old), 0, &clusters);
    pass(&mut hub, Ok(&new), 39, &clusters);
    assert!(new.has_signed(&agents(&hub)));
    assert_eq!(hub.trusted_cas, [new.ca().clone(), old.ca().clone()]);

    pass(&mut hub, Ok(&new), 59, &clusters);
    assert!(old.has_signed(hub.certificate.as_ref().unwrap()));
    pass(&mut hub, Ok(&new), 61, &clusters);
    assert!(new.has_signed(hub.certificate.as_ref().unwrap()));
    assert_eq!(hub.trusted_cas.len(), 2);
    pass(&mut hub, Ok(&new), 81, &clusters);
    assert_eq!(hub.trusted_cas, [new.ca().clone()]);
}

#[test]
fn without_a_signer_clusters_stay_and_can_still_be_revoked() {
    let mut clusters =
        vec![registration("stays"), registration("rekeyed"), registration("deleted")];
    let mut hub = HubSecret::default();
    pass(&mut hub, Ok(&signer()), 0, &clusters);
    clusters.splice(1.., [registration("rekeyed")]);
    let cause = Cause::new(Reason::InvalidCA, "");
    let refused = pass(&mut hub, Err(&cause), 50, &clusters);
    assert_eq!(ports(&hub), [("stays", 10_000)]);
    assert_eq!(refused, [("rekeyed".into(), cause)].into());
}

#[test]
fn a_full_hub_refuses_the_newest_and_fits_its_secret() {
    let services = [("prometheus", None)];
    let cluster = |number| with_services(&format!("{number:036}"), &services);
    let mut clusters: Vec<_> = (0..1500).map(cluster).collect();
    let signer = signer();
    let mut hub = HubSecret::default();
    pass(&mut hub, Ok(&signer), 0, &clusters[..1001]);
    assert_eq!(hub.services.services.len(), 1001);
    let refused = pass(&mut hub, Ok(&signer), 0, &clusters);
    assert_eq!(refused[&clusters[1499].id].reason, Reason::HubFull);

    // The names stand for a large new key, and for certificates that a renewal makes longer.
    let newest = hub.registry.clusters.last().unwrap().id.clone();
    clusters[0].key = new_key().unwrap();
    clusters[0].name = "n".repeat(64 << 10);
    clusters[1].name += &"n".repeat(4096);
    let refused = pass(&mut hub, Ok(&signer), 0, &clusters);
    assert!(refused.contains_key(&clusters[0].id) && !refused.contains_key(&newest));
}

#[test]
fn an_older_cluster_that_comes_late_to_a_full_hub_pushes_nobody_out() {
    let large = |id| Registration { name: "n".repeat(MAX_REGISTRY_BYTES / 2), ..registration(id) };
    let signer = signer();
    let clusters = ["old", "new"].map(large);
    let mut hub = HubSecret::default();
    pass(&mut hub, Ok(&signer), 0, &clusters[1..]);
    assert_eq!(pass(&mut hub, Ok(&signer), 0, &clusters)["old"].reason, Reason::HubFull);
    assert_eq!(ports(&hub), [("new", PORTS.start)]);
}

fn with_services(id: &str, services: &[(&str, Option<u16>)]) -> Registration {
    let services = services.iter().map(|&(name, port)| (name.into(), port)).collect();
    Registration { services, ..registration(id) }
}

fn service_ports(hub: &HubSecret) -> Vec<(&str, u16)> {
    hub.services.services.iter().map(|service| (&*service.name, service.port)).collect()
}

#[test]
fn a_named_service_keeps_its_port_and_goes_with_its_cluster() {
    let signer = signer();
    let mut hub = HubSecret::default();
    pass(&mut hub, Ok(&signer), 0, &[with_services("a", &[("x", None), ("y", Some(10_005))])]);
    assert_eq!(ports(&hub), [("a", 10_006)]);
    assert_eq!(service_ports(&hub), [("x", 10_007), ("y", 10_005)]);

    let thief = with_services("b", &[("z", Some(10_007))]);
    pass(&mut hub, Ok(&signer), 0, &[thief, with_services("a", &[("x", None)])]);
    assert_eq!(service_ports(&hub), [("z", 10_009), ("x", 10_007)]);
    pass(&mut hub, Ok(&signer), 0, &[]);
    assert_eq!(service_ports(&hub), []);
}

#[test]
fn on_a_full_hub_nothing_new_pushes_out_a_cluster_or_a_service() {
    let signer = signer();
    let large = "n".repeat(MAX_REGISTRY_BYTES * 2 / 3);
    let mut hub = HubSecret::default();
    let mut clusters = [
        Registration { name: large.clone(), ..registration("new") },
        with_services("a", &[(&large, None)]),
    ];
    pass(&mut hub, Ok(&signer), 0, &clusters[1..]);
    clusters[1].services.insert(0, (large.to_uppercase(), None));
    assert_eq!(pass(&mut hub, Ok(&signer), 0, &clusters)["new"].reason, Reason::HubFull);
    assert_eq!(ports(&hub), [("a", 10_000)]);
    assert!(service_ports(&hub) == [(&*large, 10_001)]);
}

#[test]
fn agents_keep_their_subject_under_a_new_uid_and_through_renewals() {
    const FIRST_UID: &str = "0a1b2c3d-0000-4000-8000-0123456789ab";
    let signer = signer();
    let mut clusters = [Registration { subject: Some(FIRST_UID.into()), ..registration("new") }];
    let mut hub = HubSecret::default();
    pass(&mut hub, Ok(&signer), 0, &clusters);
    clusters[0].subject = None;
    pass(&mut hub, Ok(&signer), 41, &clusters);
    assert_eq!(agents(&hub).expires(), day(121));
    assert_eq!(agents(&hub).cluster_subject().unwrap(), FIRST_UID);
    assert_eq!(hub.registry.clusters[0].id, "new");
}

#[test]
fn no_subject_but_a_uid_is_taken_from_a_certificate() {
    for name in ["system:admin", "kubernetes-admin", "0a1b2c3d-0000-4000-8000-0123456789az"] {
        let issued = signer().issue(Subject::Cluster(name), &new_key().unwrap(), DAY, day(0));
        assert_eq!(issued.unwrap().cluster_subject(), None);
    }
}

#[test]
fn a_copy_of_a_registered_key_is_refused() {
    let signer = signer();
    let original = registration("original");
    let key = KeyPair::from_pem(&original.key.serialize_pem()).unwrap();
    let clusters = [Registration { key, ..registration("copy") }, original];
    let mut hub = HubSecret::default();
    pass(&mut hub, Ok(&signer), 0, &clusters[1..]);
    assert_eq!(pass(&mut hub, Ok(&signer), 0, &clusters)["copy"].reason, Reason::DuplicateKey);
    assert_eq!(ports(&hub), [("original", 10_000)]);
}

#[test]
fn the_self_signed_ca_is_renewed_with_its_key() {
    let (certificate, key) = self_signed("", "", day(0)).unwrap();
    assert_eq!(self_signed(&certificate, &key, day(1800)).unwrap().0, certificate);
    let (renewed, same_key) = self_signed(&certificate, &key, day(1830)).unwrap();
    assert_eq!(same_key, key);
    assert_eq!(Signer::load(&renewed, &key, day(1830)).unwrap().ca().expires(), day(1830 + 3650));
}

#[test]
fn an_unusable_ca_is_refused_with_its_cause() {
    let (ca, key) = self_signed("", "", day(0)).unwrap();
    let other = new_key().unwrap();
    let leaf = signer().issue(Subject::Cluster("a"), &other, DAY, day(0)).unwrap().to_pem();
    for (certificate, key, on, expected) in [
        ("", &*key, 0, "no certificate"),
        (&leaf, &other.serialize_pem(), 0, "not a CA"),
        (&ca, "", 0, "no unencrypted"),
        (&ca, &other.serialize_pem(), 0, "not the key of"),
        (&ca, &key, 4000, "expired"),
    ] {
        let cause = Signer::load(certificate, key, day(on)).err().unwrap();
        assert!(cause.reason == Reason::InvalidCA && cause.message.contains(expected), "{cause}");
    }
}

#[test]
fn an_intermediate_with_any_kind_of_key_signs() {
    let (root, root_key) = self_signed("", "", day(0)).unwrap();
    let issuer =
        rcgen::Issuer::from_ca_cert_pem(&root, KeyPair::from_pem(&root_key).unwrap()).unwrap();
    for algorithm in [&rcgen::PKCS_ECDSA_P384_SHA384, &rcgen::PKCS_ED25519] {
        let key = KeyPair::generate_for(algorithm).unwrap();
        let mut params = rcgen::CertificateParams::default();
        params.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
        let intermediate = params.signed_by(&key, &issuer).unwrap().pem();
        let signer =
            Signer::load(&(intermediate.clone() + &root), &key.serialize_pem(), day(0)).unwrap();

        let mut hub = HubSecret::default();
        pass(&mut hub, Ok(&signer), 0, &[registration("a")]);
        assert!(signer.has_signed(&agents(&hub)));
        assert_eq!(hub.trusted_cas_pem(), intermediate);
    }
}
