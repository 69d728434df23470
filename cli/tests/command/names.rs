//! Time and calls go to the function that a programmer would name.

use std::fs;

use rgmon_cli::binary::Symbolizer;
use rgmon_cli::binary::elf::Elf;
use rgmon_cli::binary::names::Name;
use rgmon_cli::raw::{Location, RawProfile};
use rgmon_tests::{Link, Scratch, repository};

use crate::support::*;

#[test]
fn symbols_of_each_language_are_shortened() {
    let cases = [
        ("_ZNSt6vectorIiSaIiEE9push_backERKi", "std::vector::push_back"),
        ("_ZN3foo3barEi.isra.0.cold", "foo::bar"),
        ("_ZStlsISt11char_traitsIcEERSt13basic_ostreamIcT_ES5_PKc", "std::operator<<"),
        ("_ZNK3PtrIiEptEv", "Ptr::operator->"),
        ("_ZNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEE5clearEv", "std::string::clear"),
        ("_ZN3FooD0Ev", "Foo::~Foo [deleting]"),
        ("_Znwm@plt", "operator new@plt"),
        ("_ZN5alloc3vec12Vec$LT$T$GT$4push17h0123456789abcdefE", "alloc::vec::Vec::push"),
        ("_RNvCs1234_7mycrate3run", "mycrate::run"),
        ("__physics_MOD_advance", "physics::advance"),
        ("helper.part.0 (a.c)", "helper (a.c)"),
        ("work.constprop.0.lto_priv.1", "work"),
        ("main._omp_fn.0", "main._omp_fn.0"),
        ("_Znot_mangled", "_Znot_mangled"),
    ];
    for (symbol, short) in cases {
        assert_eq!(Name::new(symbol, true).short(), short);
    }
}

#[test]
fn cpp_names_are_as_short_as_tells_them_apart() {
    let scratch = Scratch::new();
    let report = profile(&scratch, &scratch.build("command/shapes.cpp").compile().path, &[]);
    assert_eq!(report.calls("geometry::Grid::resize"), Some(1));
    assert_eq!(report.calls("geometry::Grid::operator<"), Some(1));
    assert_eq!(report.calls("geometry::scale(int)"), Some(1));
    assert_eq!(report.calls("geometry::scale(double)"), Some(2));
    assert_eq!(report.calls("geometry::Grid::clear #1"), Some(1));
    assert_eq!(report.calls("geometry::Grid::clear #2"), Some(1));
    let full = Report::of(&scratch, "--full-names");
    assert_eq!(full.calls("geometry::Grid<int>::resize(int, long)"), Some(1));
}

#[test]
fn clones_are_folded_and_a_split_function_is_counted_once_a_call() {
    let builds: [&[&str]; 3] =
        [&["-O2"], &["-O2", "-g"], &["-O2", "-g", "-foptimize-sibling-calls"]];
    for flags in builds {
        let scratch = Scratch::new();
        let program = scratch.build("command/clones.c").flags(flags).compile();
        let report = profile(&scratch, &program.path, &[]);
        let apart = Report::of(&scratch, "--no-fold");
        for clone in ["by_field.isra.0", "by_constant.constprop.0", "with_cold_half.cold"] {
            assert_about(apart.total_seconds(clone), 0.2);
        }
        assert_eq!(apart.calls("with_part.part.0"), Some(35), "{flags:?}");

        for (name, calls) in [("by_field", 4), ("by_constant", 4), ("with_cold_half", 1)] {
            assert_eq!(report.calls(name), Some(calls), "{name} {flags:?}");
            assert_about(report.self_seconds(name), 0.2);
        }
        assert_eq!(report.calls("with_part"), Some(110), "{flags:?}");
        assert_eq!(report.edge("calls_whole", "with_part")["calls"], 100, "{flags:?}");
        assert_eq!(report.edge("calls_part_directly", "with_part")["calls"], 10, "{flags:?}");
    }
}

#[test]
#[ignore = "needs clang"]
fn inlined_functions_and_tail_calls_are_shown_and_marked() {
    for (compiler, debug) in [("gcc", "-g"), ("gcc", "-gsplit-dwarf"), ("clang", "-gz")] {
        let scratch = Scratch::new();
        let flags = ["-O2", "-g", debug, "-foptimize-sibling-calls"];
        let program =
            scratch.build("command/distorted.c").compiler(compiler).flags(flags).compile();
        let report = profile(&scratch, &program.path, &[]);
        assert_about(report.self_seconds("embedded"), 0.2);
        assert_about(number(&report.edge("host", "embedded")["seconds"]), 0.2);
        assert_eq!((report.calls("embedded"), report.calls("host")), (None, Some(1)));
        assert_eq!(report.edge("main", "target")["through"], "forwarder");
        let marks = ["embedded [inlined]", "forwarder [tail call]", "host\n", "SPIN(200)"];
        assert_mentions(&output(&scratch, "report --graph --lines"), &marks);
    }
}

#[test]
fn static_functions_of_one_name_are_told_apart() {
    let scratch = Scratch::new();
    let second = scratch.bin().join("second.c");
    let source = fs::read_to_string(repository().join("c-tests/command/namesake.c")).unwrap();
    fs::write(&second, format!("#define SECOND\n{source}")).unwrap();
    let program = scratch.build("command/namesake.c").flags([second]).compile();
    let report = profile(&scratch, &program.path, &[]);
    assert_eq!(report.calls("helper (namesake.c)"), Some(1));
    assert_eq!(report.calls("helper (second.c)"), Some(5));
}

#[test]
#[ignore = "needs lld, mold"]
fn plt_stubs_are_named_with_every_linker() {
    let links = ["-fuse-ld=bfd", "-fuse-ld=gold", "-fuse-ld=lld", "-fuse-ld=mold", "-Wl,-z,ibtplt"];
    for link in links {
        let scratch = Scratch::new();
        let flags = ["-no-pie", "-fno-pie", "-fno-builtin", link];
        let program = scratch.build("command/imports.c").link(Link::Plain).flags(flags).compile();
        let stub: u64 = program.command().run().number("stub");
        let inside = |address| Location { mapping: Some(0), address, frames: Vec::new() };
        let mut raw = RawProfile {
            mappings: vec![Elf::open(&program.path).unwrap().as_mapping()],
            locations: vec![inside(stub), inside(stub + 5)],
            ..RawProfile::default()
        };
        Symbolizer::default().name(&mut raw);
        for location in raw.locations {
            assert_eq!(&*location.frames[0].symbol, "labs@plt", "{link}");
        }
    }
}

#[test]
fn a_function_ends_where_its_symbol_says() {
    let scratch = Scratch::new();
    // With unwind tables, the function would keep a row of its own. Sorting puts a symbol with a
    // size before it.
    let flags =
        ["-fno-asynchronous-unwind-tables", "-ffunction-sections", "-Wl,--sort-section=name"];
    let program = scratch.build("command/callers.c").link(Link::Plain).flags(flags).compile();
    let objcopy = scratch.command("objcopy").args(["--strip-symbol", "job"]);
    objcopy.arg(&program.path).run().assert_clean();
    let report = profile(&scratch, &program.path, &[]);
    assert_about(report.self_seconds("[callers]"), 0.3);
    assert_mentions(&report.0["warnings"].to_string(), &["code without symbols in callers"]);
}

#[test]
fn generated_code_is_named_from_its_perf_map() {
    let scratch = Scratch::new();
    let program = scratch.build("command/generated.c").link(Link::Plain).compile();
    let outcome = rgmon(&scratch, "run").arg(&program.path).arg("named").run().assert_success();
    fs::remove_file(format!("/tmp/perf-{}.map", outcome.number::<u32>("pid"))).unwrap();
    assert_eq!(Report::of(&scratch, "").names()[0], "JS:count down.js:1");
    assert_eq!(profile(&scratch, &program.path, &[]).names()[0], "[generated code]");
}
