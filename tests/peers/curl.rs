//! The lines that the demo prints work as they stand.

use rustix::process::Signal;
use seedgate_harness::process::{Process, output, run};
use seedgate_harness::proxy::seedgate;
use seedgate_harness::{net, tools};

#[test]
fn the_demos_curl_lines_work_and_ctrl_c_cleans_up() {
    net::isolated(async {
        let mut demo = Process::start(seedgate("").arg("demo"));
        demo.until_output("Ctrl-C").await;
        let shown = demo.stdout();
        let lines: Vec<&str> =
            shown.lines().filter_map(|line| line.strip_prefix("  curl ")).collect();
        let expected = [
            "hello from cluster-b",
            "hello from cluster-b",
            "hello from cluster-a",
            "ok",
            "seedgate_bytes_total",
        ];
        assert_eq!(lines.len(), expected.len());
        for (line, expected) in lines.iter().zip(expected) {
            let answer = run(tools::command("curl").arg("-fsS").args(line.split(' '))).await;
            assert!(answer.contains(expected), "{line}: {answer}");
        }

        let unknown = ["--resolve", "nobody.test:6443:127.0.0.1", "https://nobody.test:6443/"];
        let refused = output(tools::command("curl").args(unknown), b"").await;
        assert!(refused.stderr.contains("unrecognized name"), "{refused:?}");

        demo.signal(Signal::INT);
        assert!(demo.exit().await.success());
        let certificate = lines[0].split(' ').nth(1).unwrap();
        assert!(!std::path::Path::new(certificate).exists());
    });
}
