//! Reads the command line, also as the stock proxy's manifests write it.

use std::env;
use std::ffi::OsString;

use clap::{Arg, Command, Parser};

/// Parses this process's arguments, or exits with a message.
pub(crate) fn parse<T: Parser>() -> T {
    let command = T::command()
        .mut_subcommand("serve", |serve| serve.mut_args(with_variable))
        // Two of stock's lists may be joined, and then name some flags twice.
        .args_override_self(true);
    let words = from_go(&command, env::args_os().collect());
    T::from_arg_matches(&command.get_matches_from(words)).unwrap_or_else(|error| error.exit())
}

/// Lets `SEEDGATE_SNI_PORT` stand for `--sni-port`, and so on.
fn with_variable(flag: Arg) -> Arg {
    let Some(long) = flag.get_long() else { return flag };
    let variable = format!("SEEDGATE_{}", long.to_uppercase().replace('-', "_"));
    match env::var(&variable) {
        // The kubelet sets SEEDGATE_METRICS_PORT=tcp://… for a Service named seedgate-metrics.
        Ok(value) if value.is_empty() || is_service_link(&value) => flag,
        _ => flag.env(variable).hide_env_values(true),
    }
}

fn is_service_link(value: &str) -> bool {
    matches!(value.split_once("://"), Some(("tcp" | "udp" | "sctp", _)))
}

/// Turns Go's `-name` into `--name`. A list that starts with such a flag is meant for `serve`.
fn from_go(command: &Command, mut words: Vec<OsString>) -> Vec<OsString> {
    let is_flag_of = |subcommand: &OsString, word: &OsString| {
        let name = word.to_str().and_then(|word| word.strip_prefix('-')?.split('=').next());
        let mut flags =
            command.find_subcommand(subcommand).into_iter().flat_map(Command::get_arguments);
        name.is_some_and(|name| {
            flags.any(|flag| {
                flag.get_long() == Some(name)
                    || flag.get_all_aliases().is_some_and(|aliases| aliases.contains(&name))
            })
        })
    };
    if words.get(1).is_some_and(|first| is_flag_of(&"serve".into(), first)) {
        words.insert(1, "serve".into());
    }
    if let [_, subcommand, rest @ ..] = &mut words[..] {
        for word in rest.iter_mut().filter(|word| is_flag_of(subcommand, word)) {
            *word = ["-".as_ref(), word.as_os_str()].into_iter().collect();
        }
    }
    words
}
