//! An agent whose only way out is a real SOCKS proxy.

use seedgate_harness::process::Process;
use seedgate_harness::proxy::seedgate;
use seedgate_harness::traffic::{Echo, Peer};
use seedgate_harness::tunnel::Hub;
use seedgate_harness::{net, tools};
use tokio::net::TcpStream;

#[test]
fn an_agent_goes_out_through_socks_with_a_password_that_has_an_at_sign() {
    net::isolated(async {
        let words = "-i 127.0.0.1 -p 1080 -u user -P made@up";
        let socks = Process::start(tools::command("microsocks").args(words.split(' ')));
        let echo = Echo::start("a");
        let hub = Hub::start(seedgate(""), &["a"], "").await;
        let mut command = seedgate("");
        command.env("SEEDGATE_HTTP_PROXY", "socks5://user:made@up@127.0.0.1");
        let agent = hub.agent(command, 0, echo.address).await;

        let mut client = Peer::tcp(TcpStream::connect(hub.clusters[0].address).await.unwrap());
        assert_eq!(client.rx.exact(2).await.unwrap(), b"a\n");
        socks.until_output(&format!("connected to {}", hub.address)).await;
        assert!(!agent.process.stderr().contains("made"));
    });
}
