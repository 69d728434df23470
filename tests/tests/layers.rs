//! Imports go one way: no top-level module of the runtime or the command is in an import circle.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use rgmon_tests::repository;

type Imports = BTreeMap<String, BTreeSet<String>>;

fn rust_files(path: &Path) -> Vec<PathBuf> {
    match path.read_dir() {
        Ok(entries) => entries.flat_map(|entry| rust_files(&entry.unwrap().path())).collect(),
        Err(_) => Vec::from_iter(path.extension().filter(|it| *it == "rs").map(|_| path.into())),
    }
}

/// The first name of each path that follows `prefix`: `a` and `c` for `crate::{a::b, c}`.
fn names_after(prefix: &str, code: &str) -> BTreeSet<String> {
    let first_word = |text: &str| {
        text.trim_start().chars().take_while(|it| it.is_alphanumeric() || *it == '_').collect()
    };
    let mut names = BTreeSet::new();
    for rest in code.split(prefix).skip(1) {
        names.insert(first_word(rest));
        let mut depth = 0;
        for (place, letter) in rest.char_indices() {
            depth += i32::from(letter == '{') - i32::from(letter == '}');
            match (depth, letter) {
                (..=0, _) => break,
                (1, '{' | ',') => names.extend([first_word(&rest[place + 1..])]),
                _ => {}
            }
        }
    }
    names
}

/// What each top-level module of a crate imports from the others.
fn imports(source: &str) -> Imports {
    let root = repository().join(source);
    let mut imports = Imports::new();
    for file in rust_files(&root) {
        let inside = file.strip_prefix(&root).unwrap().with_extension("");
        let steps: Vec<_> = inside.iter().map(|step| step.to_str().unwrap()).collect();
        let text = fs::read_to_string(&file).unwrap();
        let lines = text.lines().filter(|line| !line.trim_start().starts_with("//"));
        let code = lines.collect::<Vec<_>>().join("\n");
        let to_root = "super::".repeat(steps.iter().filter(|step| **step != "mod").count());
        let used = imports.entry(steps[0].into()).or_default();
        used.extend(names_after("crate::", &code));
        // In a test module, `super` is the file itself.
        used.extend(names_after(&to_root, code.split("#[cfg(test)]\nmod ").next().unwrap()));
    }
    let modules: BTreeSet<String> = imports.keys().cloned().collect();
    for (module, used) in &mut imports {
        used.retain(|name| name != module && modules.contains(name));
    }
    imports
}

/// Takes away the modules that import none of the rest, until only circles and their users remain.
fn tangled(mut imports: Imports) -> Imports {
    while let Some(lowest) =
        imports.iter().find_map(|(module, used)| used.is_empty().then(|| module.clone()))
    {
        imports.remove(&lowest);
        imports.values_mut().for_each(|used| used.retain(|name| *name != lowest));
    }
    imports
}

#[test]
fn no_top_level_module_is_in_an_import_circle() {
    for source in ["src", "cli/src"] {
        let imports = imports(source);
        assert!(imports.values().flatten().count() > 10, "{imports:#?}");
        assert_eq!(tangled(imports), Imports::new(), "in {source}");
    }
}

#[test]
fn the_runtimes_modules_use_only_those_that_lib_rs_declares_before_them() {
    let text = fs::read_to_string(repository().join("src/lib.rs")).unwrap();
    let order: Vec<_> =
        text.lines().filter_map(|line| line.strip_prefix("mod ")?.strip_suffix(';')).collect();
    let imports = imports("src");
    for (place, module) in order.iter().enumerate() {
        let later: Vec<_> =
            order[place..].iter().filter(|it| imports[*module].contains(**it)).collect();
        assert!(later.is_empty(), "{module} uses {later:?}");
    }
}
