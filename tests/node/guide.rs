//! Takes commands from the manual.

/// The shell blocks under one heading of a `page`.
pub(crate) fn blocks<'a>(page: &'a str, heading: &str) -> Vec<&'a str> {
    let section = page.split("\n## ").find(|section| section.starts_with(heading)).unwrap();
    section.split("```").filter_map(|block| block.strip_prefix("sh\n")).collect()
}

/// The same as one script.
pub(crate) fn commands(page: &str, heading: &str) -> String {
    blocks(page, heading).concat()
}

pub(crate) const INSTALL: &str = include_str!("../../docs/install.md");
pub(crate) const UPGRADE: &str = include_str!("../../docs/upgrade.md");
pub(crate) const TROUBLESHOOTING: &str = include_str!("../../docs/troubleshooting.md");

/// A new block fails this, until a test runs it and it is counted here.
#[test]
fn each_command_of_the_three_guides_is_run_by_a_test() {
    let install = [
        ("The command", 1), // scripts/test-install
        ("The image", 1),   // scripts/test-node
        ("With plain manifests", 2),
        ("With Helm", 1),
    ];
    for (page, sections) in [
        (INSTALL, &install[..]),
        (UPGRADE, &[("Upgrading", 3), ("Uninstalling", 2)]),
        (TROUBLESHOOTING, &[("Start here", 1), ("A cluster can't reach its API", 2)]),
    ] {
        for &(heading, count) in sections {
            assert_eq!(blocks(page, heading).len(), count, "{heading}");
        }
        let counted: usize = sections.iter().map(|(_, count)| count).sum();
        assert_eq!(page.matches("```sh\n").count(), counted, "{}", page.lines().next().unwrap());
    }
}
