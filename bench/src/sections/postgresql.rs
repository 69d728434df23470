//! A large server: PostgreSQL, driven by `pgbench` over a Unix socket.

use std::fs::{self, File};
use std::os::unix::fs::chown;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::Bench;
use crate::job::Job;
use crate::profile::Profile;
use crate::programs::{Build, Programs, output_of};
use crate::series::Series;
use crate::table::Table;
use crate::variant::Variant::{self, *};

const PATIENCE: Duration = Duration::from_secs(30);
/// PostgreSQL refuses to run as root. Root's benchmark runs it as this user and group.
const NOBODY: u32 = 65534;
/// Read-only transactions, so that the disk plays no part.
const LOAD: [&str; 4] = ["--select-only", "--client=4", "--time=3", "--no-vacuum"];

pub fn run(bench: &mut Bench) -> Result<()> {
    let variants = bench.variants(&[Plain, Glibc, Preloaded, Patched, OtherPatched]);
    let site = Site::new(&bench.programs)?;
    let mut rates = vec![Vec::new(); variants.len()];
    let mut shares = vec![String::new(); variants.len()];
    for round in 0..bench.runs(3) {
        for (index, &variant) in variants.iter().enumerate() {
            rates[index].push(site.transactions_a_second(&bench.programs, variant)?);
            let profiles = site.profiles()?;
            if round == 0 && !profiles.is_empty() {
                let share = Profile::read(bench.programs.command()?, &profiles)?.profilers_share();
                shares[index] = format!("{share:.0}%");
            }
            profiles.iter().try_for_each(fs::remove_file)?;
        }
    }

    let rates: Vec<_> = rates.into_iter().map(Series::new).collect();
    let mut table = Table::new("", ["Transactions a second", "Of the plain build", "[rgmon]"]);
    for ((variant, rate), share) in variants.iter().zip(&rates).zip(shares) {
        let range = format!("{:.0} ({:.0} to {:.0})", rate.median(), rate.least(), rate.most());
        table.row(
            variant.label(),
            [range, format!("{:.2}", rate.median() / rates[0].median()), share],
        );
    }
    table.print("PostgreSQL under pgbench: median and range");
    let median = |wanted| Some(rates[variants.iter().position(|it| *it == wanted)?].median());
    if let (Some(preloaded), Some(patched)) = (median(Preloaded), median(Patched)) {
        let what = "PostgreSQL, time for a transaction: rgmon, patched / rgmon, preloaded";
        bench.targets.at_most(what, preloaded / patched, 1.0);
    }
    Ok(())
}

/// A folder that the server's user can reach, with both builds, the runtime and a database.
struct Site(TempDir);

/// Stops the server when dropped. Its processes then write their profiles.
struct Server(Child);

impl Drop for Server {
    fn drop(&mut self) {
        // SAFETY: the process is our child and has not been reaped, so the id is still its own.
        unsafe { libc::kill(self.0.id() as libc::pid_t, libc::SIGINT) };
        let _ = self.0.wait();
    }
}

fn is_root() -> bool {
    // SAFETY: geteuid has no preconditions.
    unsafe { libc::geteuid() == 0 }
}

impl Site {
    fn new(programs: &Programs) -> Result<Self> {
        let site = Self(TempDir::new()?);
        if is_root() {
            chown(site.0.path(), Some(NOBODY), Some(NOBODY))?;
        }
        for build in [Build::Plain, Build::Instrumented] {
            let server = programs.real("postgresql", build)?;
            let installation = server.ancestors().nth(2).context("PostgreSQL has no folder")?;
            output_of(
                Command::new("cp").arg("-rH").arg(installation).arg(site.installation(build)),
            )?;
        }
        let initdb = Job::new(site.installation(Build::Plain).join("bin/initdb"));
        output_of(&mut site.command(initdb.args(&[
            "--auth=trust",
            "--no-sync",
            "-U",
            "bench",
            "data",
        ])))?;
        let _server = site.start(programs, Plain)?;
        site.pgbench(&["--initialize", "--scale=5", "--quiet"])?;
        Ok(site)
    }

    fn installation(&self, build: Build) -> PathBuf {
        self.0.path().join(format!("build-{}", build as u8))
    }

    fn command(&self, job: Job) -> Command {
        let mut command = job.command(self.0.path());
        if is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }

    fn start(&self, programs: &Programs, variant: Variant) -> Result<Server> {
        let job = Job::new(self.installation(variant.build()).join("bin/postgres"))
            .args(&["-D", "data", "-h", "", "-c", "fsync=off", "-c", "autovacuum=off", "-k"])
            .arg(self.0.path());
        let mut command = self.command(variant.apply(programs, job)?);
        let preloaded = command.get_envs().find(|(name, _)| *name == "LD_PRELOAD");
        if let Some(library) = preloaded.and_then(|(_, library)| library) {
            let copy = self.0.path().join("librgmon.so");
            fs::copy(library, &copy)?;
            command.env("LD_PRELOAD", copy);
        }
        let log = self.0.path().join("log");
        let mut server = Server(command.stdout(Stdio::null()).stderr(File::create(&log)?).spawn()?);
        let start = Instant::now();
        loop {
            let said = fs::read_to_string(&log)?;
            if said.contains("ready to accept connections") {
                return Ok(server);
            }
            let is_starting = start.elapsed() < PATIENCE && server.0.try_wait()?.is_none();
            ensure!(is_starting, "PostgreSQL did not start: {}", said.trim());
            sleep(Duration::from_millis(20));
        }
    }

    fn pgbench(&self, options: &[&str]) -> Result<String> {
        let installation = self.installation(Build::Plain);
        let job = Job::new(installation.join("bin/pgbench"))
            .env("LD_LIBRARY_PATH", installation.join("lib"));
        let job = job.args(options).args(&["-U", "bench", "-h"]).arg(self.0.path()).arg("postgres");
        Ok(String::from_utf8(job.run()?.output)?)
    }

    fn transactions_a_second(&self, programs: &Programs, variant: Variant) -> Result<f64> {
        let _server = self.start(programs, variant)?;
        let report = self.pgbench(&LOAD)?;
        let rate = report.lines().find_map(|line| line.strip_prefix("tps = ")?.split(' ').next());
        Ok(rate.context("pgbench gave no rate")?.parse()?)
    }

    /// The profile of each of the server's processes.
    fn profiles(&self) -> Result<Vec<PathBuf>> {
        let has_pid = |path: &Path| {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            name.starts_with("rgmon.") && name.ends_with(".pb") && name != "rgmon.pb"
        };
        let files = self.0.path().join("data").read_dir()?.map(|entry| Ok(entry?.path()));
        Ok(files.collect::<Result<Vec<_>>>()?.into_iter().filter(|path| has_pid(path)).collect())
    }
}
