//! Imports run one way between folders, and the architecture page maps the modules.
//!
//! Files in one folder may use each other freely. A cycle between sibling modules counts when at
//! least one of them is a folder. Test code and each crate's `compat` module are left out.

mod modules;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fs;
use std::path::Path;

use modules::{Crate, ModulePath};

const CRATE_ROOTS: [&str; 4] =
    ["src/main.rs", "proxy-core/src/lib.rs", "operator/src/lib.rs", "tunnel/src/lib.rs"];

/// For each module the siblings that it imports from, each with one file that does so.
type Graph<'a> = BTreeMap<&'a [String], BTreeMap<ModulePath, &'a Path>>;

#[test]
fn no_import_cycle_joins_a_folder_with_its_siblings() {
    let repository = Path::new(env!("CARGO_MANIFEST_DIR"));
    let mut found = Vec::new();
    for root in CRATE_ROOTS {
        let source = Crate::read(&repository.join(root));
        assert!(source.imports().count() > 10, "the imports of {root} were not found");
        found.extend(cycles(&source));
    }
    assert!(found.is_empty(), "imports form cycles:\n{}", found.join("\n"));
}

#[test]
fn the_architecture_page_names_every_module_of_each_crate() {
    let repository = Path::new(env!("CARGO_MANIFEST_DIR"));
    let page = fs::read_to_string(repository.join("docs/architecture.md")).unwrap();
    for root in CRATE_ROOTS {
        let folder = Path::new(root).parent().unwrap();
        let heading = format!("### `{}`", folder.display());
        let (_, rest) = page.split_once(&heading).expect(&heading);
        let section = rest.split("\n#").next().unwrap();
        for entry in fs::read_dir(repository.join(folder)).unwrap() {
            let path = entry.unwrap().path();
            let module = path.file_stem().unwrap().to_str().unwrap();
            let is_exempt = ["main", "lib", "compat", "testing"].contains(&module);
            assert!(is_exempt || section.contains(&format!("`{module}`")), "{}", path.display());
        }
    }
}

#[test]
fn a_cycle_is_named_at_any_depth_and_through_a_re_export() {
    let found = cycles_in(&[
        ("lib.rs", "mod outer;"),
        ("outer/mod.rs", "mod a; mod b; mod c; pub use c::C;"),
        ("outer/a/mod.rs", "mod deep;"),
        ("outer/a/deep.rs", "use crate::{outer::{b::B as Other}};"),
        ("outer/b.rs", "fn make() { super::C::new(); }"),
        ("outer/c.rs", "use super::a;"),
    ]);
    let cycle = "outer::a -> outer::b (in outer/a/deep.rs) -> outer::c (in outer/b.rs) \
                 -> outer::a (in outer/c.rs)";
    assert_eq!(found, [cycle]);
}

#[test]
fn files_tests_comments_and_compat_form_no_cycle() {
    let found = cycles_in(&[
        ("lib.rs", "mod a; mod b; mod c; mod compat;"),
        ("a/mod.rs", "use crate::{b::B, compat::Old};"),
        ("b.rs", "use crate::c::C; /** [`crate::a`] */ struct B; #[cfg(test)] use crate::a::A;"),
        ("c.rs", "use crate::b::B; #[cfg(test)] mod tests { use crate::a::A; }"),
        ("compat.rs", "pub use crate::a::A as Old;"),
    ]);
    assert_eq!(found, [""; 0]);
}

fn cycles_in(files: &[(&str, &str)]) -> Vec<String> {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    let found = cycles(&Crate::read(&folder.path().join("lib.rs")));
    let prefix = format!("{}/", folder.path().display());
    found.iter().map(|cycle| cycle.replace(&prefix, "")).collect()
}

/// The shortest cycle through each folder that is part of one.
fn cycles(source: &Crate) -> Vec<String> {
    let mut graph = Graph::new();
    for (from, file, to) in source.imports() {
        // Two paths part at a pair of siblings, unless one module contains the other.
        if let Some(depth) = from.iter().zip(&to).position(|(left, right)| left != right) {
            graph.entry(&from[..=depth]).or_default().insert(to[..=depth].to_vec(), file);
        }
    }
    source.folders().filter_map(|folder| shortest_cycle(&graph, folder)).collect()
}

fn shortest_cycle(graph: &Graph, start: &ModulePath) -> Option<String> {
    let mut seen = BTreeSet::new();
    let mut queue = VecDeque::from([(start, start.join("::"))]);
    while let Some((module, way)) = queue.pop_front() {
        for (next, file) in graph.get(module.as_slice()).into_iter().flatten() {
            let way = format!("{way} -> {} (in {})", next.join("::"), file.display());
            if next == start {
                return Some(way);
            }
            if !seen.contains(next) {
                seen.insert(next);
                queue.push_back((next, way));
            }
        }
    }
    None
}
