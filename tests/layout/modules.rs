//! Reads a crate's modules, and the paths by which they refer to each other.
//!
//! It works on tokens, so that paths in expressions and macros count, and those in comments don't.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use proc_macro2::{Delimiter, Group, TokenStream, TokenTree};

/// The names from the crate's root down.
pub(crate) type ModulePath = Vec<String>;

#[derive(Default)]
pub(crate) struct Crate {
    modules: BTreeMap<ModulePath, Module>,
}

#[derive(Default)]
struct Module {
    file: PathBuf,
    is_folder: bool,
    /// Each path that starts with `crate` or `super`, as it is written.
    references: Vec<Vec<String>>,
    /// The path that each name of a `use` stands for. Other modules may import by that name.
    aliases: BTreeMap<String, Vec<String>>,
}

impl Crate {
    pub(crate) fn read(root: &Path) -> Self {
        let mut source = Self::default();
        source.read_file(&[], root, root.parent().unwrap());
        source
    }

    pub(crate) fn folders(&self) -> impl Iterator<Item = &ModulePath> {
        self.modules.iter().filter(|(_, module)| module.is_folder).map(|(path, _)| path)
    }

    /// For each reference: the module that makes it, its file, and the module that has the item.
    pub(crate) fn imports(&self) -> impl Iterator<Item = (&ModulePath, &Path, ModulePath)> {
        self.modules.iter().flat_map(move |(from, module)| {
            let targets = module.references.iter().map(|path| self.resolve(from, path));
            targets.map(move |to| (from, module.file.as_path(), to))
        })
    }

    fn resolve(&self, from: &[String], path: &[String]) -> ModulePath {
        let mut current = from.to_vec();
        for name in path {
            let child = [current.as_slice(), std::slice::from_ref(name)].concat();
            match name.as_str() {
                "crate" => current.clear(),
                "super" => _ = current.pop(),
                "self" => {}
                _ if self.modules.contains_key(&child) => current = child,
                _ => match self.modules[&current].aliases.get(name) {
                    // An alias that starts with its own name comes from another crate.
                    Some(alias) if alias[0] != *name => return self.resolve(&current, alias),
                    _ => break,
                },
            }
        }
        current
    }

    /// `folder` is where the files of its child modules are.
    fn read_file(&mut self, path: &[String], file: &Path, folder: &Path) {
        let text = fs::read_to_string(file).unwrap_or_else(|error| panic!("{file:?}: {error}"));
        let module = Module { file: file.into(), is_folder: folder.is_dir(), ..Module::default() };
        self.modules.insert(path.to_vec(), module);
        self.scan(path, folder, text.parse().unwrap());
    }

    fn scan(&mut self, path: &[String], folder: &Path, tokens: TokenStream) {
        let tokens: Vec<TokenTree> = tokens.into_iter().collect();
        let mut rest = tokens.as_slice();
        while let [first, tail @ ..] = rest {
            rest = match (first, tail) {
                (TokenTree::Group(group), _) if is_cfg_test(group) => after_item(tail),
                (TokenTree::Group(group), _) => {
                    self.scan(path, folder, group.stream());
                    tail
                }
                (TokenTree::Ident(word), [name, body, after @ ..]) if word == "mod" => {
                    self.read_child(path, folder, &name.to_string(), body);
                    after
                }
                (TokenTree::Ident(word), _) if word == "use" => self.add_paths(path, tail, true),
                (TokenTree::Ident(word), _) if word == "crate" || word == "super" => {
                    self.add_paths(path, rest, false)
                }
                _ => tail,
            };
        }
    }

    fn read_child(&mut self, parent: &[String], folder: &Path, name: &str, body: &TokenTree) {
        if parent.is_empty() && name == "compat" {
            return;
        }
        let path = [parent, &[name.to_owned()]].concat();
        let folder = folder.join(name);
        if let TokenTree::Group(inline) = body {
            let file = self.modules[parent].file.clone();
            self.modules.insert(path.clone(), Module { file, ..Module::default() });
            self.scan(&path, &folder, inline.stream());
        } else if folder.join("mod.rs").exists() {
            self.read_file(&path, &folder.join("mod.rs"), &folder);
        } else {
            self.read_file(&path, &folder.with_extension("rs"), &folder);
        }
    }

    /// Records the path or the tree of paths that `tokens` start with, and returns what follows.
    fn add_paths<'a>(
        &mut self,
        module: &[String],
        tokens: &'a [TokenTree],
        is_use: bool,
    ) -> &'a [TokenTree] {
        let mut found = Vec::new();
        let rest = parse_tree(Vec::new(), tokens, &mut found);
        let module = self.modules.get_mut(module).unwrap();
        for (name, path) in found {
            if path[0] == "crate" || path[0] == "super" {
                module.references.push(path.clone());
            }
            if is_use {
                module.aliases.insert(name, path);
            }
        }
        rest
    }
}

/// Adds each path of a tree such as `a::{b, c::D as E}` with the name that it binds.
fn parse_tree<'a>(
    mut path: Vec<String>,
    tokens: &'a [TokenTree],
    found: &mut Vec<(String, Vec<String>)>,
) -> &'a [TokenTree] {
    match tokens {
        [TokenTree::Group(group), rest @ ..] if group.delimiter() == Delimiter::Brace => {
            let inner: Vec<TokenTree> = group.stream().into_iter().collect();
            for branch in inner.split(|token| is(token, ",")).filter(|branch| !branch.is_empty()) {
                parse_tree(path.clone(), branch, found);
            }
            rest
        }
        [TokenTree::Ident(name), rest @ ..] => {
            path.push(name.to_string());
            match rest {
                [first, second, rest @ ..] if is(first, ":") && is(second, ":") => {
                    return parse_tree(path, rest, found);
                }
                [word, alias, ..] if is(word, "as") => found.push((alias.to_string(), path)),
                _ => found.push((name.to_string(), path)),
            }
            rest
        }
        // The path ends in a glob or in generic arguments.
        _ => {
            if !path.is_empty() {
                found.push(("*".into(), path));
            }
            tokens
        }
    }
}

/// What follows the item that `tokens` start with.
fn after_item(tokens: &[TokenTree]) -> &[TokenTree] {
    let ends_it = |token: &TokenTree| match token {
        TokenTree::Group(group) => group.delimiter() == Delimiter::Brace,
        other => is(other, ";"),
    };
    tokens.iter().position(ends_it).map_or(&[], |end| &tokens[end + 1..])
}

fn is_cfg_test(group: &Group) -> bool {
    group.delimiter() == Delimiter::Bracket && group.stream().to_string() == "cfg (test)"
}

fn is(token: &TokenTree, text: &str) -> bool {
    !matches!(token, TokenTree::Group(_)) && token.to_string() == text
}
