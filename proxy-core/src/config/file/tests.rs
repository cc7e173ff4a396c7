use super::*;
use crate::config::{AllowList, BackendGroup, HostName, Origin, ProxyVersion};

const FULL: &str = r#"routes:
  - name: cluster-a
    sni: [A.seed.example.com., "*.a.example.com"]
    tunnel: apiserver-external.cluster-a.svc.cluster.local:443
    port: 30443
    backends: ["10.0.0.5:6443", "[fd00::5]:6443", "api.internal.:6443"] # a comment
    allowFrom: [192.0.2.0/24]
    maxConnections: 5000
    sendProxyProtocol: v2
    healthCheck: /readyz
"#;

fn full() -> FileRoute {
    let mut config = empty("cluster-a");
    let hosts = ["a.seed.example.com", "*.a.example.com"];
    config.sni = hosts.map(|host| host.parse::<HostName>().unwrap().into()).into();
    config.tunnel = vec!["apiserver-external.cluster-a.svc.cluster.local:443".parse().unwrap()];
    config.port = Some(30443);
    let addresses = ["10.0.0.5:6443", "[fd00::5]:6443"];
    config.backends[0].addresses = addresses.map(|address| address.parse().unwrap()).into();
    config.policy.allow_from = "192.0.2.0/24".parse().ok();
    config.policy.max_connections = Some(5000);
    config.policy.send_proxy_protocol = Some(ProxyVersion::V2);
    config.policy.health_check = "/readyz".parse().ok();
    FileRoute { config, named_backends: vec!["api.internal.:6443".into()] }
}

fn empty(name: &str) -> RouteConfig {
    let mut config = RouteConfig::new(name.into(), Origin::of_static_route(name).into());
    config.backends = vec![BackendGroup::new(Vec::new())];
    config
}

#[test]
fn every_field_is_read_however_the_file_was_saved() {
    let windows = format!("\u{feff}{}", FULL.replace('\n', "\r\n"));
    let utf16 =
        |unit: fn(u16) -> [u8; 2]| windows.encode_utf16().flat_map(unit).collect::<Vec<_>>();
    let marked = format!("---\n{FULL}---\n");
    let saved = [utf16(u16::to_le_bytes), utf16(u16::to_be_bytes), marked.into(), FULL.into()];
    for bytes in saved.iter().map(Vec::as_slice).chain([windows.as_bytes()]) {
        assert_eq!(parse(bytes), Ok(vec![full()]));
    }
}

#[test]
fn json_is_read_also_with_tabs() {
    let json = "{\n\t\"routes\": [\n\t\t{\"name\": \"a\", \"port\": 1, \"backends\": []}\n\t]\n}";
    assert_eq!(parse(json.as_bytes()).unwrap()[0].config.port, Some(1));
}

#[test]
fn what_is_rendered_is_read_back() {
    let mut closed = empty("null");
    closed.policy.allow_from = "".parse().ok();
    for entries in [vec![], vec![full(), FileRoute::new(closed)]] {
        assert_eq!(parse(render(&entries).as_bytes()), Ok(entries));
    }
}

#[test]
fn only_an_explicit_empty_list_clears_the_table() {
    assert_eq!(parse(b"routes: []"), Ok(vec![]));
    for text in ["", "\n", "# soon\n", "routes:\n", "{}", "---\n"] {
        assert!(
            parse(text.as_bytes()).unwrap_err().to_string().contains("`routes: []`"),
            "{text:?}"
        );
    }
}

#[test]
fn an_allow_list_that_was_left_blank_denies_everyone_and_is_reported() {
    let entries = parse(FULL.replace("[192.0.2.0/24]", "").as_bytes()).unwrap();
    assert_eq!(entries[0].config.policy.allow_from, Some(AllowList::default()));
    assert_eq!(entries[0].warnings()[0].reason, Reason::EmptyAllowList);
}

#[test]
fn an_error_is_named_with_its_line() {
    let second = |field: &str| format!("/readyz\n  - {{name: b, backends: [], {field}}}");
    for (from, to, line, cause) in [
        ("sni:", "sin:", 3, "sin"),
        ("name: ", "name:\u{a0}", 2, r"name:\u{a0}cluster-a"),
        ("A.seed", "A seed", 3, "has a character"),
        ("local:443", "local", 4, "has no port"),
        ("30443", "70000", 5, ""),
        ("30443", "0", 5, "nonzero"),
        ("10.0.0.5", "10.0.5", 6, "bad IPv4 address"),
        ("2.0/24", "2.0/33", 7, "neither a CIDR"),
        ("5000", "5000\n    port: 1", 9, "port"),
        ("v2", "v3", 9, "use v1 or v2"),
        ("v2", "v2\n\0", 10, "not UTF-8"),
        ("/readyz", "readyz", 10, "use tcp, or an HTTPS path"),
        ("10.0.0.5", "https://10.0.0.5", 6, "write it as host:port"),
        ("/readyz", &second("port: 30443"), 11, "port 30443 belongs to the route at line 2"),
        ("/readyz", &second("sni: a.SEED.example.com"), 11, "a.seed.example.com belongs"),
    ] {
        let error = parse(FULL.replace(from, to).as_bytes()).unwrap_err().to_string();
        assert!(error.contains(cause) && error.contains(&format!("line {line}")), "{to}: {error}");
    }
}

#[test]
fn a_value_that_yaml_misreads_without_quotes_is_named() {
    for (fields, line, value) in [
        ("sni: *.a.test", 3, "*.a.test"),
        ("sni: [b.test, *.a.test] # two", 3, "*.a.test"),
        ("sni: [*.a.test]", 3, "*.a.test"),
        ("backends:\n  - [fd00::5]:6443", 4, "[fd00::5]:6443"),
        ("backends: [[fd00::5]:6443]", 3, "[fd00::5]:6443"),
        ("backends: [fd00::5]:6443", 3, "[fd00::5]:6443"),
    ] {
        let error = parse(format!("routes:\n- name: a\n  {fields}\n").as_bytes()).unwrap_err();
        let advice = format!("YAML gives the start of {value:?} a meaning of its own: quote it");
        assert_eq!(error.to_string(), format!("line {line}: {advice}"));
    }
}

#[test]
fn text_in_another_encoding_is_refused_with_its_line() {
    for (bytes, message) in [
        (&b"routes: []\n# caf\xe9\n"[..], "line 2 is not UTF-8 text"),
        (b"r\0o\0", "line 1 is not UTF-8 text"),
        (b"\xff\xfea\0\n\0b", "line 2 is not UTF-16LE text"),
    ] {
        let error = parse(bytes).unwrap_err().to_string();
        assert_eq!(error, format!("{message}: save the file as UTF-8"));
    }
}

#[test]
fn many_routes_may_share_one_anchor() {
    let first = "routes:\n- {name: a, backends: &shared ['10.0.0.1:1']}\n".to_owned();
    let text =
        (0..500).fold(first, |text, n| text + &format!("- {{name: r{n}, backends: *shared}}\n"));
    assert_eq!(parse(text.as_bytes()).unwrap()[500].config.addresses().count(), 1);
}

#[test]
fn a_repeated_value_counts_once_and_the_order_stays() {
    let text = "routes: [{name: a, sni: [b, a, B.], backends: [], allowFrom: ['::1', '::1/128']}]";
    let route = parse(text.as_bytes()).unwrap().remove(0).config;
    assert_eq!(Vec::from_iter(route.sni.iter().map(|name| name.host.as_str())), ["b", "a"]);
    assert_eq!(route.policy.allow_from.unwrap().networks().len(), 1);
}

#[test]
fn a_file_past_a_limit_is_refused_with_that_limit() {
    let shared = |value: String, aliases: usize| {
        let first = format!("routes:\n- {{name: a, backends: [], allowFrom: &a {value}}}\n");
        first + &"- {name: b, backends: [], allowFrom: *a}\n".repeat(aliases)
    };
    let list = |count: usize| format!("[{}]", "'',".repeat(count));
    let limits = YamlLimits { nodes: 2000, text_mebibytes: 1, repeats: 1000 };
    for (text, limit) in [
        (shared(format!("'{}::1'", "\u{3000}".repeat(1 << 14)), 22), "1 MiB of text"),
        (shared(list(100), 11), "1000 repeated keys and values"),
        (format!("routes: [{{allowFrom: {}}}]", list(2000)), "2000 keys and values"),
    ] {
        let error = parse_document(&text, limits).err().expect(limit).to_string();
        assert_eq!(error, format!("with its aliases written out, it has more than {limit}"));
    }
    let error = parse(&vec![b' '; MAX_SIZE + 1]).unwrap_err().to_string();
    assert_eq!(error, "it is larger than the limit of 16 MiB");
}
