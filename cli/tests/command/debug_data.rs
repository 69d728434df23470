//! Debug data as distributions ship it.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpListener;
use std::path::{Path, PathBuf};

use rgmon_cli::model::Options;
use rgmon_tests::{Link, Run, Running, Scratch, build_id, repository, wait_until};

use crate::every_address::{self, rows_with};
use crate::support::*;

fn shell(scratch: &Scratch, script: &str) {
    scratch.command("sh").args(["-ec", script]).run().assert_clean();
}

#[test]
#[ignore = "needs xz"]
fn mini_debug_info_adds_to_the_exported_names() {
    let scratch = Scratch::new();
    let program = scratch.build("names/left.c").link(Link::Plain);
    let flags = [repository().join("c-tests/names/right.c"), "-rdynamic".into()];
    fs::copy(program.flags(flags).compile().path, scratch.path("prog")).unwrap();
    shell(
        &scratch,
        "objcopy --only-keep-debug prog mini; strip -K from_header mini; xz mini; strip prog
         objcopy --add-section .gnu_debugdata=mini.xz prog",
    );
    let profile = every_address::model(&scratch.path("prog"), &Options::default());
    assert_eq!(
        rows_with(&profile, &["from_header", "right", "called"]),
        ["from_header (#1)", "from_header (#2)", "right"]
    );
}

#[test]
#[ignore = "needs dwz"]
fn what_dwz_moved_into_a_supplement_is_found_in_both_formats_and_in_a_moved_tree() {
    for format in ["", "--dwarf-5"] {
        let scratch = Scratch::new();
        let program = scratch.build("names/private.cpp").link(Link::Plain).flags(["-O2", "-g"]);
        let program = program.compile().path;
        let words = ["run", "scale", "both_ways", "operator", "public"];
        let expected = rows_with(&every_address::model(&program, &Options::default()), &words);
        for copy in ["one", "two"] {
            fs::copy(&program, scratch.path(copy)).unwrap();
        }
        let installed = "/usr/lib/debug/.dwz/shared";
        shell(
            &scratch,
            &format!("mkdir -p tree/.dwz; dwz {format} -m tree/.dwz/shared -M {installed} one two"),
        );
        every_address::unnamed(&scratch.path("one"), 1).write(&scratch.path("rgmon.pb")).unwrap();
        let has_all = |report: Report| expected.iter().all(|it| report.names().contains(&&**it));
        assert!(!has_all(Report::of(&scratch, "")), "{format}");
        assert_mentions(&rgmon(&scratch, "report").run().stderr, &["lacks debug", installed]);
        assert!(has_all(Report::of(&scratch, "--debug-dir tree")), "{format}");
    }
}

#[test]
fn split_dwarf_is_found_from_a_relative_build_folder_or_is_said_to_be_missing() {
    let scratch = Scratch::new();
    let source = "volatile int sink;
        static inline __attribute__((always_inline)) void inner(void) { sink = 1; }
        int main(void) { inner(); }";
    fs::write(scratch.path("work.c"), source).unwrap();
    let compile = "gcc -O2 -g -gsplit-dwarf -ffile-prefix-map=\"$PWD\"=. -c";
    shell(
        &scratch,
        &format!(
            "mkdir -p top/build/obj top/build/bin; cd top; cp ../work.c .; cd build
             {compile} ../work.c -o obj/work.o; gcc obj/work.o -o bin/work"
        ),
    );
    let raw = every_address::unnamed(&scratch.path("top/build/bin/work"), 1);
    raw.write(&scratch.path("rgmon.pb")).unwrap();
    let shows_inner = |words: &str| output(&scratch, words).contains("\"inner\"");
    let warning = || rgmon(&scratch, "report").run().assert_success().stderr;
    assert!(shows_inner("report --json"));

    shell(&scratch, "mkdir elsewhere; mv top/build/obj/work.dwo elsewhere");
    assert_mentions(&warning(), &["bin/work lacks debug", "obj/work.dwo is missing"]);
    assert!(shows_inner("report --json --debug-dir elsewhere"));

    shell(&scratch, &format!("{compile} -Dinner=other work.c -o top/build/obj/work.o"));
    assert_mentions(&warning(), &["from another build"]);
}

const CACHE: &str = "home/.cache/debuginfod_client";

/// A stripped program that was profiled, and an unstripped copy in the folder `served`.
struct Shipped {
    scratch: Scratch,
    id: String,
    debug_file: PathBuf,
}

impl Shipped {
    fn new() -> Self {
        let scratch = Scratch::new();
        let source = scratch.path("my source.c");
        fs::write(&source, "int main(void) { return 0; /* the served line */ }\n").unwrap();
        let program = scratch.build(source).flags(["-g"]).name("prog").compile().path;
        let debug_file = scratch.path("served/prog");
        fs::create_dir(scratch.path("served")).unwrap();
        fs::copy(&program, &debug_file).unwrap();
        scratch.command("strip").arg(&program).run().assert_clean();
        let mut raw = every_address::unnamed(&program, 1);
        rgmon_cli::binary::Symbolizer::default().name(&mut raw);
        raw.write(&scratch.path("rgmon.pb")).unwrap();
        // The client would remember a miss for ten minutes.
        fs::create_dir_all(scratch.path(CACHE)).unwrap();
        fs::write(scratch.path(CACHE).join("cache_miss_s"), "0").unwrap();
        Self { id: build_id(&program), scratch, debug_file }
    }

    /// The command, with none of the user's settings, and no proxy between it and our server.
    fn command(&self, words: &str) -> Run {
        let unset =
            ["XDG_CACHE_HOME", "DEBUGINFOD_CACHE_PATH", "DEBUGINFOD_URLS", "DEBUGINFOD_PROGRESS"];
        let command = rgmon(&self.scratch, words).env("HOME", self.scratch.path("home"));
        unset
            .into_iter()
            .fold(command, |command, name| command.env(name, ""))
            .env("NO_PROXY", "*")
            .env("no_proxy", "*")
    }

    fn download_from(&self, urls: &str) -> Run {
        self.command("report --json --debuginfod").env("DEBUGINFOD_URLS", urls)
    }
}

fn knows_main(command: Run) -> bool {
    Report::from(command).names().contains(&"main")
}

#[test]
fn debuginfods_cache_is_read_in_each_of_its_places() {
    let shipped = Shipped::new();
    let scratch = &shipped.scratch;
    let places = [
        ("DEBUGINFOD_CACHE_PATH", "chosen", "chosen"),
        ("XDG_CACHE_HOME", "xdg", "xdg/debuginfod_client"),
        ("HOME", "new", "new/.cache/debuginfod_client"),
        ("HOME", "old", "old/.debuginfod_client_cache"),
    ];
    for (variable, value, cache) in places {
        let report = || shipped.command("report --json").env(variable, scratch.path(value));
        assert!(!knows_main(report()));
        let folder = scratch.path(cache).join(&shipped.id);
        fs::create_dir_all(&folder).unwrap();
        fs::copy(&shipped.debug_file, folder.join("debuginfo")).unwrap();
        assert!(knows_main(report()), "{cache}");
    }
}

fn listen() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    (listener, url)
}

/// Starts Debian's server on a free port, for the archives in `folder`.
fn debuginfod(scratch: &Scratch, folder: &Path) -> (Running, String) {
    let shim = scratch.build("names/loopback_only.c").link(Link::Plain).shared_library("shim.so");
    let (listener, url) = listen();
    let port = listener.local_addr().unwrap().port().to_string();
    drop(listener);
    let server = scratch
        .command("debuginfod")
        .args(["-Z", ".tar", "-d", ":memory:", "-p", &port])
        .arg(folder);
    (server.env("DEBUGINFOD_URLS", "").env("LD_PRELOAD", shim).spawn(), url)
}

#[test]
#[ignore = "needs debuginfod"]
fn names_and_source_come_from_a_real_server_and_then_from_the_cache() {
    let shipped = Shipped::new();
    let scratch = &shipped.scratch;
    assert_refused(shipped.command("report --debuginfod").run(), &["DEBUGINFOD_URLS"]);
    // As a package, so that the server has the source and this machine does not.
    let source = scratch.path("my source.c");
    let pack = format!(
        "tar -cf served/prog.tar -C / '.{}' '.{}'",
        shipped.debug_file.display(),
        source.display()
    );
    shell(scratch, &pack);
    [source, shipped.debug_file.clone()].iter().for_each(|file| fs::remove_file(file).unwrap());
    let (server, url) = debuginfod(scratch, &scratch.path("served"));
    wait_until("the server to find the file", || knows_main(shipped.download_from(&url)));

    let online = shipped.command("report --lines --debuginfod").env("DEBUGINFOD_URLS", url);
    let outcome = online.env("DEBUGINFOD_PROGRESS", "1").run().assert_success();
    assert_mentions(&outcome.stdout, &["the served line"]);
    assert_mentions(&outcome.stderr, &["my source.c: Downloading from", "51/51"]);
    drop(server);
    assert_mentions(
        &shipped.command("report --lines").run().assert_clean().stdout,
        &["the served line"],
    );
}

/// Answers every request with `answer`, and then keeps the connection open if `stalls`.
fn mock_server(answer: Vec<u8>, stalls: bool) -> String {
    let (listener, url) = listen();
    std::thread::spawn(move || {
        let mut stalled = Vec::new();
        for mut connection in listener.incoming().flatten() {
            let _ = connection.read(&mut [0; 4096]).and_then(|_| connection.write_all(&answer));
            stalled.extend(stalls.then_some(connection));
        }
    });
    url
}

fn response(claimed_length: usize, body: &[u8]) -> Vec<u8> {
    let head =
        format!("HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {claimed_length}\r\n\r\n");
    [head.as_bytes(), body].concat()
}

#[test]
#[ignore = "needs debuginfod"]
fn a_bad_server_gets_one_warning_and_leaves_nothing_behind() {
    let shipped = Shipped::new();
    let (right, wrong) = (fs::read(&shipped.debug_file).unwrap(), fs::read("/bin/true").unwrap());
    let missed = "no server gave a debug file for prog";
    let cases = [
        (response(wrong.len(), &wrong), false, "another build id"),
        (response(5, b"<html"), false, "not an ELF file"),
        (response(right.len(), &right[..999]), false, missed),
        (response(right.len(), &right[..999]), true, "timed out"),
        (b"HTTP/1.1 503 Busy\r\nContent-Length: 0\r\n\r\n".to_vec(), false, missed),
    ];
    let cached = shipped.scratch.path(CACHE).join(&shipped.id).join("debuginfo");
    for (answer, stalls, cause) in cases {
        let command = shipped.download_from(&mock_server(answer, stalls));
        let timeout = if stalls { "1" } else { "60" };
        let command = command.env("DEBUGINFOD_TIMEOUT", timeout).env("DEBUGINFOD_RETRY_LIMIT", "0");
        let outcome = command.run().assert_success();
        assert_eq!(outcome.stderr.lines().count(), 1, "{outcome}");
        assert_mentions(&outcome.stderr, &[cause]);
        assert_mentions(&outcome.stdout, &["prog+0x"]);
        // An empty file is the client's record of a miss.
        assert_eq!(fs::read(&cached).unwrap_or_default(), b"");
        let _ = fs::remove_file(&cached);
    }
    let good = mock_server(response(right.len(), &right), false);
    let too_large = shipped.download_from(&good).env("DEBUGINFOD_MAXSIZE", "1000").run();
    assert_mentions(&too_large.stderr, &["DEBUGINFOD_MAXSIZE"]);
    let broken = mock_server(Vec::new(), false);
    assert!(knows_main(shipped.download_from(&format!(" {broken}\t{good}/ "))));
}

#[test]
fn a_missing_client_or_a_bad_limit_is_named() {
    let shipped = Shipped::new();
    let (_listener, url) = listen();
    let without_client = shipped.download_from(&url).env("PATH", shipped.scratch.path("served"));
    assert_refused(without_client.run(), &["debuginfod-find", "elfutils-debuginfod-client"]);
    let bad_limit = shipped.download_from(&url).env("DEBUGINFOD_TIMEOUT", "long");
    assert_refused(bad_limit.run(), &["DEBUGINFOD_TIMEOUT is `long`"]);
}

#[test]
fn no_connection_is_made_unless_it_is_asked_for() {
    let (listener, url) = listen();
    assert!(!knows_main(Shipped::new().command("report --json").env("DEBUGINFOD_URLS", url)));
    listener.set_nonblocking(true).unwrap();
    assert_eq!(listener.accept().unwrap_err().kind(), std::io::ErrorKind::WouldBlock);
}
