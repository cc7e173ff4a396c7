//! Child processes that end with the test, and show their output when it fails.

use std::fs;
use std::process::{ExitStatus, Stdio};

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, waitid};
use tempfile::NamedTempFile;
use tokio::io::AsyncWriteExt;
use tokio::process::{Child, Command};

use crate::usage::Usage;
use crate::wait;

/// A program that runs in the background until it is dropped.
pub struct Process {
    name: String,
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Process {
    /// Starts `command`, with its output going to files.
    pub fn start(command: &mut Command) -> Self {
        Self::start_with(command, |_| ())
    }

    /// Like [`Self::start`], but `adjust` may redirect the standard streams again.
    pub fn start_with(command: &mut Command, adjust: impl FnOnce(&mut Command)) -> Self {
        let name = format!("{:?}", command.as_std().get_program());
        let stdout = NamedTempFile::new().unwrap();
        let stderr = NamedTempFile::new().unwrap();
        command.stdin(Stdio::null()).kill_on_drop(true);
        command.stdout(stdout.reopen().unwrap()).stderr(stderr.reopen().unwrap());
        adjust(command);
        let child = command.spawn().unwrap_or_else(|error| panic!("cannot run {name}: {error}"));
        Self { name, child, stdout, stderr }
    }

    /// The process's id.
    pub fn id(&self) -> u32 {
        self.child.id().unwrap_or_else(|| panic!("{} has exited", self.name))
    }

    /// All that it has written to stdout.
    pub fn stdout(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.stdout).unwrap()).into_owned()
    }

    /// All that it has written to stderr.
    pub fn stderr(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.stderr).unwrap()).into_owned()
    }

    /// Waits until `text` appears on either stream.
    pub async fn until_output(&self, text: &str) {
        let written = async || self.stderr().contains(text) || self.stdout().contains(text);
        wait::until(&format!("{} writes {text:?}", self.name), written).await;
    }

    /// What the kernel knows of it.
    pub fn usage(&self) -> Usage {
        Usage(self.id())
    }

    /// Sends it a signal.
    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_raw(self.id() as i32).unwrap(), signal).unwrap();
    }

    /// Whether it still runs.
    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    /// Waits until it exits.
    pub async fn exit(&mut self) -> ExitStatus {
        wait::within(&format!("{} exits", self.name), self.child.wait()).await.unwrap()
    }

    /// Ends it with SIGKILL, and waits for that.
    pub async fn kill(&mut self) {
        self.child.kill().await.unwrap();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Waiting for the exit frees its ports for the next process of the test.
        if let Some(id) = self.child.id() {
            let pid = Pid::from_raw(id as i32).unwrap();
            _ = self.child.start_kill();
            _ = waitid(WaitId::Pid(pid), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT);
        }
        if !std::thread::panicking() {
            return;
        }
        for output in [self.stdout(), self.stderr()].iter().filter(|output| !output.is_empty()) {
            let lines: Vec<&str> = output.lines().collect();
            let tail = lines[lines.len().saturating_sub(20)..].join("\n");
            eprintln!("--- last output of {}\n{tail}", self.name);
        }
    }
}

/// How a finished program ended, and what it wrote.
#[derive(Debug)]
pub struct Output {
    /// Its exit code, unless a signal ended it.
    pub code: Option<i32>,
    /// What it wrote to stdout.
    pub stdout: String,
    /// What it wrote to stderr.
    pub stderr: String,
}

/// Runs `command` to its end with `input` on stdin.
pub async fn output(command: &mut Command, input: &[u8]) -> Output {
    let what = format!("{:?} exits", command.as_std());
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.kill_on_drop(true).spawn().unwrap();
    let mut stdin = child.stdin.take().unwrap();
    // A program may exit without reading all of its input.
    let feed = async move { _ = stdin.write_all(input).await };
    let ((), done) =
        wait::within(&what, async { tokio::join!(feed, child.wait_with_output()) }).await;
    let done = done.unwrap();
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    Output { code: done.status.code(), stdout: text(&done.stdout), stderr: text(&done.stderr) }
}

/// Runs `command`, which must succeed, and returns its stdout.
pub async fn run(command: &mut Command) -> String {
    let done = output(command, b"").await;
    assert_eq!(done.code, Some(0), "{:?} failed: {}", command.as_std(), done.stderr);
    done.stdout
}
