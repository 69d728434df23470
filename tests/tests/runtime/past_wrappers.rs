//! What libc and the kernel do on their own loses no call and no time.

use crate::support::*;

#[test]
fn a_child_of_a_raw_fork_or_of_forkpty_has_its_own_profile() {
    each_case("past_wrappers.c", ["raw_fork", "forkpty"], |scratch, program, mode| {
        run(program, mode).assert_clean();
        let family = scratch.files_starting("gmon.out.");
        assert_eq!(family.len(), 2);
        let sum = program.gprof(family);
        assert_eq!(sum.calls("work"), 1);
        assert_seconds(sum.seconds("work"), 0.15);
    });
}

#[test]
fn libcs_own_threads_signals_and_jumps_work_as_before() {
    let modes = ["timer_thread", "change_ids", "cancel_sigwait", "jump_out_of_hook", "errno"];
    each_case("past_wrappers.c", modes, |scratch, program, mode| {
        run(program, mode).assert_clean();
        assert_calls(scratch, program, &[("work", 1)]);
        assert_seconds(program.gprof(["gmon.out"]).seconds("work"), 0.15);
    });
}
