//! A real server with workers, which uses SIGUSR1 itself and drops its privileges.

use std::fs;
use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use rgmon_tests::{Run, Scratch, repository, wait_until};

use crate::support::*;

const CONFIGURATION: &str = "
    daemon off;
    user nobody nogroup;
    worker_processes 2;
    pid nginx.pid;
    error_log error.log;
    events {}
    http {
        access_log access.log;
        server { listen unix:socket; root .; }
    }";

fn get(scratch: &Scratch) {
    let mut socket = UnixStream::connect(scratch.path("socket")).unwrap();
    socket.write_all(b"GET /page HTTP/1.0\r\n\r\n").unwrap();
    let mut answer = String::new();
    socket.read_to_string(&mut answer).unwrap();
    assert!(answer.starts_with("HTTP/1.1 200") && answer.ends_with("hello"), "{answer}");
}

fn workers_as_nobody(master: &str) -> usize {
    let parent: i32 = master.parse().unwrap();
    let everyone = procfs::process::all_processes().unwrap().flatten();
    let statuses = everyone.filter_map(|process| process.status().ok());
    statuses.filter(|status| status.ppid == parent && status.euid == NOBODY).count()
}

#[test]
#[ignore = "needs root"]
fn its_workers_show_each_request_and_its_own_signal_still_works() {
    require_root();
    // gcc would inline ngx_http_process_request into its only callers.
    let script = Run::new(repository().join("scripts/build-program.sh"));
    let mut script =
        script.args(["nginx", "-O2", "-pg", "-fno-inline"]).timeout(Duration::from_secs(900));
    if let Some(cache) = std::env::var_os("RGMON_CACHE") {
        script = script.env("RGMON_CACHE", cache);
    }
    let binary = script.run().assert_success().stdout;

    let scratch = Scratch::new();
    fs::write(scratch.path("nginx.conf"), CONFIGURATION).unwrap();
    fs::write(scratch.path("page"), "hello").unwrap();
    let nginx = scratch.command(binary.trim()).preloaded().arg("-p").arg(scratch.dir());
    let nginx = nginx.args(["-c", "nginx.conf"]).spawn();
    let master = nginx.pid().to_string();
    wait_until("both workers run", || workers_as_nobody(&master) == 2);
    let requests_seen = || {
        let dump = rgmon(&scratch).args(["dump", &master, "--children"]).args(PATIENT);
        Report::of_dump(&scratch, dump.run()).calls("ngx_http_process_request")
    };

    (0..500).for_each(|_| get(&scratch));
    assert_eq!(requests_seen(), 500);

    fs::rename(scratch.path("access.log"), scratch.path("access.old")).unwrap();
    nginx.signal(libc::SIGUSR1);
    let mut requests = 500;
    wait_until("a worker logs to the new file", || {
        get(&scratch);
        requests += 1;
        fs::metadata(scratch.path("access.log")).is_ok_and(|log| log.len() > 0)
    });
    assert_eq!(requests_seen(), requests);

    nginx.signal(libc::SIGQUIT);
    nginx.finish().assert_success();
    assert_eq!(fs::read_to_string(scratch.path("error.log")).unwrap(), "");
}
