//! Imports go one way: down a crate's layers, and never in a circle among the modules of a folder.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use rgmon_tests::repository;

const CRATES: [&str; 3] = ["src", "cli/src", "unwind/src"];

/// The names on the way from a crate's root to a module or an item.
type Steps = Vec<String>;
/// For each module, those of its own folder that it imports from.
type Imports = BTreeMap<Steps, BTreeSet<Steps>>;

fn rust_files(path: &Path) -> Vec<PathBuf> {
    match path.read_dir() {
        Ok(entries) => entries.flat_map(|entry| rust_files(&entry.unwrap().path())).collect(),
        Err(_) => Vec::from_iter(path.extension().filter(|it| *it == "rs").map(|_| path.into())),
    }
}

/// Reads one path, such as `super::{a::b, c}`, which starts from `base`. Adds each place that it
/// names to `found`, and returns the rest of `text`.
fn read_path<'a>(text: &'a str, mut base: Steps, found: &mut Vec<Steps>) -> &'a str {
    let text = text.trim_start();
    if let Some(mut rest) = text.strip_prefix('{') {
        loop {
            rest = read_path(rest, base.clone(), found);
            let (separator, after) = rest[rest.find([',', '}']).unwrap()..].split_at(1);
            rest = after;
            if separator == "}" {
                return rest;
            }
        }
    }
    let rest = text.trim_start_matches(|it: char| it.is_alphanumeric() || it == '_');
    match &text[..text.len() - rest.len()] {
        "crate" => base.clear(),
        "super" => drop(base.pop()),
        name => base.push(name.into()),
    }
    match rest.strip_prefix("::") {
        Some(rest) => read_path(rest, base, found),
        None => {
            found.push(base);
            rest
        }
    }
}

/// All that the file of `module` names by `crate::` or `super::`, outside its tests.
fn places_named(text: &str, module: &Steps) -> Vec<Steps> {
    let text = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let lines = text.lines().filter(|line| !line.trim_start().starts_with("//"));
    let (code, mut found) = (lines.collect::<Vec<_>>().join("\n"), Vec::new());
    for (start, _) in code.match_indices("crate::").chain(code.match_indices("super::")) {
        if !code[..start].ends_with("::") {
            read_path(&code[start..], module.clone(), &mut found);
        }
    }
    found
}

/// An import counts between the two modules at which the ways to its two ends part. What a folder's
/// `mod.rs` defines or offers belongs to the whole folder.
fn imports(source: &str) -> Imports {
    let root = repository().join(source);
    let module_of = |file: &Path| -> Steps {
        let inside = file.strip_prefix(&root).unwrap().with_extension("");
        inside.iter().map(|step| step.to_str().unwrap().into()).filter(|it| it != "mod").collect()
    };
    let files: BTreeMap<Steps, PathBuf> =
        rust_files(&root).into_iter().map(|file| (module_of(&file), file)).collect();
    let mut imports: Imports = files.keys().map(|it| (it.clone(), BTreeSet::new())).collect();
    for (module, file) in &files {
        for place in places_named(&fs::read_to_string(file).unwrap(), module) {
            if let Some(parting) = module.iter().zip(&place).position(|(a, b)| a != b)
                && files.contains_key(&place[..=parting])
            {
                imports.get_mut(&module[..=parting]).unwrap().insert(place[..=parting].into());
            }
        }
    }
    imports
}

/// The modules from which imports lead back to themselves.
fn in_circles(imports: &Imports) -> Vec<String> {
    let leads_back = |start: &&Steps| {
        let (mut reached, mut pending) = (BTreeSet::new(), vec![*start]);
        while let Some(module) = pending.pop() {
            pending.extend(imports[module].iter().filter(|it| reached.insert(*it)));
        }
        reached.contains(start)
    };
    imports.keys().filter(leads_back).map(|module| module.join("::")).collect()
}

#[test]
fn no_module_of_any_folder_is_in_an_import_circle() {
    let circles = CRATES.map(|source| {
        let imports = imports(source);
        let in_folders =
            imports.iter().filter(|(module, used)| module.len() > 1 && !used.is_empty());
        assert!(in_folders.count() > 1, "{imports:#?}");
        in_circles(&imports)
    });
    assert!(circles.iter().all(Vec::is_empty), "in {CRATES:?}: {circles:?}");
}

#[test]
fn a_crates_modules_use_only_those_that_lib_rs_declares_before_them() {
    for source in CRATES {
        let text = fs::read_to_string(repository().join(source).join("lib.rs")).unwrap();
        let declared = text.lines().filter_map(|line| {
            line.trim_start_matches("pub ").strip_prefix("mod ")?.strip_suffix(';')
        });
        let order: Vec<Steps> = declared.map(|name| vec![name.into()]).collect();
        let imports = imports(source);
        assert!(order.iter().flat_map(|module| &imports[module]).count() > 5, "{imports:#?}");
        for (place, module) in order.iter().enumerate() {
            let later: Vec<_> =
                order[place..].iter().filter(|it| imports[module].contains(*it)).collect();
            assert!(later.is_empty(), "in {source}, {module:?} uses {later:?}");
        }
    }
}
