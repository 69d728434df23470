//! What the libraries export, import and cost.

use std::collections::BTreeSet;
use std::path::Path;

use rgmon_tests::{Link, Run, Scratch, repository, runtime_archive, runtime_library};

use crate::support::*;

fn symbols(file: &Path, options: &[&str]) -> BTreeSet<String> {
    let listing = Run::new("nm").arg("--just-symbols").args(options).arg(file).run();
    let listing = listing.assert_success().stdout;
    let names = listing.lines().filter(|line| !line.is_empty() && !line.ends_with(':'));
    names.map(|name| name.split('@').next().unwrap().into()).collect()
}

#[test]
fn both_libraries_export_the_listed_symbols_and_no_others() {
    let list = std::fs::read_to_string(repository().join("asm/exports.txt")).unwrap();
    let rows = list.lines().filter(|line| !line.starts_with('#') && !line.is_empty());
    let rows: Vec<Vec<&str>> = rows.map(|line| line.split_whitespace().collect()).collect();
    let mut listed: BTreeSet<String> = rows.iter().map(|row| row[0].into()).collect();
    let promised = "mcount _mcount __fentry__ monstartup __monstartup moncontrol _mcleanup \
        rgmon_dump rgmon_reset rgmon_region_begin rgmon_region_end";
    assert!(promised.split(' ').all(|name| listed.contains(name)));
    assert_eq!(symbols(&runtime_library(), &["-D", "--defined-only"]), listed);
    listed.retain(|name| !rows.iter().any(|row| row[..2] == [name, "absent"]));
    assert_eq!(symbols(&runtime_archive(), &["-g", "--defined-only"]), listed);
}

#[test]
fn the_runtime_imports_nothing_that_allocates_or_locks() {
    let forbidden = "alloc free memalign strdup printf fopen fwrite puts mutex rwlock pthread_cond \
        pthread_once sem_ __tls_get_addr dlopen backtrace _Unwind opendir realpath setenv";
    let imports = symbols(&runtime_library(), &["-D", "-u"]);
    assert!(!imports.is_empty());
    let is_forbidden = |name: &&String| forbidden.split(' ').any(|word| name.contains(word));
    assert_eq!(imports.iter().filter(is_forbidden).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn the_shared_library_is_small_needs_only_libc_and_asks_for_no_executable_stack() {
    let library = runtime_library();
    let headers = Run::new("readelf").arg("-dlnW").arg(&library).env("LC_ALL", "C").run();
    let headers = headers.assert_success().stdout;
    let lines = |word: &'static str| headers.lines().filter(move |line| line.contains(word));
    assert!(lines("NEEDED").all(|line| line.contains("libc.so") || line.contains("ld-linux")));
    assert_eq!(lines("soname: [librgmon.so.0]").count(), 1);
    assert_eq!(lines("GNU_STACK").filter(|line| line.contains(" RW ")).count(), 1);
    assert_eq!(lines("TEXTREL").count(), 0);

    let file_size = |line: &str| line.split_whitespace().nth(4).unwrap()[2..].to_owned();
    let sizes = lines("LOAD").map(|line| u64::from_str_radix(&file_size(line), 16).unwrap());
    let loaded: u64 = sizes.sum();
    assert!((1..=512 * 1024).contains(&loaded), "{loaded} bytes");
}

#[test]
fn the_shared_library_needs_nothing_newer_than_glibc_2_17() {
    let listing = Run::new("nm").args(["-D", "-u"]).arg(runtime_library()).run().assert_success();
    // A weak reference with no version is simply null on a libc that lacks it.
    let is_optional = |line: &&str| line.trim().starts_with("w ") && !line.contains('@');
    let required: Vec<&str> = listing.stdout.lines().filter(|line| !is_optional(line)).collect();
    assert!(!required.is_empty());
    for symbol in required {
        let minor =
            symbol.split_once("@GLIBC_2.").and_then(|it| it.1.split('.').next()?.parse().ok());
        assert!(minor.is_some_and(|minor: u32| minor <= 17), "{symbol}");
    }
}

#[test]
fn it_adds_under_a_mebibyte_of_resident_memory_and_no_thread() {
    let scratch = Scratch::new();
    let measure = |link| {
        let program = scratch.build("steps.c").link(link).compile();
        let outcome = run(&program, "work other spin=100 memory").assert_clean();
        assert_eq!(outcome.number::<u32>("threads"), 1);
        outcome.number::<i64>("resident_kib")
    };
    let plain = measure(Link::Plain);
    each(&scratch, [Link::Preloaded, Link::Archive], |link| {
        let added = measure(link) - plain;
        assert_eq!(scratch.files(), BOTH_FILES);
        println!("{link:?} adds {added} KiB");
        assert!(added < 1024, "{added} KiB");
    });
}
