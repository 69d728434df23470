//! Dumps of a server that is hard at work.

use std::collections::BTreeSet;
use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use rgmon_tests::{Link, Running, Scratch, wait_until};

use crate::support::*;

/// Sends requests until told to stop, checks each answer, and returns how many there were.
fn client(scratch: &Scratch, stop: &AtomicBool) -> u64 {
    let mut socket = UnixStream::connect(scratch.path("socket")).unwrap();
    socket.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    let mut sent = 0u64;
    while !stop.load(Ordering::Relaxed) {
        let mut answer = [0; 8];
        socket.write_all(&sent.to_ne_bytes()).unwrap();
        socket.read_exact(&mut answer).unwrap();
        sent += 1;
        assert_eq!(u64::from_ne_bytes(answer), sent);
        if sent.is_multiple_of(20) {
            // Leaves some CPU time for the dumps.
            thread::sleep(Duration::from_millis(1));
        }
    }
    sent
}

/// Runs `test` while two clients keep the server busy, and returns their number of requests.
fn under_load(scratch: &Scratch, daemon: &Daemon, test: impl FnOnce()) -> u64 {
    struct StopOnDrop<'a>(&'a AtomicBool);
    impl Drop for StopOnDrop<'_> {
        fn drop(&mut self) {
            self.0.store(true, Ordering::Relaxed);
        }
    }
    let (stop, unloaded) = (AtomicBool::new(false), descriptors(scratch, daemon));
    thread::scope(|scope| {
        let clients = [(); 2].map(|()| scope.spawn(|| client(scratch, &stop)));
        let stopper = StopOnDrop(&stop);
        wait_until("both clients are served", || descriptors(scratch, daemon) == unloaded + 2);
        test();
        drop(stopper);
        clients.map(|client| client.join().unwrap()).iter().sum()
    })
}

fn descriptors(scratch: &Scratch, daemon: &Daemon) -> usize {
    scratch.files_in(format!("/proc/{}/fd", daemon.pid)).len()
}

fn kibibytes(daemon: &Daemon, field: &str) -> u64 {
    status(&daemon.pid, field).trim_end_matches(" kB").parse().unwrap()
}

#[test]
fn a_thousand_dumps_fail_no_request_and_leak_nothing() {
    let scratch = Scratch::new();
    // Static, so that each dump has only one small file to read names from.
    let command = build(&scratch, Link::Static).command().arg("serve");
    let daemon = Daemon::spawn(&scratch, command.timeout(Duration::from_secs(900)));
    let dump = |times| {
        for _ in 0..times / 2 {
            let pair = [(); 2].map(|()| daemon.ask("dump").args(["-o", "out.pb"]).spawn());
            pair.into_iter().for_each(|dump| _ = dump.finish().assert_success());
        }
    };
    let memory = || ["VmRSS", "VmSize"].map(|field| kibibytes(&daemon, field));
    let requests = under_load(&scratch, &daemon, || {
        let open = descriptors(&scratch, &daemon);
        dump(50);
        let before = memory();
        dump(1000);
        wait_until("the last dump's descriptors are closed", || {
            descriptors(&scratch, &daemon) == open
        });
        // A page for each dump would be 4,000 KiB. New stacks and code touch a few.
        let after = memory();
        println!("resident and mapped KiB: {before:?}, then {after:?}");
        assert!(after[0] <= before[0] + 512 && after[1] <= before[1] + 2048);
    });
    println!("{requests} requests");
    daemon.dump().assert_requests(requests);
    daemon.assert_unharmed();
}

#[test]
fn dumps_at_once_all_succeed_and_keep_their_own_files() {
    let scratch = Scratch::new();
    let daemon = Daemon::start(&scratch, &["serve"]);
    let mut paths = BTreeSet::new();
    under_load(&scratch, &daemon, || {
        for together in [2, 2, 2, 8] {
            let dumps: Vec<Running> = (0..together).map(|_| daemon.ask("dump").spawn()).collect();
            paths.extend(dumps.into_iter().map(|dump| dump.finish().assert_success().stdout));
        }
    });
    assert_eq!(paths.len(), 14);
    for path in paths {
        assert_eq!(Report::of_file(&scratch, path.trim()).calls("serve"), 2);
    }
}
