//! What a user's shell gets besides the commands: completions, man pages and the version.

mod completions;
mod man;
mod version;

use seedgate_harness::process::run;
use seedgate_harness::proxy::seedgate;

/// The commands that the help lists.
async fn commands() -> Vec<String> {
    let help = run(seedgate("").arg("-h")).await;
    let rows = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    let rows = rows.take_while(|row| !row.is_empty()).filter(|row| !row.starts_with("   "));
    let names = rows.filter_map(|row| row.split_whitespace().next());
    let names: Vec<String> = names.filter(|name| *name != "help").map(Into::into).collect();
    assert!(names.len() > 10, "{help}");
    names
}
