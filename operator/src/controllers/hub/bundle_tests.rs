use super::super::signer::self_signed;
use super::*;

const DAY: Duration = Duration::from_secs(24 * 3600);
const LIFETIME: Duration = Duration::from_secs(80 * 24 * 3600);

fn day(number: u32) -> Timestamp {
    Timestamp::from_second(1_800_000_000).unwrap() + DAY * number
}

fn signer() -> Signer {
    let (certificate, key) = self_signed("", "", day(0)).unwrap();
    Signer::load(&certificate, &key, day(0)).unwrap()
}

fn applicant(id: &str) -> Applicant {
    Applicant { id: id.into(), name: format!("tenant/{id}"), key: new_key().ok(), port: None }
}

/// One pass, through a Secret.
fn pass(
    bundle: &mut Bundle,
    signer: Result<&Signer, &Fault>,
    on: u32,
    applicants: &[Applicant],
) -> BTreeMap<String, Fault> {
    let terms = Terms { signer, lifetime: LIFETIME, now: day(on) };
    assert_eq!(bundle.renew(&["hub.example.com".into()], terms).is_ok(), signer.is_ok());
    let refused = bundle.admit(applicants, terms);
    let mut secret = Secret::default();
    bundle.write(&mut secret);
    assert!(secret.data.iter().flatten().map(|(_, bytes)| bytes.0.len()).sum::<usize>() < 1 << 20);
    *bundle = Bundle::read(&secret);
    refused
}

fn ports(bundle: &Bundle) -> Vec<(&str, u16)> {
    bundle.registry.clusters.iter().map(|cluster| (&*cluster.id, cluster.port)).collect()
}

fn agents(bundle: &Bundle) -> Certificate {
    Certificate::from_pem(&bundle.registry.clusters[0].certificate).unwrap()
}

#[test]
fn nothing_changes_until_half_of_the_lifetime_is_over() {
    let (signer, clusters, mut bundle) = (signer(), [applicant("a")], Bundle::default());
    pass(&mut bundle, Ok(&signer), 0, &clusters);
    let first = bundle.clone();
    pass(&mut bundle, Ok(&signer), 39, &clusters);
    assert_eq!(bundle, first);

    pass(&mut bundle, Ok(&signer), 41, &clusters);
    assert_eq!(bundle.certificate.as_ref().unwrap().expires(), day(121));
    assert_eq!(agents(&bundle).expires(), day(121));
    assert!(agents(&bundle).is_for(clusters[0].key.as_ref().unwrap()));
}

#[test]
fn a_port_is_kept_for_life_and_rests_afterwards() {
    let (signer, mut bundle) = (signer(), Bundle::default());
    pass(&mut bundle, Ok(&signer), 0, &[applicant("a"), applicant("b")]);
    pass(&mut bundle, Ok(&signer), 0, &[applicant("a")]);
    pass(&mut bundle, Ok(&signer), 0, &[applicant("c"), applicant("a")]);
    assert_eq!(ports(&bundle), [("c", 10_002), ("a", 10_000)]);

    bundle.notes.last_port = PORTS.end - 1;
    pass(&mut bundle, Ok(&signer), 0, &[applicant("a"), applicant("d")]);
    assert_eq!(ports(&bundle), [("a", 10_000), ("d", 10_001)]);
}

#[test]
fn ports_come_back_from_the_statuses_but_never_twice() {
    let with = |id, port| Applicant { port: Some(port), ..applicant(id) };
    let clusters = [applicant("new"), with("a", 10_007), with("thief", 10_007), with("odd", 8002)];
    let mut bundle = Bundle::default();
    pass(&mut bundle, Ok(&signer()), 0, &clusters);
    assert_eq!(
        ports(&bundle),
        [("new", 10_008), ("a", 10_007), ("thief", 10_009), ("odd", 10_010)]
    );
}

#[test]
fn agents_trust_a_new_ca_before_the_hub_uses_it() {
    let (old, new, clusters, mut bundle) =
        (signer(), signer(), [applicant("a")], Bundle::default());
    pass(&mut bundle, Ok(&old), 0, &clusters);
    pass(&mut bundle, Ok(&new), 39, &clusters);
    assert!(new.has_signed(&agents(&bundle)));
    assert_eq!(bundle.trust, [new.ca().clone(), old.ca().clone()]);

    pass(&mut bundle, Ok(&new), 59, &clusters);
    assert!(old.has_signed(bundle.certificate.as_ref().unwrap()));
    pass(&mut bundle, Ok(&new), 61, &clusters);
    assert!(new.has_signed(bundle.certificate.as_ref().unwrap()));
    assert_eq!(bundle.trust.len(), 2);
    pass(&mut bundle, Ok(&new), 81, &clusters);
    assert_eq!(bundle.trust, [new.ca().clone()]);
}

#[test]
fn without_a_signer_clusters_stay_and_can_still_be_revoked() {
    let mut clusters = vec![applicant("stays"), applicant("rekeyed"), applicant("deleted")];
    let mut bundle = Bundle::default();
    pass(&mut bundle, Ok(&signer()), 0, &clusters);
    clusters.splice(1.., [applicant("rekeyed")]);
    let fault = Fault::new("InvalidCA", "");
    let refused = pass(&mut bundle, Err(&fault), 50, &clusters);
    assert_eq!(ports(&bundle), [("stays", 10_000)]);
    assert_eq!(refused, [("rekeyed".into(), fault)].into());
}

#[test]
fn a_full_hub_refuses_the_newest_and_fits_its_secret() {
    let clusters: Vec<_> = (0..1500).map(|number| applicant(&format!("{number:036}"))).collect();
    let mut bundle = Bundle::default();
    let refused = pass(&mut bundle, Ok(&signer()), 0, &clusters);
    assert!(bundle.registry.clusters.len() > 1000, "{}", bundle.registry.clusters.len());
    assert_eq!(refused[&clusters[1499].id].reason, "HubFull");
}

#[test]
fn an_older_cluster_that_comes_late_to_a_full_hub_pushes_nobody_out() {
    let large = |id| Applicant { name: "n".repeat(MAX_REGISTRY / 2), ..applicant(id) };
    let (signer, clusters, mut bundle) = (signer(), ["old", "new"].map(large), Bundle::default());
    pass(&mut bundle, Ok(&signer), 0, &clusters[1..]);
    assert_eq!(pass(&mut bundle, Ok(&signer), 0, &clusters)["old"].reason, "HubFull");
    assert_eq!(ports(&bundle), [("new", PORTS.start)]);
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
    for (certificate, key, on, cause) in [
        ("", &*key, 0, "no certificate"),
        (&leaf, &other.serialize_pem(), 0, "not a CA"),
        (&ca, "", 0, "no unencrypted"),
        (&ca, &other.serialize_pem(), 0, "not the key of"),
        (&ca, &key, 4000, "expired"),
    ] {
        let fault = Signer::load(certificate, key, day(on)).err().unwrap();
        assert!(fault.reason == "InvalidCA" && fault.message.contains(cause), "{fault}");
    }
}

#[test]
fn an_intermediate_with_any_kind_of_key_signs() {
    let (root, root_key) = self_signed("", "", day(0)).unwrap();
    let issuer =
        rcgen::Issuer::from_ca_cert_pem(&root, KeyPair::from_pem(&root_key).unwrap()).unwrap();
    for algorithm in [&rcgen::PKCS_ECDSA_P384_SHA384, &rcgen::PKCS_ED25519] {
        let (key, mut params) =
            (KeyPair::generate_for(algorithm).unwrap(), rcgen::CertificateParams::default());
        params.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
        let intermediate = params.signed_by(&key, &issuer).unwrap().pem();
        let signer =
            Signer::load(&(intermediate.clone() + &root), &key.serialize_pem(), day(0)).unwrap();

        let mut bundle = Bundle::default();
        pass(&mut bundle, Ok(&signer), 0, &[applicant("a")]);
        assert!(signer.has_signed(&agents(&bundle)));
        assert_eq!(bundle.trust(), intermediate);
    }
}
