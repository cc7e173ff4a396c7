//! The two binaries, and the release's source.

use std::env;
use std::path::PathBuf;

use seedgate_harness::process::{self, Output};
use seedgate_kube_harness::fleet::Release;
use tokio::process::Command;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Version {
    Released,
    Current,
}

impl Version {
    pub(crate) fn command(self) -> Command {
        match self {
            Self::Released => Command::new(from_script("SEEDGATE_TEST_RELEASE_BIN")),
            Self::Current => Command::new(env!("CARGO_BIN_EXE_seedgate")),
        }
    }

    /// Runs the binary with these words, and `input` on stdin.
    pub(crate) async fn output(self, words: &str, input: &str) -> Output {
        process::output(self.command().args(words.split_whitespace()), input.as_bytes()).await
    }

    /// Like [`Self::output`], for a run that must succeed. Returns its stdout.
    pub(crate) async fn run(self, words: &str, input: &str) -> String {
        let done = self.output(words, input).await;
        assert_eq!(done.code, Some(0), "{self:?} fails on `{words}`: {}", done.stderr);
        done.stdout
    }

    /// The number that `--version` prints, as its second word.
    pub(crate) async fn number(self) -> String {
        self.run("--version", "").await.split_whitespace().nth(1).unwrap().into()
    }
}

/// The folder with the release's files.
pub(crate) fn tree() -> PathBuf {
    from_script("SEEDGATE_TEST_RELEASE_TREE")
}

/// The release, for a seed to run.
pub(crate) fn released() -> Release {
    Release { binary: from_script("SEEDGATE_TEST_RELEASE_BIN"), chart: tree().join("deploy/chart") }
}

fn from_script(variable: &str) -> PathBuf {
    let path = env::var_os(variable);
    path.unwrap_or_else(|| panic!("{variable} is not set: run scripts/test-compat")).into()
}

#[tokio::test]
async fn the_binaries_are_not_mixed_up() {
    assert!(Version::Released.number().await.ends_with("-released"));
    assert_eq!(Version::Current.number().await, env!("CARGO_PKG_VERSION"));
}
