//! Finds the commit that `--version` shows.
//!
//! Only the binary's package has this script, so a new commit rebuilds none of the libraries.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

/// Names the commit of a source tree that has no `.git`, as in the image's build.
const VARIABLE: &str = "SEEDGATE_BUILD_COMMIT";

/// The length is fixed, because git's own abbreviation differs between clones.
const DIGITS: usize = 12;

fn main() {
    println!("cargo::rerun-if-env-changed={VARIABLE}");
    let mut version = env::var("CARGO_PKG_VERSION").expect("cargo sets the version");
    if let Some(commit) = from_variable().or_else(from_git) {
        version = format!("{version} ({commit:.DIGITS$})");
    }
    println!("cargo::rustc-env=VERSION_WITH_COMMIT={version}");
}

fn from_variable() -> Option<String> {
    let value = env::var_os(VARIABLE).filter(|value| !value.is_empty())?;
    let commit = value.to_string_lossy().to_lowercase();
    if commit.len() < 7 || !commit.chars().all(|digit| digit.is_ascii_hexdigit()) {
        println!("cargo::error={VARIABLE} is {value:?}: give a commit's hash, of 7 digits or more");
    }
    Some(commit)
}

fn from_git() -> Option<String> {
    let Some(commit) = git(&["rev-parse", "--verify", "HEAD"]) else {
        // While this is missing, cargo asks again at each build. That matters when a checkout and
        // an unpacked crate share a target folder, because they share this script's result.
        watch(Path::new(".git"));
        return None;
    };
    watch(&git_path("HEAD")?);
    let reftable = git_path("reftable")?;
    if reftable.exists() {
        watch(&reftable);
    } else if let Some(branch) = git(&["symbolic-ref", "--quiet", "HEAD"]) {
        // A packed branch has no file until its next commit, which then changes the folder.
        watch(git_path(&branch)?.ancestors().find(|path| path.exists())?);
    }
    Some(commit)
}

fn watch(path: &Path) {
    println!("cargo::rerun-if-changed={}", path.display());
}

/// Where git keeps `name`, which for a worktree is outside the tree.
fn git_path(name: &str) -> Option<PathBuf> {
    git(&["rev-parse", "--git-path", name]).map(PathBuf::from)
}

/// Asks only the package's own repository. One further up would be another project's.
fn git(args: &[&str]) -> Option<String> {
    let output = Command::new("git").arg("--git-dir=.git").args(args).output().ok()?;
    let text = String::from_utf8(output.stdout).ok()?;
    output.status.success().then(|| text.trim_end().to_owned())
}
