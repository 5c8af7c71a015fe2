//! A small vendor-neutral runtime on gputick's queue, and a program that uses it.
//!
//! `GPUTICK_BACKEND=mock cargo run --example runtime` needs no GPU, and nor does
//! `cargo test --example runtime`.

mod runtime;
#[cfg(all(test, feature = "mock"))]
mod tests;

use std::process::ExitCode;
use std::time::Duration;

use gputick::queue::NonEmptyRange;
use gputick::{Context, Device, Result, Stream};

use crate::runtime::{Buffer, Runtime};

/// Stands in for a kernel that takes a nanosecond an item.
fn launch(stream: &impl Stream, range: NonEmptyRange<1>) -> Result<()> {
    stream.spin(Duration::from_nanos(range.items() as u64))
}

fn run(context: &impl Context) -> Result<()> {
    let runtime = Runtime::new(context)?;
    let [mut input, mut left, mut right, mut sum] = <[Buffer; 4]>::default();

    let filling = runtime.fill_on_host(&mut input)?;
    let origin = filling.event();
    let kernel = |name, items, inputs: &mut [&mut Buffer], output: &mut Buffer| {
        runtime.parallel_for(name, items, (inputs, output), launch)
    };
    let events = [
        kernel("left", 300_000, &mut [&mut input], &mut left)?,
        kernel("right", 500_000, &mut [&mut input], &mut right)?,
        kernel("no remainder", 0, &mut [&mut input], &mut right)?,
        kernel("sum", 100_000, &mut [&mut left, &mut right], &mut sum)?,
        runtime.read_on_host("save", &mut sum, || Ok(()))?,
    ];
    filling.complete();
    runtime.finish()?;

    let device = context.domain().device();
    let note = if device.simulated { " (simulated)" } else { "" };
    println!("{device}{note}");
    let origin = origin.end_time()?;
    for event in &events {
        let (name, timing) = (event.info().map_or("", |info| &info.name), event.timing()?);
        let (start, end) = (timing.start - origin, timing.end - origin);
        println!("{name:<12} {start:>10.1?} to {end:>10.1?}");
    }
    Ok(())
}

fn main() -> ExitCode {
    match gputick::default_device().and_then(|device| run(&device.context()?)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error}");
            ExitCode::FAILURE
        }
    }
}
