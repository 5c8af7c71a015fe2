//! A simulated machine, and the steps that many tests share.

use std::fmt::Debug;
use std::sync::mpsc;
use std::time::Duration;

use gputick::mock::{Config, MockContext, Simulator, Work};
use gputick::queue::QueueBuilder;
use gputick::{ErrorKind, Event, Queue, Result};

pub(crate) const US: Duration = Duration::from_micros(1);
pub(crate) const MS: Duration = Duration::from_millis(1);

pub(crate) type MockQueue = Queue<MockContext>;

pub(crate) fn machine(config: Config) -> (Simulator, MockContext) {
    let sim = Simulator::new(config);
    let context = sim.context(0).unwrap();
    (sim, context)
}

pub(crate) fn profiling(context: &MockContext) -> QueueBuilder<MockContext> {
    Queue::builder(context).profiling(true)
}

/// A profiling, in-order queue.
pub(crate) fn queue(context: &MockContext) -> MockQueue {
    profiling(context).build().unwrap()
}

/// Submits or holds a kernel of `length`.
pub(crate) fn run(queue: &MockQueue, length: Duration, after: &[&Event]) -> Event {
    let command = queue.command("kernel").after(after.iter().copied());
    let submitted = command.submit_or_hold(move |stream| stream.launch(length));
    submitted.unwrap()
}

/// Submits a kernel of `length`, and gives the truth about it too.
pub(crate) fn run_known(queue: &MockQueue, length: Duration, after: &[&Event]) -> (Event, Work) {
    let mut work = None;
    let command = queue.command("kernel").after(after.iter().copied());
    let event = command.submit(|stream| stream.launch(length).map(|it| work = Some(it)));
    (event.unwrap(), work.unwrap())
}

#[track_caller]
pub(crate) fn kind<T: Debug>(outcome: Result<T>) -> ErrorKind {
    outcome.unwrap_err().kind()
}

/// Runs a test that would hang, or take hours, if it went wrong, and fails it instead.
pub(crate) fn without_hanging(test: impl FnOnce() + Send + 'static) {
    let (sender, finished) = mpsc::channel();
    std::thread::spawn(move || {
        test();
        sender.send(())
    });
    finished.recv_timeout(Duration::from_secs(120)).unwrap();
}
