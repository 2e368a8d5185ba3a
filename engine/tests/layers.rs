//! The engine's modules form layers: each imports only those that `lib.rs` declares before it.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

const SOURCE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src");

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|char: char| !char.is_alphanumeric() && char != '_').filter(|word| !word.is_empty())
}

/// The number of each layer, under its name and under each name that `lib.rs` exports from it.
fn layers() -> (Vec<String>, HashMap<String, usize>) {
    let lib = fs::read_to_string(Path::new(SOURCE).join("lib.rs")).unwrap();
    let names: Vec<String> =
        lib.lines().filter_map(|line| line.strip_prefix("mod ")?.strip_suffix(';')).map(Into::into).collect();
    let mut numbers: HashMap<String, usize> = names.iter().cloned().zip(0..).collect();
    for export in lib.split("\npub use ").skip(1) {
        let mut words = words(export.split(';').next().unwrap());
        let layer = numbers[words.next().unwrap()];
        numbers.extend(words.filter(|word| word.starts_with(char::is_uppercase)).map(|name| (name.to_owned(), layer)));
    }
    (names, numbers)
}

/// The files of a folder and of those below it, but for tests, which may use any layer.
fn files(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let paths = paths.filter(|path| path.file_stem().unwrap() != "tests");
    paths.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }).collect()
}

/// What a file takes from the crate's root: the first name of each path after `crate::`, or after as many `super::` as
/// lead there from a module `depth` levels down.
fn imports(file: &str, depth: usize) -> Vec<String> {
    let lines = file.split("#[cfg(test)]\nmod tests {").next().unwrap().lines();
    let code = Vec::from_iter(lines.filter(|line| !line.trim_start().starts_with("//"))).join("\n");
    let code = code.replace(&"super::".repeat(depth), "crate::");
    let paths = code.split("crate::").skip(1).flat_map(|rest| match rest.strip_prefix('{') {
        Some(list) => list.split(';').next().unwrap().split(',').collect(),
        None => vec![rest],
    });
    paths.filter_map(|path| words(path).next()).map(Into::into).collect()
}

#[test]
fn an_import_is_found_however_it_is_written() {
    let file = "// crate::no\nuse crate::{A, b::C};\nuse super::super::d::E;\nuse super::f;\nfn g() { crate::h::i() }";
    assert_eq!(imports(file, 2), ["A", "b", "d", "h"]);
}

#[test]
fn each_layer_imports_only_those_before_it() {
    let (names, numbers) = layers();
    assert_eq!((names.first().unwrap().as_str(), names.last().unwrap().as_str()), ("util", "explain"));
    let mut upward = Vec::new();
    for (own, name) in names.iter().enumerate() {
        for path in files(&Path::new(SOURCE).join(name)) {
            let file = path.strip_prefix(SOURCE).unwrap();
            let depth = file.components().count() - usize::from(file.ends_with("mod.rs"));
            let later =
                imports(&fs::read_to_string(&path).unwrap(), depth).into_iter().filter(|name| numbers[name] > own);
            upward.extend(later.map(|name| format!("{} imports {name}", file.display())));
        }
    }
    assert_eq!(upward, [""; 0]);
}
