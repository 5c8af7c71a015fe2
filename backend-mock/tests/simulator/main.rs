//! The simulator does what its documentation says. Everything else is tested against it.

mod captures;
mod clocks;
mod dialects;
mod faults;
mod holds;
mod memory;
mod streams;

use std::fmt::Debug;
use std::time::Duration;

use gputick_core::{Context, ErrorKind, EventOptions, Result, Stream, TimingEvent};
use gputick_mock::{Config, MockContext, MockEvent, MockStream, Simulator};

const fn micros(count: u64) -> Duration {
    Duration::from_micros(count)
}

const fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// A machine, with a context and a stream on its first GPU.
fn open(config: Config) -> (Simulator, MockContext, MockStream) {
    let simulator = Simulator::new(config);
    let context = simulator.context(0).unwrap();
    let stream = context.create_stream().unwrap();
    (simulator, context, stream)
}

/// An event, recorded on `stream` now.
fn mark(stream: &MockStream) -> Result<MockEvent> {
    let event = stream.context().create_event(EventOptions::TIMED)?;
    stream.record(&event)?;
    Ok(event)
}

/// The nanoseconds that two events read round `work`.
fn time<T>(stream: &MockStream, work: impl FnOnce() -> Result<T>) -> Result<i64> {
    let start = mark(stream)?;
    work()?;
    let end = mark(stream)?;
    end.wait()?;
    Ok(end.elapsed_since(&start)?.as_nanos())
}

#[track_caller]
fn kind<T: Debug>(outcome: Result<T>) -> ErrorKind {
    outcome.unwrap_err().kind()
}
