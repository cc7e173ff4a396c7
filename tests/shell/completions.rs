//! Completions, in a real bash.

use std::{fs, io};

use seedgate_harness::process::{output, run};
use seedgate_harness::proxy::seedgate;
use seedgate_harness::tools;

/// Calls the function that is registered for `seedgate`, as bash does when Tab is pressed.
const PRESS_TAB: &str = r#"
    source /dev/stdin
    COMP_WORDS=("$@")
    COMP_CWORD=$(($# - 1))
    [[ $(complete -p seedgate) =~ -F\ ([^ ]+) ]]
    "${BASH_REMATCH[1]}" seedgate "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
    echo "${COMPREPLY[*]}"
"#;

#[tokio::test]
async fn bash_completes_commands_flags_and_values() {
    for (line, expected) in [
        ("seedgate ser", "serve"),
        ("seedgate serve --sni-p", "--sni-port"),
        ("seedgate serve --access-log t", "text"),
        ("seedgate manifests --workload da", "daemonset"),
        ("seedgate manifests forward --im", "--image"),
        ("seedgate completions z", "zsh"),
    ] {
        assert_eq!(complete(line).await, expected, "{line}");
    }
}

#[tokio::test]
async fn bash_knows_every_command_of_the_help() {
    let offered = complete("seedgate ").await;
    for command in crate::commands().await {
        assert!(offered.split(' ').any(|word| word == command), "{command}: {offered}");
        let flags = complete(&format!("seedgate {command} --hel")).await;
        assert_eq!(flags, "--help", "{command}");
    }
}

#[tokio::test]
async fn an_unknown_shell_is_refused_with_the_known_ones() {
    let done = output(seedgate("").args(["completions", "csh"]), b"").await;
    assert!(done.code == Some(2) && done.stderr.contains("bash, elvish, fish"), "{done:?}");
}

#[tokio::test]
async fn a_reader_that_has_left_is_no_error_and_a_full_disk_is() {
    let mut command = seedgate("");
    command.args(["completions", "bash"]);
    let (_, without_reader) = io::pipe().unwrap();
    assert_eq!(command.stdout(without_reader).status().await.unwrap().code(), Some(0));
    let full = fs::File::create("/dev/full").unwrap();
    assert_eq!(command.stdout(full).status().await.unwrap().code(), Some(2));
}

async fn complete(line: &str) -> String {
    let script = run(seedgate("").args(["completions", "bash"])).await;
    let mut bash = tools::command("bash");
    bash.args(["-c", PRESS_TAB, "bash"]).args(line.split(' '));
    let done = output(&mut bash, script.as_bytes()).await;
    assert_eq!(done.stderr, "", "{line}");
    done.stdout.trim_end().into()
}
