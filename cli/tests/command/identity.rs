//! Different functions never share a row, and one function has one row and its true count.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, iter};

use rgmon_cli::binary::Symbolizer;
use rgmon_cli::binary::elf::Elf;
use rgmon_cli::model::{Options, Profile};
use rgmon_cli::raw::RawProfile;
use rgmon_tests::{Link, Run, Scratch, repository};

use crate::every_address::{self, rows_with};
use crate::support::*;

fn source(name: &str) -> PathBuf {
    repository().join("c-tests/names").join(name)
}

fn rows(program: &Path, words: &[&str]) -> Vec<String> {
    rows_with(&every_address::model(program, &Options::default()), words)
}

#[test]
fn functions_that_gcc_gives_no_linkage_name_get_their_scopes_and_lines() {
    for flags in ["-g", "-g -flto", "-gdwarf-4 -gsplit-dwarf"] {
        let scratch = Scratch::new();
        let build = scratch.build("names/private.cpp").link(Link::Plain).flags(["-O2"]);
        let program = build.flags(flags.split(' ')).compile().path;
        let expected = [
            "(anonymous namespace)::Printer::run",
            "(anonymous namespace)::Reader::run",
            "(anonymous namespace)::scale (private.cpp:13)",
            "(anonymous namespace)::scale (private.cpp:14)",
            "both_ways",
            "main::{lambda at private.cpp:23}::operator()",
            "main::{lambda at private.cpp:24}::operator()",
            "main::{lambda at private.cpp:25}::operator() #1",
            "main::{lambda at private.cpp:25}::operator() #2",
            "public_name",
        ];
        let words = ["run", "scale", "both_ways", "operator", "public"];
        assert_eq!(rows(&program, &words), expected, "{flags}");
    }
}

#[test]
#[ignore = "needs clang, lld"]
fn static_namesakes_are_apart_and_a_headers_copies_are_one_in_every_build() {
    let builds = [
        ("gcc", "-fno-lto"),
        ("gcc", "-flto"),
        ("clang", "-flto -fuse-ld=lld"),
        ("clang", "-flto=thin -fuse-ld=lld"),
    ];
    for (compiler, flags) in builds {
        let scratch = Scratch::new();
        let build = scratch.build("names/left.c").compiler(compiler).flags([source("right.c")]);
        let program = build.flags(["-O2", "-g"]).flags(flags.split(' ')).compile().path;
        let expected = [
            "called (left.c)",
            "called (right.c)",
            "from_header",
            "inlined (left.c)",
            "inlined (right.c)",
        ];
        assert_eq!(rows(&program, &["called", "inlined", "from_header"]), expected, "{flags}");
        let report = profile(&scratch, &program, &[]);
        let calls = expected[..3].iter().map(|name| report.calls(name).unwrap());
        assert_eq!(calls.collect::<Vec<_>>(), [1, 5, 2], "{compiler} {flags}");

        scratch.command("strip").arg("--strip-debug").arg(&program).run().assert_clean();
        assert_eq!(rows(&program, &["called"]).len(), 2, "{compiler} {flags}");
    }
}

#[test]
fn namesakes_that_only_different_processes_ran_stay_apart_in_their_sum() {
    let scratch = Scratch::new();
    let build = scratch.build("names/left.c").link(Link::Plain).flags([source("right.c")]);
    let mut whole = every_address::unnamed(&build.flags(["-O2", "-g"]).compile().path, 1);
    Symbolizer::default().name(&mut whole);
    for side in ["left", "right"] {
        let mut half = whole.clone();
        let file = source(&format!("{side}.c"));
        for location in &mut half.locations {
            location.frames.retain(|frame| frame.file.as_deref() == file.to_str());
        }
        half.stacks.retain(|stack| !half.locations[stack.frames[0]].frames.is_empty());
        half.mappings[0].path = "/gone/program".into();
        half.write(&scratch.path(side)).unwrap();
        assert!(Report::of(&scratch, side).names().contains(&"inlined"));
    }
    let sum = Report::of(&scratch, "left right");
    assert!(sum.self_seconds("inlined (left.c)") * sum.self_seconds("inlined (right.c)") > 0.0);
}

#[test]
#[ignore = "needs lld, mold"]
fn code_that_the_linker_folded_is_found_by_all_its_names() {
    for linker in ["-fuse-ld=gold", "-fuse-ld=lld", "-fuse-ld=mold"] {
        let scratch = Scratch::new();
        let flags = ["-g", "-ffunction-sections", linker, "-Wl,--icf=all"];
        let program = scratch.build("names/twins.c").flags(flags).compile();
        let report = profile(&scratch, &program.path, &[]);
        assert_eq!(report.calls("add"), Some(11), "{linker}");
        assert_eq!(report.function("add")["aliases"], serde_json::json!(["checksum"]), "{linker}");
        assert_eq!(report.function("other")["aliases"], serde_json::json!([]), "{linker}");
        for words in ["report", "report --callers checksum", "report --focus ^checks"] {
            assert_mentions(&output(&scratch, words), &["add [folded with checksum]"]);
        }
    }
}

#[test]
fn libcs_old_names_are_not_taken_for_folded_code() {
    let found = Scratch::new().command("cc").arg("-print-file-name=libc.so.6").run().assert_clean();
    let libc = Elf::open(found.stdout.trim().as_ref()).unwrap();
    let mut raw = every_address::unnamed(&libc.path, usize::MAX);
    raw.locations[0].address = libc.address_of("free").unwrap();
    Symbolizer::default().name(&mut raw);
    assert_eq!(Profile::new(&raw, &Options::default()).functions[0].aliases, [""; 0]);
}

#[test]
fn a_split_function_is_counted_once_in_the_runtimes_own_file() {
    let scratch = Scratch::new();
    let flags = ["-O2", "-foptimize-sibling-calls"];
    scratch.build("command/clones.c").flags(flags).compile().command().run().assert_clean();
    assert_eq!(Report::of(&scratch, "").calls("with_part"), Some(110));
}

#[test]
#[ignore = "needs clang"]
fn the_variants_of_a_constructor_or_destructor_count_once_a_call() {
    for (compiler, flags) in [("clang++", "-O0"), ("g++", "-Os -fdeclone-ctor-dtor")] {
        let scratch = Scratch::new();
        let build = scratch.build("names/variants.cpp").compiler(compiler).flags(flags.split(' '));
        let report = profile(&scratch, &build.compile().path, &[]);
        let calls = ["Shape::Shape", "Shape::~Shape"].map(|name| report.calls(name));
        assert_eq!(calls, [Some(6); 2], "{compiler}");
    }
}

#[test]
#[ignore = "needs clang, lld"]
fn a_hook_that_was_inlined_counts_for_its_own_function_or_for_none() {
    for flags in ["-flto -g", "-flto=thin -g", "-flto -g0"] {
        let scratch = Scratch::new();
        let build = || {
            let build = scratch.build("names/inlined_hook.c").compiler("clang");
            build.flags(["-O2"]).flags(flags.split(' '))
        };
        let callee = build().flags(["-c", "-DCALLEE"]).name("callee.o").compile().path;
        let program = build().flags([callee]).flags(["-fuse-ld=lld"]).compile();
        let report = profile(&scratch, &program.path, &[]);
        assert_eq!(report.calls("count_odd"), Some(1), "{flags}");
        match flags.ends_with("-g") {
            true => assert_eq!(report.edge("count_odd", "is_odd")["calls"], 70, "{flags}"),
            false => assert!(!report.names().contains(&"is_odd")),
        }
    }
}

#[test]
fn a_label_in_assembly_is_part_of_its_function() {
    let scratch = Scratch::new();
    let program = scratch.build("names/labels.c").link(Link::Plain).compile();
    let found = rows(&program.path, &["typed", "again", "done", "helper"]);
    assert_eq!(found, ["local_helper", "typed", "untyped"]);
}

fn rust_program(scratch: &Scratch, flags: &str) -> PathBuf {
    let path = scratch.bin().join("closures");
    let rustc = scratch.command("rustc").args(["--edition=2021", "-Copt-level=2", "-o"]).arg(&path);
    let rustc = rustc.args(flags.split(' ')).arg(source("closures.rs"));
    rustc.timeout(Duration::from_secs(600)).run().assert_clean();
    path
}

#[test]
fn rusts_closures_are_apart_and_my_code_leaves_out_its_library() {
    let scratch = Scratch::new();
    let program = rust_program(&scratch, "-Cstrip=debuginfo");
    let own = every_address::model(&program, &Options { my_code: true, ..Options::default() });
    let expected = [
        "<closures::Word as core::fmt::Display>::fmt",
        "closures::call",
        "closures::main",
        "closures::main::{{closure}} #1",
        "closures::main::{{closure}} #2",
    ];
    let in_library = |name: &String| {
        ["gimli", "addr2line", "rustc_demangle", "miniz", "adler", "object", "memchr"]
            .iter()
            .any(|it| name.contains(it))
    };
    let found: Vec<_> = rows_with(&own, &["::"]).into_iter().filter(|it| !in_library(it)).collect();
    assert_eq!(found, expected);
}

#[test]
fn with_line_tables_only_rusts_async_functions_are_apart() {
    let scratch = Scratch::new();
    let rustc = scratch.command("rustc").args(["--edition=2024", "-O", "-o", "prog"]);
    rustc.arg("-Cdebuginfo=line-tables-only").arg(source("async.rs")).run().assert_clean();
    let mut raw = every_address::unnamed(&scratch.path("prog"), 1);
    // The standard library's code, which comes after the program's, would take long to name.
    raw.locations.truncate(4096);
    raw.stacks.truncate(4096);
    Symbolizer::default().name(&mut raw);
    let found = rows_with(&Profile::new(&raw, &Options::default()), &["{async_fn#0} ("]);
    assert_eq!(found, ["{async_fn#0} (async.rs:11)", "{async_fn#0} (async.rs:7)"]);
}

#[test]
#[ignore = "needs clang, lld"]
fn with_line_tables_only_namesakes_are_apart_and_copies_in_several_units_are_one() {
    let builds = [
        ("clang++", "-gdwarf-4 -gline-tables-only"),
        ("clang++", "-gline-tables-only -gsplit-dwarf"),
        ("clang++", "-gline-tables-only -flto -fuse-ld=lld"),
        ("clang++", "-gline-tables-only -flto=thin -fuse-ld=lld"),
        ("g++", "-g1"),
        ("g++", "-g1 -flto"),
    ];
    for (compiler, flags) in builds {
        let scratch = Scratch::new();
        let build = || {
            let build = scratch.build("names/line_tables.cpp").compiler(compiler);
            build.link(Link::Plain).flags(["-O2", "-w"]).flags(flags.split(' '))
        };
        let second = build().flags(["-c", "-DSECOND"]).name("second.o").compile().path;
        let program = build().flags([second]).compile();
        let lambdas = ["operator() (line_tables.cpp:17)", "operator() (line_tables.cpp:18)"];
        assert_eq!(rows(&program.path, &["operator"]), lambdas, "{flags}");
        // gcc keeps the symbols of public functions.
        let steps = match compiler {
            "g++" => ["Left::step", "Right::step"],
            _ => ["step (line_tables.h:15)", "step (line_tables.h:9)"],
        };
        assert_eq!(rows(&program.path, &["step"]), steps, "{flags}");
    }
}

#[test]
fn a_library_that_goes_by_several_names_has_one_row_for_each_function() {
    for build_id in ["-Wl,--build-id", "-Wl,--build-id=none"] {
        let scratch = Scratch::new();
        let build = scratch.build("plugin.c").link(Link::Plain).flags([build_id]);
        let library = build.shared_library("libx.so.7.0.1");
        let link = library.with_file_name("libx.so.7");
        std::os::unix::fs::symlink(&library, &link).unwrap();
        let mut paths = vec![library.clone(), link];
        if build_id == "-Wl,--build-id" {
            paths.insert(0, "/on/another/host/libx.so.7.0".into());
        }
        let rank = |path: &PathBuf| {
            let mut raw = every_address::unnamed(&library, 1);
            raw.mappings[0].path.clone_from(path);
            raw
        };
        let program = every_address::unnamed(Path::new("/bin/true"), 1 << 20);
        let mut sum = RawProfile::sum(iter::once(program).chain(paths.iter().map(rank)));
        let mut symbolizer = Symbolizer::default();
        symbolizer.name(&mut sum);
        assert_eq!(symbolizer.take_warnings(), [""; 0]);
        let profile = Profile::new(&sum, &Options::default());
        let rows = profile.functions.iter().filter(|function| function.name == "frame_dummy");
        let modules: Vec<_> = rows.map(|it| &profile.modules[it.module].name).collect();
        assert_eq!(modules, ["libx.so.7"], "{build_id}");
    }
}

/// A source function as `llvm-symbolizer` knows it: its name, and the file and line of its start.
type Source = (String, String, String);

/// For each address, the functions there from the innermost.
fn ask_llvm_symbolizer(scratch: &Scratch, program: &Path, addresses: &[u64]) -> Vec<Vec<Source>> {
    let list: String = addresses.iter().map(|address| format!("{address:#x}\n")).collect();
    fs::write(scratch.path("addresses"), list).unwrap();
    let command =
        scratch.command("llvm-symbolizer").args(["--output-style=JSON", "--functions=short"]);
    let command = command.arg("--obj").arg(program).stdin_file(scratch.path("addresses"));
    let answers = command.timeout(Duration::from_secs(1200)).run().assert_success().stdout;
    let source = |frame: &serde_json::Value| {
        let text = |key: &str| frame[key].as_str().unwrap();
        // The instances of a generic function are one function of the source.
        let name = text("FunctionName").split('<').next().unwrap().trim();
        let file = text("StartFileName").rsplit('/').next().unwrap();
        (name.into(), file.into(), frame["StartLine"].to_string())
    };
    let frames = |line| {
        let answer: serde_json::Value = serde_json::from_str(line).unwrap();
        answer["Symbol"].as_array().unwrap().iter().map(source).collect()
    };
    answers.lines().map(frames).collect()
}

fn assert_no_row_mixes_functions(program: &Path, step: usize, least_rows: usize) {
    let mut raw = every_address::unnamed(program, step);
    Symbolizer::default().name(&mut raw);
    let addresses: Vec<u64> =
        raw.stacks.iter().map(|it| raw.locations[it.frames[0]].address).collect();
    let profile = Profile::new(&raw, &Options::default());
    assert_eq!(profile.stacks.len(), addresses.len());
    let truths = ask_llvm_symbolizer(&Scratch::new(), program, &addresses);
    let mut rows = BTreeMap::<&str, BTreeSet<&Source>>::new();
    let mut unmatched = 0;
    for (stack, truth) in iter::zip(&profile.stacks, &truths) {
        // A function that is inlined into itself is one frame of ours.
        let pairs: Vec<_> = match truth.len() == stack.frames.len() {
            true => iter::zip(&stack.frames, truth).collect(),
            false => vec![(&stack.frames[0], &truth[0])],
        };
        unmatched += usize::from(truth.len() != stack.frames.len());
        for (frame, source) in pairs {
            let function = &profile.functions[frame.function];
            // Folded code says that it is several functions, and padding is none.
            if function.aliases.is_empty()
                && !function.name.starts_with('[')
                && !source.0.is_empty()
            {
                rows.entry(&function.name).or_default().insert(source);
            }
        }
    }
    let checked = rows.len();
    println!(
        "{}: {checked} rows at {} addresses, {unmatched} of another depth",
        program.display(),
        addresses.len()
    );
    // llvm-symbolizer 14 sometimes leaves the file out.
    let differ = |a: &Source, b: &Source| {
        (&a.0, &a.2) != (&b.0, &b.2) || a.1 != b.1 && !a.1.is_empty() && !b.1.is_empty()
    };
    rows.retain(|_, all| all.iter().any(|a| all.iter().any(|b| differ(a, b))));
    assert!(rows.is_empty(), "{} of {checked} rows are mixed: {rows:?}", rows.len());
    assert!(checked >= least_rows, "only {checked} rows");
}

#[test]
#[ignore = "needs llvm"]
fn no_row_of_a_rust_program_mixes_two_source_functions() {
    assert_no_row_mixes_functions(&rust_program(&Scratch::new(), "-g"), 29, 1000);
}

#[test]
#[ignore = "`make test-slow` runs it"]
fn slow_no_row_of_a_rust_program_with_lto_mixes_two_source_functions() {
    for flags in ["-g -Clto=fat", "-g -Clto=thin -Csymbol-mangling-version=v0"] {
        assert_no_row_mixes_functions(&rust_program(&Scratch::new(), flags), 3, 1000);
    }
}

pub fn cppcheck(flag: &str) -> PathBuf {
    let script = Run::new(repository().join("scripts/build-program.sh"));
    let built =
        script.args(["cppcheck", "-O2", "-g", flag]).timeout(Duration::from_secs(3600)).run();
    built.assert_success().stdout.trim().into()
}

#[test]
#[ignore = "`make test-slow` runs it"]
fn slow_no_row_of_cppcheck_mixes_two_source_functions() {
    assert_no_row_mixes_functions(&cppcheck("-pg"), 37, 10_000);
}

#[test]
#[ignore = "`make test-slow` runs it"]
fn slow_no_row_of_cppcheck_with_lto_mixes_two_source_functions() {
    assert_no_row_mixes_functions(&cppcheck("-flto"), 37, 10_000);
}
