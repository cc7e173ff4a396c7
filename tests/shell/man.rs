//! The man pages, as a real man shows them.

use std::path::Path;

use seedgate_harness::process::{output, run};
use seedgate_harness::proxy::seedgate;
use seedgate_harness::tools;

#[tokio::test]
async fn every_command_has_a_page_that_man_shows_without_warnings() {
    let root = tempfile::tempdir().unwrap();
    run(seedgate("").arg("man").arg(root.path().join("man1"))).await;

    let overview = page(root.path(), "seedgate").await;
    for command in crate::commands().await {
        let name = format!("seedgate-{command}");
        assert!(overview.contains(&format!("{name}(1)")), "{overview}");
        let text = page(root.path(), &name).await;
        assert!(text.contains(&format!("seedgate {command} ")), "{text}");
    }
    let serve = page(root.path(), "seedgate-serve").await;
    for expected in ["--sni-port", "SEEDGATE_SNI_PORT", "[default: 9002]"] {
        assert!(serve.contains(expected), "{expected}: {serve}");
    }
    assert!(page(root.path(), "seedgate-manifests-forward").await.contains("--image"));
}

#[tokio::test]
async fn a_folder_that_cannot_be_made_is_named() {
    let done = output(seedgate("").args(["man", "/dev/null/man1"]), b"").await;
    let message = "cannot write man pages into /dev/null/man1: Not a directory";
    assert!(done.code == Some(2) && done.stderr.contains(message), "{done:?}");
}

async fn page(root: &Path, name: &str) -> String {
    let mut man = tools::command("man");
    man.args(["--warnings", "--no-hyphenation", "--no-justification", "--manpath"]);
    man.arg(root).arg(name).env("LC_ALL", "C").env("MANWIDTH", "200");
    let done = output(&mut man, b"").await;
    assert!(done.code == Some(0) && done.stderr.is_empty(), "{name}: {}", done.stderr);
    done.stdout
}
