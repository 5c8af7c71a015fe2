//! The binary, end to end.

mod bench;
mod demo;
mod devices;
mod doctor;
mod drivers;
mod errors;

use std::process::{Command, Output};

use serde_json::Value;

/// The binary, with arguments that are split at spaces, no backend chosen by the environment,
/// and the machine's GPUs hidden.
fn gputick(arguments: &str) -> Command {
    let mut command = on_chosen_backend(arguments);
    command.env_remove("GPUTICK_BACKEND").envs([
        ("CUDA_VISIBLE_DEVICES", "-1"),
        ("HIP_VISIBLE_DEVICES", "-1"),
        ("GPUTICK_SIMULATED_DRIVER", "no-device"),
    ]);
    command
}

/// As [`gputick`], on the backend that the tests were started for.
fn on_chosen_backend(arguments: &str) -> Command {
    // A GPU bundle runs on another machine, and says where the binary is there.
    let moved = std::env::var_os("CARGO_BIN_EXE_gputick");
    let mut command = Command::new(moved.unwrap_or(env!("CARGO_BIN_EXE_gputick").into()));
    command.args(arguments.split_whitespace());
    command.env_remove("CLICOLOR_FORCE");
    command
}

/// The output of a command that succeeds, and writes no error.
#[track_caller]
fn text(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(
        output.status.success() && output.stderr.is_empty(),
        "{output:?}"
    );
    String::from_utf8(output.stdout).unwrap()
}

#[track_caller]
fn json(command: &mut Command) -> Value {
    serde_json::from_str(&text(command)).unwrap()
}

/// The message of a command that exits with status 1, and writes nothing else.
#[track_caller]
fn failure(command: &mut Command) -> String {
    let Output {
        status,
        stdout,
        stderr,
    } = command.output().unwrap();
    let message = String::from_utf8(stderr).unwrap();
    assert_eq!((status.code(), &*stdout), (Some(1), &[][..]), "{message}");
    assert!(message.starts_with("error: "), "{message}");
    message
}

#[track_caller]
fn assert_has(text: &str, words: &str) {
    assert!(text.contains(words), "no {words:?} in:\n{text}");
}

/// An object's keys, sorted, with spaces between.
fn keys(object: &Value) -> String {
    let mut keys: Vec<_> = object.as_object().unwrap().keys().cloned().collect();
    keys.sort();
    keys.join(" ")
}
