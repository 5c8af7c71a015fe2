//! The `gputick` command.

mod bench;
mod demo;
mod devices;
mod doctor;
mod output;
mod select;

use std::process::ExitCode;

use clap::Parser;

/// Tells when GPU work was submitted, started and ended.
#[derive(Debug, Parser)]
#[command(name = "gputick", version)]
enum Command {
    /// List the GPUs, without touching them
    Devices(devices::Args),
    /// Time an upload, kernel and download pipeline on two streams
    Demo(demo::Args),
    /// Time one kernel from a PTX, cubin, fatbin or code object file
    Bench(bench::Args),
    /// Check whether this machine's GPU timers can be trusted
    Doctor(doctor::Args),
}

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Devices(args) => devices::run(&args),
        Command::Demo(args) => demo::run(&args),
        Command::Bench(args) => bench::run(&args),
        Command::Doctor(args) => doctor::run(&args),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            output::error(&error);
            ExitCode::FAILURE
        }
    }
}
