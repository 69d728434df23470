//! Real MPI jobs of two ranks, on this machine. The last rank has three times the work.

use rgmon_tests::{Link, Program, Run, Scratch, repository, runtime_library};

use crate::support::*;

#[derive(Clone, Copy, Debug)]
enum Mpi {
    Open,
    Mpich,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Language {
    C,
    Fortran,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Way {
    /// `mpirun rgmon run ./heat`
    RunInside,
    /// `rgmon run mpirun ./heat`
    RunOutside,
    Linked,
    Preloaded,
}

impl Mpi {
    fn tool(self, name: &str) -> String {
        match self {
            Self::Open => format!("{name}.openmpi"),
            Self::Mpich => format!("{name}.mpich"),
        }
    }

    /// A launcher's words, for two ranks that use only shared memory and the loopback interface.
    fn launcher(self) -> Vec<String> {
        let options = match self {
            Self::Open => {
                "--allow-run-as-root --oversubscribe --bind-to none --mca pml ob1 --mca btl \
                 self,vader --mca btl_vader_single_copy_mechanism none --mca oob_tcp_if_include lo \
                 --mca plm isolated"
            }
            Self::Mpich => "-launcher fork -hosts 127.0.0.1 -iface lo -genv UCX_TLS self,posix",
        };
        let words = options.split_whitespace().chain(["-np", "2"]).map(String::from);
        [self.tool("mpirun")].into_iter().chain(words).collect()
    }
}

fn build(scratch: &Scratch, mpi: Mpi, language: Language, way: Way) -> Program<'_> {
    let (compiler, source) = match language {
        Language::C => ("mpicc", "examples/mpi/heat.c"),
        Language::Fortran => ("mpif90", "c-tests/command/heat.f90"),
    };
    let link = if way == Way::Linked { Link::Shared } else { Link::Glibc };
    let build = scratch.build(repository().join(source)).compiler(&mpi.tool(compiler));
    // MPICH's Fortran module declares no interfaces for buffers, which gfortran warns of.
    build.flags(["-g", "-fno-inline", "-Wno-error"]).link(link).compile()
}

fn launch(scratch: &Scratch, mpi: Mpi, way: Way, program: &Program) -> Run {
    let launcher = mpi.launcher();
    let command = scratch.command(&launcher[0]).args(&launcher[1..]);
    let command = match way {
        Way::RunInside => command.args([RGMON, "run"]),
        Way::RunOutside => rgmon(scratch, "run").args(&launcher),
        Way::Linked => command,
        Way::Preloaded => {
            command.arg("env").arg(format!("LD_PRELOAD={}", runtime_library().display()))
        }
    };
    command.arg(&program.path).env("XDG_CACHE_HOME", scratch.tmp().join("cache"))
}

fn assert_imbalance_is_found(mpi: Mpi, language: Language, way: Way) {
    eprintln!("{mpi:?}, {language:?}, {way:?}");
    let scratch = Scratch::new();
    let program = build(&scratch, mpi, language, way);
    let printed = launch(&scratch, mpi, way, &program).run().assert_success().stderr;
    let is_run = matches!(way, Way::RunInside | Way::RunOutside);
    assert_eq!(
        printed.matches("rgmon report --processes").count(),
        usize::from(is_run),
        "{printed}"
    );

    let mut files = scratch.files_starting("rgmon.");
    files.retain(|name| (name == "rgmon.pb") == (way == Way::RunOutside));
    let files = files.join(" ");
    let name = |function| match language {
        Language::C => String::from(function),
        Language::Fortran => format!("solver::{function}"),
    };
    let report = Report::of(&scratch, &format!("--processes {files}"));
    assert_eq!(
        [report.calls(&name("relax")), report.calls(&name("sweep"))],
        [Some(40), Some(12_000)]
    );
    let balance = &report.0["process_balance"][0];
    assert_eq!(balance["title"], "2 ranks of heat");
    assert_eq!(balance["slowest"]["rank"], 1, "{balance:#}");
    assert_eq!(balance["slowest"]["function"], name("sweep"), "{balance:#}");

    let [fast, slow] = [0, 1].map(|rank| Report::of(&scratch, &format!("--rank {rank} {files}")));
    assert_eq!([fast.calls(&name("relax")), slow.calls(&name("relax"))], [Some(20); 2]);
    assert_about(slow.total_seconds(&name("relax")), 3.0 * fast.total_seconds(&name("relax")));
    if way != Way::RunOutside {
        assert_mentions(&rgmon(&scratch, "report").run().stderr, &["other ranks wrote here too"]);
    }
}

#[test]
#[ignore = "needs gfortran, MPI"]
fn open_mpi_with_rgmon_run_as_each_rank() {
    assert_imbalance_is_found(Mpi::Open, Language::C, Way::RunInside);
}

#[test]
#[ignore = "needs gfortran, MPI"]
fn open_mpi_in_fortran_as_a_whole_under_rgmon_run() {
    assert_imbalance_is_found(Mpi::Open, Language::Fortran, Way::RunOutside);
}

#[test]
#[ignore = "needs gfortran, MPI"]
fn mpich_in_fortran_with_the_runtime_preloaded() {
    assert_imbalance_is_found(Mpi::Mpich, Language::Fortran, Way::Preloaded);
}

#[test]
#[ignore = "`make test-slow` runs it"]
fn slow_both_libraries_in_both_languages_and_every_way() {
    for mpi in [Mpi::Open, Mpi::Mpich] {
        for language in [Language::C, Language::Fortran] {
            for way in [Way::RunInside, Way::RunOutside, Way::Linked, Way::Preloaded] {
                assert_imbalance_is_found(mpi, language, way);
            }
        }
    }
}
