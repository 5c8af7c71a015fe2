use std::fs::File;
use std::io;

use crate::{assert_has, failure, gputick};

const COMMANDS: [&str; 3] = ["devices", "demo", "doctor"];

#[test]
fn a_backend_that_cannot_be_had_is_an_error_with_its_cause() {
    for (name, cause) in [
        ("metal", "\"metal\" is unknown"),
        ("mock:7", "there is no mock:7"),
        ("mock:first", "is not a backend's name"),
        ("\x1b[2J", r"\u{1b}[2J"),
        #[cfg(not(any(feature = "cuda", feature = "cuda-dynamic")))]
        ("cuda", "--features cuda"),
        #[cfg(not(any(feature = "hip", feature = "hip-dynamic")))]
        ("hip", "--features hip"),
    ] {
        for command in COMMANDS {
            assert_has(&failure(gputick(command).args(["--backend", name])), cause);
            let message = failure(gputick(command).env("GPUTICK_BACKEND", name));
            assert_has(&message, cause);
            assert_has(&message, "GPUTICK_BACKEND");
        }
    }
}

#[test]
#[cfg(all(feature = "cuda-dynamic", feature = "hip-dynamic"))]
fn a_named_backend_with_no_device_is_an_error_and_never_the_mock() {
    for command in COMMANDS {
        for (name, cause) in [
            ("cuda", "no NVIDIA device was found"),
            ("hip", "no AMD device was found"),
        ] {
            assert_has(&failure(gputick(command).args(["--backend", name])), cause);
            assert_has(
                &failure(gputick(command).env("GPUTICK_BACKEND", name)),
                cause,
            );
        }
    }
}

#[test]
fn bad_usage_has_status_2() {
    for arguments in ["", "nonsense", "demo --nonsense", "demo --backend"] {
        let output = gputick(arguments).output().unwrap();
        assert_eq!(output.status.code(), Some(2), "{arguments}");
    }
}

#[test]
fn a_closed_pipe_changes_no_status() {
    let closed = || io::pipe().unwrap().1;
    for command in COMMANDS {
        for (options, status) in [("mock", 0), ("mock --json", 0), ("metal", 1)] {
            let mut command = gputick(&format!("{command} --backend {options}"));
            let outcome = command.stdout(closed()).stderr(closed()).status();
            assert_eq!(outcome.unwrap().code(), Some(status), "{command:?}");
        }
    }
}

#[test]
fn a_full_disk_is_an_error() {
    let full = File::options().write(true).open("/dev/full").unwrap();
    let message = failure(gputick("demo --backend mock").stdout(full));
    assert_has(&message, "cannot write the output");
}
