//! Text for people, and the way to stdout, for the commands that print a report.

use std::io::{self, Write};

use anyhow::Context;

/// A reader that leaves early, such as `head`, is no error.
pub(super) fn print(text: &str) -> anyhow::Result<()> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to stdout"),
    }
}

/// Joins the sections that have any text, with a blank line between them.
pub(super) fn join_sections(sections: impl IntoIterator<Item = String>) -> String {
    sections.into_iter().filter(|text| !text.is_empty()).collect::<Vec<_>>().join("\n")
}

pub(super) fn section(title: &str, lines: impl Iterator<Item = String>) -> String {
    let body: String = lines.map(|line| format!("  {}\n", one_line(&line))).collect();
    if body.is_empty() { body } else { format!("{title}:\n{body}") }
}

/// Text may quote a file, a tenant or a client, and must not reach the terminal as commands.
pub(super) fn one_line(text: &str) -> String {
    text.replace(char::is_control, " ")
}

/// A table, with two blanks between its columns.
pub(super) fn align<const N: usize>(rows: &[[String; N]]) -> String {
    let widest = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    let widths: [usize; N] = std::array::from_fn(|column| widest(column).unwrap_or_default());
    let mut text = String::new();
    for row in rows {
        for (cell, width) in row.iter().zip(widths) {
            let padding = " ".repeat(width - cell.chars().count());
            text += &format!("{}{padding}  ", one_line(cell));
        }
        text.truncate(text.trim_end().len());
        text.push('\n');
    }
    text
}

/// A list that stays short: its first items, and the number of the others.
pub(super) fn first_of(items: &[String]) -> String {
    const SHOWN: usize = 5;
    match items.len() {
        0 => "none".into(),
        1..=SHOWN => items.join(", "),
        all => format!("{} and {} more", items[..SHOWN].join(", "), all - SHOWN),
    }
}
