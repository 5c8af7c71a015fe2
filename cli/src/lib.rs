//! The `gputick` command, as a function that other programs can ship.

mod bench;
mod demo;
mod devices;
mod doctor;
mod output;
mod select;

use std::ffi::OsString;

use clap::Parser;

/// Tells when GPU work was submitted, started and ended.
#[derive(Debug, Parser)]
#[command(name = "gputick", version)]
enum Command {
    /// List the GPUs, or say why there is none
    Devices(devices::Args),
    /// Time an upload, kernel and download pipeline on two streams, and the inside of a graph
    Demo(demo::Args),
    /// Time, rank or check kernels from PTX, cubin, fatbin or code object files
    Bench(Box<bench::Args>),
    /// Check whether this machine's GPU timers can be trusted
    Doctor(doctor::Args),
}

/// Runs the command, and gives its exit status. The first of `arguments` is the program's name.
///
/// ```
/// assert_eq!(gputick_cli::run(["gputick", "demo", "--backend", "mock"]), 0);
/// ```
pub fn run(arguments: impl IntoIterator<Item = impl Into<OsString> + Clone>) -> u8 {
    let outcome = Command::try_parse_from(arguments).map_err(Into::into);
    outcome
        .and_then(|command| execute(&command))
        .unwrap_or_else(|error| {
            // clap gives help and the version as errors too, with a status of zero.
            if let Some(usage) = error.downcast_ref::<clap::Error>() {
                usage.print().ok();
                return usage.exit_code() as u8;
            }
            output::error(&error);
            1
        })
}

fn execute(command: &Command) -> anyhow::Result<u8> {
    match command {
        Command::Devices(args) => devices::run(args)?,
        Command::Demo(args) => demo::run(args)?,
        Command::Bench(args) => return bench::run(args),
        Command::Doctor(args) => doctor::run(args)?,
    }
    Ok(0)
}
