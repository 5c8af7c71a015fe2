//! The runtime's own tests. The mock knows when each kernel truly ran.

use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use gputick::mock::{Config, MockContext, Simulator, Work};
use gputick::{ErrorKind, Result};

use crate::runtime::{Buffer, Runtime};

/// Runs a kernel of a microsecond an item. The receiver gets the truth about it, if it runs.
fn kernel(
    runtime: &Runtime<MockContext>,
    items: usize,
    buffers: (&mut [&mut Buffer], &mut Buffer),
) -> Result<Receiver<Work>> {
    let (sender, truth) = mpsc::channel();
    runtime.parallel_for("kernel", items, buffers, move |stream, range| {
        let work = stream.launch(Duration::from_micros(range.items() as u64))?;
        sender.send(work).unwrap();
        Ok(())
    })?;
    Ok(truth)
}

#[test]
fn readers_overlap_and_a_writer_waits_for_them_all() -> Result<()> {
    let runtime = Runtime::new(&Simulator::default().context(0)?)?;
    let [mut shared, mut one, mut other] = <[Buffer; 3]>::default();
    let truths = [
        kernel(&runtime, 100, (&mut [], &mut shared))?,
        kernel(&runtime, 900, (&mut [&mut shared], &mut one))?,
        kernel(&runtime, 500, (&mut [&mut shared], &mut other))?,
        kernel(&runtime, 100, (&mut [], &mut shared))?,
    ];
    runtime.finish()?;
    let [write, long, short, overwrite] = truths.map(|truth| truth.recv().unwrap());
    assert!(write.end() <= long.start().min(short.start()));
    assert!(short.end() < long.end() && long.end() <= overwrite.start());
    Ok(())
}

#[test]
fn an_empty_kernel_does_not_run_but_keeps_the_order() -> Result<()> {
    let runtime = Runtime::new(&Simulator::default().context(0)?)?;
    let [mut a, mut b, mut c] = <[Buffer; 3]>::default();
    let first = kernel(&runtime, 900, (&mut [], &mut a))?;
    let empty = kernel(&runtime, 0, (&mut [&mut a], &mut b))?;
    let last = kernel(&runtime, 1, (&mut [&mut b], &mut c))?;
    runtime.finish()?;
    assert!(empty.recv().is_err());
    assert!(first.recv().unwrap().end() <= last.recv().unwrap().start());
    Ok(())
}

#[test]
fn a_kernel_does_not_run_on_a_buffer_that_the_host_failed_to_fill() -> Result<()> {
    let runtime = Runtime::new(&Simulator::default().context(0)?)?;
    let [mut input, mut output] = <[Buffer; 2]>::default();
    let filling = runtime.fill_on_host(&mut input)?;
    let truth = kernel(&runtime, 1, (&mut [&mut input], &mut output))?;
    drop(filling);
    let error = runtime.finish().unwrap_err();
    assert!(error.kind() == ErrorKind::DependencyFailed && truth.recv().is_err());
    Ok(())
}

#[test]
fn the_program_runs_on_every_kind_of_backend() -> Result<()> {
    let mut presets = Config::presets().into_iter();
    presets.try_for_each(|(_, config)| crate::run(&Simulator::new(config).context(0)?))
}
