//! Symbols are shown as the tools of their languages show them.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use rgmon_cli::binary::names::Name;
use rgmon_cli::model::Options;
use rgmon_cli::raw::{Identity, Notation, SourceFrame};
use rgmon_tests::{Link, Scratch};

use crate::every_address::{self, rows_with};

fn library(scratch: &Scratch, compiler: &str, name: &str) -> PathBuf {
    let found = scratch.command(compiler).arg(format!("-print-file-name={name}")).run();
    found.assert_clean().stdout.trim().into()
}

/// Each of the file's symbols that `c++filt` changes, with what it makes of it.
fn demangled_by_cxxfilt(scratch: &Scratch, file: &Path, style: &str) -> Vec<(String, String)> {
    let listed =
        scratch.command("nm").arg("--format=just-symbols").arg(file).run().assert_success();
    let symbols: BTreeSet<&str> =
        listed.stdout.lines().filter_map(|it| it.split('@').next()).collect();
    let symbols: Vec<&str> =
        symbols.into_iter().filter(|it| !it.is_empty() && !it.ends_with(':')).collect();
    fs::write(scratch.path("symbols"), symbols.join("\n") + "\n").unwrap();
    let filter = scratch.command("c++filt").args(["-s", style]).stdin_file(scratch.path("symbols"));
    let theirs = filter.run().assert_clean().stdout;
    let pairs = symbols.into_iter().zip(theirs.lines()).filter(|(symbol, name)| symbol != name);
    pairs.map(|(symbol, name)| (symbol.into(), name.into())).collect()
}

fn assert_all_cpp_is_demangled(scratch: &Scratch, file: &Path) {
    let mut pairs = demangled_by_cxxfilt(scratch, file, "auto");
    // The others are data that the assembler names, such as `.L_Z…` and `DW.ref._Z…`.
    pairs.retain(|(symbol, _)| symbol.starts_with('_'));
    assert!(pairs.len() > 3000, "{}", pairs.len());
    println!("{}: {} symbols", file.display(), pairs.len());
    for (symbol, theirs) in pairs {
        let name = Name::new(&symbol, true);
        assert!(
            !name.full().starts_with("_Z") && !name.short().starts_with("_Z"),
            "{symbol}: {theirs}"
        );
    }
}

#[test]
fn all_of_libstdcxx_that_cxxfilt_reads_is_demangled() {
    let scratch = Scratch::new();
    assert_all_cpp_is_demangled(&scratch, &library(&scratch, "g++", "libstdc++.a"));
}

#[test]
#[ignore = "`make test-slow` runs it"]
fn slow_all_of_cppcheck_that_cxxfilt_reads_is_demangled() {
    assert_all_cpp_is_demangled(&Scratch::new(), &crate::identity::cppcheck("-pg"));
}

#[test]
fn coroutines_and_other_names_with_a_dot_inside_are_demangled() {
    for flags in ["-g0", "-g"] {
        let scratch = Scratch::new();
        let build = scratch.build("names/coroutines.cpp").link(Link::Plain);
        let program = build.flags(["-std=c++20", "-O0", flags]).compile();
        let profile = every_address::model(&program.path, &Options::default());
        let expected = [
            "app::Reader::fill [clone .actor]",
            "app::hidden [clone .actor]",
            "app::parse(char*) [clone .actor]",
            "app::parse(int) [clone .actor]",
            "app::send [clone .actor]",
            "take",
        ];
        assert_eq!(rows_with(&profile, &[".actor", "take", "_Z"]), expected, "{flags}");
    }
}

#[test]
fn awkward_symbols_have_their_short_and_full_forms() {
    let swap = "_ZSt4swapIiENSt9enable_ifIXsrSt6__and_IJSt6__not_ISt15__is_tuple_likeIT_EESt21is_move_\
        constructibleIS4_ESt18is_move_assignableIS4_EEE5valueEvE4typeERS4_SE_";
    let rust_clone = "_ZN60_$LT$alloc..string..String$u20$as$u20$core..clone..Clone$GT$5clone17h0123456789abcdefE";
    let string_clone = "<alloc::string::String as core::clone::Clone>::clone";
    let cases = [
        (swap, "std::swap", "std::swap<int>(int&, int&)"),
        ("_Z4workPd._omp_fn.0", "work [clone ._omp_fn.0]", "work(double*) [clone ._omp_fn.0]"),
        (rust_clone, string_clone, string_clone),
        ("camlQueue__add_130", "Queue.add", "Queue.add_130"),
        ("camlOps__$3e$3e$3d_7", "Ops.>>=", "Ops.>>=_7"),
        ("camlStdlib__List.map_482", "Stdlib.List.map", "Stdlib.List.map_482"),
        ("caml_alloc_small", "caml_alloc_small", "caml_alloc_small"),
        ("slices.clone.func1", "slices.clone.func1", "slices.clone.func1"),
        ("plain__c_name", "plain__c_name", "plain__c_name"),
    ];
    for (symbol, short, full) in cases {
        let name = Name::new(symbol, true);
        assert_eq!([name.short(), name.full()], [short, full]);
    }
}

#[test]
fn a_symbol_that_would_fill_the_memory_is_shown_as_it_is() {
    // Each parameter is a pair of the one before.
    let doublings: String = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXY"
        .chars()
        .map(|it| format!("S_IS{it}_S{it}_E"))
        .collect();
    let unreadable = "1BIXsrSt1CIiE1vEE";
    for symbol in [format!("_Z1f1AIiiE{doublings}"), format!("_Z1f1AIiiE{doublings}{unreadable}")] {
        assert_eq!(Name::new(&symbol, true).full(), symbol);
    }
}

#[test]
#[ignore = "needs gnat"]
fn adas_library_is_decoded_as_gprof_does_it() {
    let scratch = Scratch::new();
    let archive = library(&scratch, "gcc", "adalib/libgnat.a");
    let identity = Some(Rc::new(Identity { notation: Notation::Ada, ..Identity::default() }));
    let mut pairs = demangled_by_cxxfilt(&scratch, &archive, "gnat");
    // It puts brackets around what it cannot read.
    pairs.retain(|(_, theirs)| !theirs.contains('<') || theirs.contains("\"<"));
    assert!(pairs.len() > 5000, "{}", pairs.len());
    let ours = |symbol: &str| {
        let frame =
            SourceFrame { identity: identity.clone(), ..SourceFrame::without_source(symbol) };
        Name::of(&frame, true).full()
    };
    pairs.retain(|(symbol, theirs)| ours(symbol) != *theirs);
    assert_eq!(pairs[..pairs.len().min(20)], []);
}

#[test]
#[ignore = "needs gnat"]
fn an_ada_program_is_recognised_with_and_without_debug_information() {
    let source = "procedure Tally is
        Sum : Integer := 0; pragma Volatile (Sum);
        procedure Add (By : Integer) is begin Sum := Sum + By; end Add;
        procedure Add (By : Float) is begin Sum := Sum + Integer (By); end Add;
        procedure Clear is begin Sum := 0; end Clear;
        begin Add (1); Add (2.0); Clear; end Tally;";
    let scratch = Scratch::new();
    fs::write(scratch.path("tally.adb"), source).unwrap();
    scratch.command("gnatmake").args(["-q", "-g", "tally.adb"]).run().assert_clean();
    let rows = || {
        rows_with(&every_address::model(&scratch.path("tally"), &Options::default()), &["tally"])
    };
    let named = |rows: Vec<String>| {
        rows.into_iter().filter(|it| !it.contains(['+', '['])).collect::<Vec<_>>()
    };
    assert_eq!(
        named(rows()),
        ["tally", "tally.add (tally.adb:3)", "tally.add (tally.adb:4)", "tally.clear"]
    );
    scratch.command("strip").args(["--strip-debug", "tally"]).run().assert_clean();
    assert_eq!(named(rows()), ["tally", "tally.add #1", "tally.add #2", "tally.clear"]);
}
