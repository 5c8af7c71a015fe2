//! For tests that end a process, or leave it unfit for others.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::Command;
use std::{env, thread};

const ROLE: &str = "GPUTICK_TEST_ROLE";

/// What this process was [started](again) to do, if it is a test's child.
pub(crate) fn role() -> Option<String> {
    env::var(ROLE).ok()
}

/// A command that runs the calling test once more, in a process of its own.
pub(crate) fn again(role: &str) -> Command {
    let mut command = Command::new(env::current_exe().unwrap());
    // The harness names each test's thread after it.
    let test = thread::current().name().unwrap().to_owned();
    command
        .args(["--include-ignored", "--exact", "--nocapture", &test])
        .env(ROLE, role);
    command
}

#[track_caller]
pub(crate) fn assert_succeeds(command: &mut Command) {
    let output = command.output().unwrap();
    let [said, complained] =
        [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(
        output.status.success() && said.contains("running 1 test"),
        "{command:?}: {}\n{said}{complained}",
        output.status
    );
}

/// Runs `body` in a forked child, and gives the child's wait status.
pub(crate) fn in_a_fork(body: impl FnOnce()) -> i32 {
    let mut status = -1;
    // SAFETY: the child calls only gputick and the allocator, and leaves through `_exit`.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::alarm(20);
            libc::_exit(catch_unwind(AssertUnwindSafe(body)).is_err().into());
        }
        assert_eq!(libc::waitpid(child, &raw mut status, 0), child);
    }
    status
}
