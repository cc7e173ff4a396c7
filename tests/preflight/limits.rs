//! Input that is too large, or that is made to grow as it is read.

use std::fs::File;

use seedgate_harness::process::{self, Process};
use seedgate_harness::proxy::seedgate;

use crate::{SEED, report, routes};

#[tokio::test]
async fn a_dump_of_a_gibibyte_is_refused_unread() {
    let dump = tempfile::NamedTempFile::new().unwrap();
    dump.as_file().set_len(1 << 30).unwrap();
    for path in [dump.path().to_str().unwrap(), "-"] {
        // With this little memory, only a program that doesn't read can name the limit.
        let mut command = seedgate("prlimit --data=100000000");
        let mut process = Process::start_with(command.args(["routes", "-f", path]), |command| {
            command.stdin(File::open(&dump).unwrap());
        });
        assert_eq!(process.exit().await.code(), Some(2));
        assert!(process.stderr().contains("larger than the limit of 768 MiB"), "{path}");
    }
}

#[tokio::test]
#[ignore = "slow: scripts/test runs it"]
async fn a_pipe_or_a_device_is_read_only_up_to_the_limit() {
    let endless = vec![b' '; 33 << 20];
    for (words, limit) in [
        ("routes --routes -", 16),
        ("routes --routes /dev/zero", 16),
        ("routes -f /dev/zero", 768),
        ("routes --kubeconfig /dev/stdin", 32),
        ("manifests -f -", 4),
    ] {
        let done = process::output(seedgate("").args(words.split(' ')), &endless).await;
        let cause = format!("larger than the limit of {limit} MiB");
        assert!(done.code == Some(2) && done.stderr.contains(&cause), "{words}: {done:?}");
    }
}

#[tokio::test]
#[ignore = "slow: scripts/test runs it"]
async fn a_dump_that_would_grow_as_it_is_read_is_refused() {
    let aliases =
        format!("kind: Service\nx: &a {}\nspec: [{}]", "a".repeat(1 << 20), "*a,".repeat(5000));
    let values = format!(r#"{{"kind": "Service", "spec": [{}1]}}"#, "1,".repeat(500_000));
    let objects = format!("[{}{{}}]", "{},".repeat(5_000_000));
    for (input, cause) in [
        (aliases, "expands to too much"),
        (values, "more than 500000 values"),
        (objects, "more than 5000000 objects"),
    ] {
        let done = routes("-f -", input).await;
        assert!(done.code == Some(2) && done.stderr.contains(cause), "{cause}: {done:?}");
    }
}

#[tokio::test]
async fn a_list_counts_by_its_kind_wherever_that_stands() {
    let expected = report("-f -", SEED).await;
    let foreign = "---\nitems: [{kind: Service, metadata: {name: Bad}}, 'text']\nkind: Basket\n";
    assert_eq!(report("-f -", format!("{SEED}{foreign}")).await, expected);

    let item = "{metadata: {name: a, annotations: {nodeport-proxy.k8s.io/expose: Tunneling}}, \
                spec: {ports: [{port: 1}]}}";
    let late = report("-f -", format!("items: [{item}]\nkind: ServiceList")).await;
    assert_eq!(late["routes"][0]["name"], "default/a:1");
}
