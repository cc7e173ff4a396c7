//! The commit in `--version`. The build script is tried in a crate that only prints its result.

use std::fs;
use std::path::Path;

use seedgate_harness::process::{Output, output, run};
use seedgate_harness::proxy::seedgate;
use seedgate_harness::tools;
use tempfile::TempDir;
use tokio::process::Command;

const VARIABLE: &str = "SEEDGATE_BUILD_COMMIT";

#[tokio::test]
async fn the_long_flag_adds_the_commit_to_what_the_short_one_prints() {
    for (command, name) in [(&[][..], "seedgate"), (&["envoy"], "seedgate-envoy")] {
        let short = run(seedgate("").args(command).arg("-V")).await;
        assert_eq!(short, format!("{name} {}\n", env!("CARGO_PKG_VERSION")));
        let long = run(seedgate("").args(command).arg("--version")).await;
        assert_eq!(long, format!("{name} {}\n", env!("VERSION_WITH_COMMIT")));
    }
}

#[tokio::test]
async fn the_commit_follows_a_checkout_and_its_worktree() {
    let root = repository().await;
    let checkout = root.path().join("checkout");
    let worktree = root.path().join("worktree");
    git(&checkout, "worktree add -b topic/one ../worktree").await;
    for folder in [&checkout, &worktree] {
        assert_shows_head(folder).await;
        for change in [
            "commit --allow-empty -m loose",
            "pack-refs --all",
            "commit --allow-empty -m packed",
            "checkout --detach HEAD~",
        ] {
            git(folder, change).await;
            assert_shows_head(folder).await;
        }
        let again = build_and_run(folder, "").await;
        assert!(!again.stderr.contains("Compiling"), "nothing has changed: {again:?}");
    }
}

#[tokio::test]
async fn without_a_repository_of_its_own_only_the_variable_gives_a_commit() {
    let root = repository().await;
    let unpacked = root.path().join("checkout/unpacked");
    write_crate(&unpacked);
    assert_eq!(build_and_run(&unpacked, "").await.stdout, "1.2.3");
    assert_eq!(build_and_run(&unpacked, "0123456789abcdef").await.stdout, "1.2.3 (0123456789ab)");

    let refused = build_and_run(&unpacked, "main").await;
    let message = format!("{VARIABLE} is \"main\": give a commit's hash");
    assert!(refused.code != Some(0) && refused.stderr.contains(&message), "{refused:?}");
}

/// A folder whose `checkout` holds the crate, in one commit.
async fn repository() -> TempDir {
    let root = tempfile::tempdir().unwrap();
    let checkout = root.path().join("checkout");
    write_crate(&checkout);
    for words in ["init", "add .", "commit -m first"] {
        git(&checkout, words).await;
    }
    root
}

fn write_crate(folder: &Path) {
    fs::create_dir_all(folder.join("src")).unwrap();
    for (name, text) in [
        ("Cargo.toml", "package = { name = 'shows', version = '1.2.3', edition = '2024' }"),
        ("build.rs", include_str!("../../build.rs")),
        ("src/main.rs", r#"fn main() { print!(env!("VERSION_WITH_COMMIT")) }"#),
    ] {
        fs::write(folder.join(name), text).unwrap();
    }
}

async fn assert_shows_head(folder: &Path) {
    let head = git(folder, "rev-parse HEAD").await;
    let done = build_and_run(folder, "").await;
    assert_eq!(done.stdout, format!("1.2.3 ({head:.12})"), "{}", done.stderr);
}

async fn build_and_run(folder: &Path, variable: &str) -> Output {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["run", "--offline", "--target-dir=target"]).env(VARIABLE, variable);
    output(cargo.current_dir(folder), b"").await
}

async fn git(folder: &Path, words: &str) -> String {
    let mut git = tools::command("git");
    // A hook that runs the tests sets variables that would point git at the project's repository.
    git.env_clear().args(["-c", "user.name=test", "-c", "user.email=test@example.com"]);
    run(git.args(words.split(' ')).current_dir(folder)).await
}
