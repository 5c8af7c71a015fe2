//! Queues and events with SYCL's semantics, for authors of GPU runtimes.
//!
//! A command is a closure that enqueues on the stream that it is handed. The [`Queue`] orders it
//! after its dependencies, and returns an [`Event`] to wait for, to depend on and to ask for times.
//!
//! ```
//! use std::time::Duration;
//! use gputick_core::Queue;
//!
//! let context = gputick_mock::Simulator::default().context(0)?;
//! let queue = Queue::builder(&context).out_of_order().profiling(true).build()?;
//!
//! let upload = queue.command("upload").submit(|stream| stream.launch(Duration::from_millis(1)))?;
//! let gemm = queue
//!     .kernel("gemm", [512, 512])
//!     .after([&upload])
//!     .submit(|stream, range| stream.launch(Duration::from_nanos(range.items() as u64)))?;
//!
//! assert!(gemm.timing()?.start >= upload.timing()?.end);
//! # Ok::<(), gputick_core::Error>(())
//! ```
//!
//! Device work is waited for on the device. No stream ever waits for the host: a command that
//! follows unfinished host work is *held*, and enqueued by the thread that finishes that work.

// The modules are in layers, from the bottom up, and none uses a layer above its own.
//
// A thread takes locks in this order: the slots in `streams`, a lane or a backlog, a node's
// relations, a list of errors. Only a slot is held while the program's closure runs or the driver
// enqueues, and only a submission waits for one without a time limit.

// Values, and what the calling thread is doing.
mod errors;
mod info;
mod range;
mod scope;

// One command, one stream's commands, and a queue's held commands.
mod backlog;
mod lane;
mod node;

// What a queue shares with its events, and how that moves on.
mod held;
mod readback;
mod state;

// Events.
mod event;
mod observer;

// Enqueuing.
mod streams;
mod writer;

// Submitting.
mod builder;
mod host;
mod scheduler;
mod submission;

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use self::backlog::Order;
pub use self::builder::QueueBuilder;
pub use self::errors::{AsyncError, WorkError};
pub use self::event::Event;
pub use self::host::{HostEvent, HostJob};
pub use self::info::{EventId, EventInfo, EventKind, QueueInfo, Status};
use self::observer::observe;
pub use self::observer::{Activity, ActivityKind, Observer};
pub use self::range::NonEmptyRange;
use self::scheduler::Scheduler;
pub use self::submission::{Command, HostTask, Kernel, Receipt, Submission};
use crate::backend::{Context, Result};

/// Orders commands on one context, and times them.
///
/// Clones are cheap and name the same queue, and any thread may use one. Dropping the last does
/// not wait: what was submitted still runs, held commands too, and the
/// [handler](QueueBuilder::error_handler) gets the errors that nobody asked for.
///
/// The [module](self) has an example.
#[derive(Clone)]
pub struct Queue<C> {
    context: C,
    scheduler: Arc<Scheduler>,
}

impl<C: Context> Queue<C> {
    /// Begins to set up a queue on `context`.
    pub fn builder(context: &C) -> QueueBuilder<C> {
        QueueBuilder::new(context)
    }

    /// Begins a command, such as a copy or a graph's launch.
    pub fn command<'a>(&'a self, name: &'a str) -> Submission<'a, Command<C::Stream>> {
        Submission::new(&self.scheduler, name, Command(PhantomData))
    }

    /// Begins a kernel over a `range` of one to three dimensions.
    ///
    /// With zero in any of them the kernel does not run. Its event still completes after its
    /// dependencies, orders its dependents, and has times.
    pub fn kernel<'a, const N: usize>(
        &'a self,
        name: &'a str,
        range: [usize; N],
    ) -> Submission<'a, Kernel<C::Stream, N>> {
        let kernel = Kernel {
            global: range,
            local: None,
            stream: PhantomData,
        };
        Submission::new(&self.scheduler, name, kernel)
    }

    /// Begins a task for the queue's [executor](QueueBuilder::executor), ordered like a command.
    pub fn host_task<'a>(&'a self, name: &'a str) -> Submission<'a, HostTask> {
        Submission::new(&self.scheduler, name, HostTask(()))
    }

    /// Submits a barrier, which follows every earlier command, and which every later one follows.
    ///
    /// # Errors
    /// As for [a command](Submission#method.submit_or_hold).
    pub fn barrier(&self) -> Result<Event> {
        self.command("barrier")
            .barrier(EventKind::Barrier, Order::Total)
    }

    /// Submits a barrier that depends on `events`, and which every later command follows.
    ///
    /// # Errors
    /// As for [a command](Submission#method.submit_or_hold).
    pub fn barrier_after<'a>(
        &'a self,
        events: impl IntoIterator<Item = &'a Event>,
    ) -> Result<Event> {
        self.command("barrier")
            .after(events)
            .barrier(EventKind::Barrier, Order::Barrier)
    }

    /// Submits a profiling tag: a [barrier](Self::barrier) that is timed even with profiling off.
    /// The time at which it completes is all three of its times.
    ///
    /// # Errors
    /// As for [a command](Submission#method.submit_or_hold).
    pub fn tag(&self, name: &str) -> Result<Event> {
        self.command(name).barrier(EventKind::Tag, Order::Total)
    }

    /// Hands enqueued commands to the device, on a backend that batches them. Waiting for an event,
    /// polling it, or depending on it from another stream does that by itself.
    ///
    /// # Errors
    /// When the driver refuses.
    pub fn flush(&self) -> Result<()> {
        self.context.domain().check_process("flush a queue")?;
        let state = &self.scheduler.state;
        let index = u64::MAX;
        (0..state.lanes.len())
            .try_for_each(|lane| state.flush_through(node::Position { lane, index }))
    }

    /// **Blocks** until every command submitted so far has completed or failed.
    ///
    /// # Errors
    /// A stream's failure, such as a lost device; a command's own goes to its event and to
    /// [`report_errors`](Self::report_errors). [`Capturing`](crate::ErrorKind::Capturing), or
    /// [`Nested`](crate::ErrorKind::Nested) inside a command, or a host task that it would wait for.
    pub fn wait(&self) -> Result<()> {
        self.wait_timeout(Duration::MAX)
    }

    /// As [`wait`](Self::wait), for at most `timeout`.
    ///
    /// # Errors
    /// Those of `wait`, or [`TimedOut`](crate::ErrorKind::TimedOut).
    pub fn wait_timeout(&self, timeout: Duration) -> Result<()> {
        let (state, wait) = (&self.scheduler.state, || self.scheduler.wait(timeout));
        observe(
            state,
            ActivityKind::WaitQueue,
            &state.info.name,
            None,
            |()| None,
            wait,
        )
    }

    /// As [`wait`](Self::wait), and then [`report_errors`](Self::report_errors).
    ///
    /// # Errors
    /// That of the report, or else of the wait.
    pub fn wait_and_report(&self) -> Result<()> {
        let waited = self.wait();
        self.report_errors().and(waited)
    }

    /// Gives the [handler](QueueBuilder::error_handler) each failure that has come to light since
    /// the last report. This never waits.
    ///
    /// # Errors
    /// With no handler, the oldest such failure. The next call gives the next.
    pub fn report_errors(&self) -> Result<()> {
        self.scheduler.state.report_errors()
    }

    /// The queue's name, device and settings.
    pub fn info(&self) -> &QueueInfo {
        &self.scheduler.state.info
    }

    /// The context that the queue was built on.
    pub fn context(&self) -> &C {
        &self.context
    }
}

impl<C> fmt::Debug for Queue<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Queue")
            .field(&self.scheduler.state.info)
            .finish()
    }
}
