//! Runs the tests in `browser/`, which use the page in headless Chromium and Firefox.

mod profiles;

use std::fs::{self, File};
use std::path::Path;
use std::time::Duration;

use rgmon_cli::text::units;
use rgmon_tests::{Link, Run, Scratch, target_folder};

use crate::fixtures::{self, Fixture};
use crate::{export, jobs};

const PACKAGE: &str = env!("CARGO_MANIFEST_DIR");

fn install_drivers() {
    fs::create_dir_all(target_folder()).unwrap();
    let lock = File::create(target_folder().join("npm.lock")).unwrap();
    lock.lock().unwrap();
    // npm writes this file last.
    let modified = |name| fs::metadata(Path::new(PACKAGE).join(name)).and_then(|it| it.modified());
    if modified("node_modules/.package-lock.json").ok() < modified("package-lock.json").ok() {
        let arguments = ["ci", "--ignore-scripts", "--no-audit", "--no-fund"];
        Run::new("npm").args(arguments).current_dir(PACKAGE).run().assert_success();
    }
}

/// Runs a test file in Chromium, in the folder that holds its pages.
pub fn browse(scratch: &Scratch, test_file: &str) {
    browse_in("chromium", scratch, test_file);
}

fn browse_in(browser: &str, scratch: &Scratch, test_file: &str) {
    install_drivers();
    let path = Path::new(PACKAGE).join("tests/export/browser").join(test_file);
    let node = scratch.command("node").arg("--test-reporter=spec").arg(path);
    let node = node.env("RGMON_BROWSER", browser).env("RGMON", env!("CARGO_BIN_EXE_rgmon"));
    node.timeout(Duration::from_secs(600)).run().assert_success();
}

fn browse_shop(test_file: &str) {
    let scratch = fixtures::shop().saved();
    export(&scratch, "--format html -o shop.html");
    browse(&scratch, test_file);
}

fn add_page(scratch: &Scratch, name: &str, fixture: &Fixture, options: &str) {
    fixture.raw.write(&scratch.path("rgmon.pb")).unwrap();
    export(scratch, &format!("-o {name}.html {options}"));
}

#[test]
#[ignore = "needs chromium, node"]
fn table_and_details() {
    browse_shop("table.test.js");
}

#[test]
#[ignore = "needs chromium, node"]
fn flame_graph() {
    browse_shop("flame.test.js");
}

#[test]
#[ignore = "needs chromium, node"]
fn unusual_profiles() {
    let scratch = fixtures::shop().saved();
    let names = serde_json::to_string(&fixtures::awkward_names_as_shown()).unwrap();
    fs::write(scratch.path("names.json"), names).unwrap();
    add_page(&scratch, "awkward", &fixtures::awkward(), "");
    add_page(&scratch, "unsampled", &fixtures::unsampled(), "");
    add_page(&scratch, "empty", &Fixture::new("true"), "");
    add_page(&scratch, "filtered", &fixtures::shop(), "--focus render --no-source");
    add_page(&scratch, "distorted", &profiles::distorted(), "");
    add_page(&scratch, "deep", &profiles::deep(), "");
    add_page(&scratch, "scoped", &profiles::scoped(), "");
    add_page(&scratch, "overhead", &profiles::overhead(), "");
    add_page(&scratch, "by-function", &profiles::by_function(), "");
    add_page(&scratch, "cycle", &profiles::cycle(), "");
    browse(&scratch, "unusual.test.js");
}

/// The parts of the page that need no browser.
#[test]
#[ignore = "needs chromium, node"]
fn rounding_and_flame_trees() {
    let scratch = Scratch::new();
    add_page(&scratch, "deep", &profiles::deep(), "");
    jobs::job().write(&scratch.path("rgmon.pb")).unwrap();
    export(&scratch, "-o job.html");
    // Eighths and twentieths of each unit fall on the halves that rounding must settle.
    let steps = [1, 50, 125, 50_000, 125_000, 50_000_000, 125_000_000];
    let times = steps.into_iter().flat_map(|step| (0..2100).map(move |count| count * step));
    let row = |nanos: u64| {
        let share = units::percent((nanos % 2001) as f64 / 2000.0);
        (nanos, units::duration(nanos as f64), units::seconds(nanos), share)
    };
    let rows: Vec<_> = times.map(row).collect();
    fs::write(scratch.path("numbers.json"), serde_json::to_string(&rows).unwrap()).unwrap();
    browse(&scratch, "logic.test.js");
}

/// The pages of `main.test.js`, and their profiles.
fn main_pages() -> Scratch {
    let scratch = fixtures::shop().saved();
    export(&scratch, "-o shop.html");
    export(&scratch, "-o shop-own.html --hide main|memcpy");
    jobs::job().write(&scratch.path("job.pb")).unwrap();
    export(&scratch, "job.pb -o job.html");
    export(&scratch, "job.pb -o job-wall.html --wall");
    export(&scratch, "job.pb -o job-hidden.html --hide part[12]|memcpy");
    add_page(&scratch, "names", &profiles::namesakes(), "");
    export(&scratch, "-o names-full.html --full-names");
    add_page(&scratch, "lookalikes", &profiles::lookalikes(), "--full-names");
    add_page(&scratch, "callers", &profiles::callers(), "");
    add_page(&scratch, "files", &profiles::many_files(), "--wall");
    add_page(&scratch, "phases", &profiles::phases(), "");
    add_page(&scratch, "kernel", &profiles::kernel(), "");
    profiles::timed().write(&scratch.path("timed.pb")).unwrap();
    export(&scratch, "timed.pb -o timed.html");
    profiles::workers().write(&scratch.path("workers.pb")).unwrap();
    export(&scratch, "workers.pb -o workers.html --wall --idle");

    let program = scratch.build("three_calls.c").flags(["-g"]).link(Link::Glibc).compile();
    fs::copy(&program.path, scratch.path("three_calls")).unwrap();
    program.command().run().assert_clean();
    export(&scratch, "-o estimated.html gmon.out --exe three_calls");
    scratch
}

#[test]
#[ignore = "needs chromium, node"]
fn figures_address_and_layout_in_chromium() {
    browse(&main_pages(), "main.test.js");
}

#[test]
#[ignore = "needs firefox, node"]
fn figures_address_and_layout_in_firefox() {
    browse_in("firefox", &main_pages(), "main.test.js");
}

#[test]
#[ignore = "needs chromium, node"]
fn many_functions_and_many_ranks() {
    let scratch = Scratch::new();
    add_page(&scratch, "wide", &fixtures::wide(100_000), "");
    jobs::ranks(1000).write(&scratch.path("rgmon.pb")).unwrap();
    export(&scratch, "-o ranks.html");
    browse(&scratch, "large.test.js");
}
