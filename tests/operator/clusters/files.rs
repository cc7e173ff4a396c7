//! `seedgate hub` and `seedgate agent` without Kubernetes.

use std::fs;

use rustix::process::Signal;
use seedgate_harness::tunnel::Tunnel;
use seedgate_harness::{process, proxy, wait};
use seedgate_kube_harness::fleet::Release;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

#[tokio::test]
async fn both_ends_finish_their_connections_after_sigterm() {
    for hub_stops in [true, false] {
        let target = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let mut tunnel = Tunnel::start(seedgate, target.local_addr().unwrap()).await;
        let mut client = TcpStream::connect(tunnel.address).await.unwrap();
        let (mut server, _) = wait::within("the agent dials", target.accept()).await.unwrap();

        let stopping = if hub_stops { &mut tunnel.hub } else { &mut tunnel.agent };
        stopping.signal(Signal::TERM);
        stopping.until_output("draining").await;
        client.shutdown().await.unwrap();
        tokio::spawn(async move { server.write_all(&vec![7; 4 << 20]).await });
        assert_eq!(
            wait::within("the reply ends", client.read_to_end(&mut Vec::new())).await.unwrap(),
            4 << 20
        );
        assert!(stopping.exit().await.success());
        assert!(!stopping.stderr().contains("time is up"));
    }
}

#[tokio::test]
async fn the_folders_are_followed_and_readiness_follows_the_tunnel() {
    let target = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let tunnel = Tunnel::start(seedgate, target.local_addr().unwrap()).await;
    let [hub, agent] = tunnel.folders.each_ref().map(|folder| folder.path());
    let answers = async |end: usize, path: &str, status: u16, text: &str| {
        let says = async || {
            let reply = proxy::get(tunnel.health_ports[end], path).await;
            reply.is_some_and(|reply| reply.0 == status && reply.1.contains(text))
        };
        wait::until(&format!("{path} says {status} {text}"), says).await;
    };
    answers(0, "/metrics", 200, r#"seedgate_hub_agents{cluster="cluster"} 1"#).await;
    answers(1, "/readyz", 200, "").await;

    let trust = tunnel.ca.pem() + &seedgate_harness::pki::Ca::new("next").pem();
    // As Windows PowerShell's `>` saves it.
    let saved: Vec<u8> =
        format!("\u{feff}{trust}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    fs::write(hub.join("ca.crt"), saved).unwrap();
    wait::until("the agent has stored the new CA", async || {
        fs::read_to_string(agent.join("ca.crt")).unwrap() == trust
    })
    .await;

    fs::write(hub.join("clusters.json"), "{").unwrap();
    tunnel.hub.until_output("clusters.json: EOF while parsing").await;
    answers(0, "/metrics", 200, r#"seedgate_hub_agents{cluster="cluster"} 1"#).await;
    fs::write(hub.join("clusters.json"), r#"{"clusters": []}"#).unwrap();
    answers(1, "/readyz", 503, "").await;
    answers(1, "/livez", 200, "").await;
}

#[tokio::test]
async fn the_health_ports_close_their_oldest_idle_connection() {
    let target = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let tunnel = Tunnel::start(seedgate, target.local_addr().unwrap()).await;
    for port in tunnel.health_ports {
        let mut idle = Vec::new();
        for _ in 0..600 {
            idle.push(TcpStream::connect(("127.0.0.1", port)).await.unwrap());
        }
        assert_eq!(proxy::get(port, "/livez").await.unwrap().0, 200);
        // One that is still open would answer.
        _ = idle[0].write_all(b"GET /livez HTTP/1.1\r\nHost: a\r\n\r\n").await;
        assert!(wait::within("it ends", idle[0].read_u8()).await.is_err());
    }
}

#[tokio::test]
async fn a_bad_start_names_its_cause() {
    let empty = tempfile::tempdir().unwrap();
    for (words, cause) in [
        ("hub --dir=.", "ca.crt: missing or empty"),
        ("hub --dir=missing", "missing: No such file"),
        ("agent --dir=. --hub=hub.test", "has no port"),
        ("agent --dir=. --hub=hub.test:443", "pass --target"),
        (
            "agent --dir=. --hub=hub.test:443 --http-proxy=ftp://me:hunter2@p.test",
            "http://host:port",
        ),
    ] {
        let mut command = seedgate();
        command.current_dir(&empty).env_remove("KUBERNETES_SERVICE_HOST");
        let done =
            process::output(command.args(words.split(' ')).arg("--health-port=0"), b"").await;
        assert!(
            done.code == Some(2) && done.stderr.contains(cause) && !done.stderr.contains("hunter2"),
            "{done:?}"
        );
    }
}

fn seedgate() -> tokio::process::Command {
    Release::current().command()
}
