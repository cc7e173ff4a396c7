//! Commands, flags, aliases, variables and defaults.

use seedgate_harness::{process, tools};

use crate::facts::Facts;
use crate::release::{self, Version};

/// The flags that the help leaves out, each with a value.
const HIDDEN: [&str; 3] = ["listen-address=:8001", "envoy-node-name=kube", "log-debug=true"];

#[tokio::test]
async fn every_flag_keeps_its_names_variable_values_and_default() {
    let released = from_help(Version::Released).await;
    released.assert_has(&[
        "serve --sni-port env: SEEDGATE_SNI_PORT",
        "serve --envoy-stats-port default: 8002",
        "serve --splice may take a value",
        "serve --access-log possible values: off",
        "manifests -f takes a value",
        "join --timeout default: 30s",
    ]);
    released.assert_kept_in(&from_help(Version::Current).await);
}

#[tokio::test]
async fn hidden_flags_and_spellings_are_still_taken() {
    let mut grep = tools::command("grep");
    let hidden = process::run(grep.args(["-r", "hide = true"]).arg(release::tree().join("src")));
    assert_eq!(hidden.await.lines().count(), HIDDEN.len(), "HIDDEN must list them all");

    let released = from_trials(Version::Released).await;
    released.assert_has(&[
        "takes `serve --listen-address=:8001`",
        "takes `-envoy-node-name=kube`",
        "takes `hub --log-debug=true`",
        "takes `operator --log-format=console`",
        "reads SEEDGATE_LOG_DEBUG",
    ]);
    released.assert_kept_in(&from_trials(Version::Current).await);
}

#[tokio::test]
async fn the_version_begins_with_the_released_line_and_the_short_flag_adds_nothing() {
    let [released, current] = [Version::Released.number().await, Version::Current.number().await];
    let line = Version::Released.run("--version", "").await.replace(&released, &current);
    // The script builds the release under another name.
    let line = line.replace("seedgate-released", "seedgate");
    assert_eq!(Version::Current.run("-V", "").await, line);
    let long = Version::Current.run("--version", "").await;
    assert!(long.starts_with(line.trim_end()) && long.lines().count() == 1, "{long}");
}

async fn commands(version: Version) -> Vec<String> {
    let help = version.run("-h", "").await;
    let rows = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    let rows = rows.take_while(|row| !row.is_empty()).filter(|row| indent(row) == 2);
    let names = rows.filter_map(|row| row.split_whitespace().next());
    names.filter(|name| *name != "help").map(Into::into).collect()
}

async fn from_help(version: Version) -> Facts {
    let mut facts = Facts::default();
    let number = version.number().await;
    for command in commands(Version::Released).await {
        let help = version.run(&format!("{command} -h"), "").await.replace(&number, "VERSION");
        // The usage shows what is required. It starts with the name of the binary's file.
        let usage = help.lines().find_map(|line| line.strip_prefix("Usage: ")).unwrap();
        facts.add(format!("usage: {}", usage.split_once(' ').unwrap().1));
        for entry in entries(&help) {
            add_flag(&mut facts, &command, &entry);
        }
    }
    facts
}

/// The help of each flag, as one line.
fn entries(help: &str) -> Vec<String> {
    let mut entries: Vec<String> = Vec::new();
    for line in help.lines() {
        let text = line.trim_start();
        if indent(line) <= 6 && text.starts_with('-') {
            entries.push(text.into());
        } else if let Some(entry) = entries.last_mut().filter(|_| indent(line) > 6) {
            entry.push_str("  ");
            entry.push_str(text);
        }
    }
    entries
}

fn add_flag(facts: &mut Facts, command: &str, entry: &str) {
    let (syntax, description) = entry.split_once("  ").unwrap_or((entry, ""));
    let mut names: Vec<&str> = syntax.split([' ', ',']).filter(|it| it.starts_with('-')).collect();
    let mut traits = Vec::new();
    traits.push(match syntax.split_once('<') {
        None => "takes no value".to_owned(),
        Some((before, _)) if before.ends_with('[') => "may take a value".into(),
        Some(_) => "takes a value".into(),
    });

    let description = description.split_whitespace().collect::<Vec<_>>().join(" ");
    let notes = description.split('[').filter_map(|part| part.split_once(']')?.0.split_once(": "));
    for (key, value) in notes {
        match key {
            "alias" | "aliases" => names.extend(value.split(", ")),
            "possible values" => traits.extend(value.split(", ").map(|it| format!("{key}: {it}"))),
            _ => traits.push(format!("{key}: {value}")),
        }
    }
    for name in names {
        traits.iter().for_each(|it| facts.add(format!("{command} {name} {it}")));
    }
}

/// Tries what the help doesn't show. An argument before `-h` is checked, and nothing is run.
async fn from_trials(version: Version) -> Facts {
    let mut facts = Facts::default();
    let spellings = ["log-format=console", "log-format=JSON", "namespaced=T", "envoy-sni-port=443"];
    let commands = commands(Version::Released).await;
    for flag in HIDDEN.iter().chain(&spellings) {
        // Go's flags have one dash, and stock's lists of them name no command.
        let mut trials = vec![format!("-{flag}")];
        for command in &commands {
            trials.extend([format!("{command} --{flag}"), format!("{command} -{flag}")]);
        }
        for words in trials {
            if version.output(&format!("{words} -h"), "").await.code == Some(0) {
                facts.add(format!("takes `{words}`"));
            }
        }
    }

    // The other hidden flags have no effect, so neither have their variables.
    let mut serve = version.command();
    serve.args(["serve", "--routes=/no/such/file"]).env("SEEDGATE_LOG_DEBUG", "perhaps");
    if process::output(&mut serve, b"").await.stderr.contains("'perhaps'") {
        facts.add("reads SEEDGATE_LOG_DEBUG".into());
    }
    facts
}

fn indent(line: &str) -> usize {
    line.len() - line.trim_start().len()
}
