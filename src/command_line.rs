//! Reads the command line, also as the manifests of Kubermatic's nodeport-proxy write it.
//!
//! That proxy is written in Go, whose flags take one dash, and it has no subcommands. Its Envoy is
//! started by the path of a program called `envoy`.

use std::env;
use std::ffi::{OsStr, OsString};
use std::path::Path;

use clap::{Arg, Args, Command, Parser};

/// What `--version` prints after the name. `-V` prints only the number.
const VERSION_WITH_COMMIT: &str = env!("VERSION_WITH_COMMIT");

/// Parses this process's arguments, or exits with a message.
pub(crate) fn parse<T: Parser>() -> T {
    let command = tree::<T>();
    let words = from_go(&command, from_envoy(env::args_os().collect()));
    let matches = command.get_matches_from(words);
    T::from_arg_matches(&matches).unwrap_or_else(|error| error.exit())
}

/// All commands and flags, as the parser, the completions and the man pages know them.
pub(crate) fn tree<T: Parser>() -> Command {
    T::command()
        .long_version(VERSION_WITH_COMMIT)
        .mut_subcommand("envoy", |envoy| envoy.long_version(VERSION_WITH_COMMIT))
        .mut_subcommand("serve", |serve| serve.mut_args(with_variable))
        .mut_subcommand("forward", |forward| forward.mut_args(with_variable))
        // The arguments of two of nodeport-proxy's containers may be joined, and then some flags
        // appear twice.
        .args_override_self(true)
}

/// Parses `flags` and the variables as those of one command, or exits with a message.
pub(crate) fn parse_flags<T: Args>(flags: &[String]) -> T {
    let command = T::augment_args(Command::new("seedgate")).mut_args(with_variable);
    let matches = command.no_binary_name(true).get_matches_from(flags);
    T::from_arg_matches(&matches).unwrap_or_else(|error| error.exit())
}

/// Whether a variable gives a value for `flag`, which is written `--name=value`.
pub(crate) fn has_variable(flag: &str) -> bool {
    let (name, _) = flag.trim_start_matches('-').split_once('=').unwrap_or_default();
    variable_of(name).is_some_and(|variable| env::var_os(variable).is_some())
}

/// Lets `SEEDGATE_SNI_PORT` stand for `--sni-port`, and so on.
fn with_variable(flag: Arg) -> Arg {
    match flag.get_long().and_then(variable_of) {
        Some(variable) => flag.env(variable).hide_env_values(true),
        None => flag,
    }
}

/// The name of the variable for the flag `--long`, unless it has a value that doesn't count.
fn variable_of(long: &str) -> Option<String> {
    let variable = format!("SEEDGATE_{}", long.to_uppercase().replace('-', "_"));
    match env::var(&variable) {
        Ok(value) if value.is_empty() || is_service_link(&value) => None,
        _ => Some(variable),
    }
}

/// The kubelet sets `SEEDGATE_METRICS_PORT=tcp://…` for a Service named `seedgate-metrics`.
fn is_service_link(value: &str) -> bool {
    matches!(value.split_once("://"), Some(("tcp" | "udp" | "sctp", _)))
}

/// The arguments of a program that is called `envoy` are meant for the command of that name.
fn from_envoy(mut words: Vec<OsString>) -> Vec<OsString> {
    let program = words.first().and_then(|path| Path::new(path).file_name());
    if program.is_some_and(|name| name == "envoy") {
        words.splice(..1, ["seedgate".into(), "envoy".into()]);
    }
    words
}

/// Turns Go's `-name` into `--name`. A list that starts with such a flag is meant for `serve`.
fn from_go(command: &Command, mut words: Vec<OsString>) -> Vec<OsString> {
    let serve = command.find_subcommand("serve").expect("serve is a command");
    if words.get(1).is_some_and(|first| is_go_flag(serve, first)) {
        words.insert(1, "serve".into());
    }
    let Some(subcommand) = words.get(1).and_then(|name| command.find_subcommand(name)) else {
        return words;
    };
    for word in &mut words[2..] {
        if is_go_flag(subcommand, word) {
            let mut long = OsString::from("-");
            long.push(&*word);
            *word = long;
        }
    }
    words
}

/// Whether `word` is `-name` or `-name=value`, for a long flag of `command`.
fn is_go_flag(command: &Command, word: &OsStr) -> bool {
    let Some(flag) = word.to_str().and_then(|word| word.strip_prefix('-')) else { return false };
    let name = flag.split_once('=').map_or(flag, |(name, _)| name);
    command.get_arguments().any(|known| {
        let aliases = known.get_all_aliases().unwrap_or_default();
        known.get_long() == Some(name) || aliases.contains(&name)
    })
}
