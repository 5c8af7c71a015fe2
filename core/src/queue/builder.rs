use std::fmt;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::engine::{Engine, Front, StreamFactory};
use super::errors::{AsyncErrors, ErrorHandler};
use super::event::check_context;
use super::host::Executor;
use super::info::unique_numbers;
use super::{AsyncError, HostJob, Observer, Queue, QueueInfo};
use crate::backend::{Context, Error, ErrorKind, Result, Stream};
use crate::clock::Clock;
use crate::profiler::HostThread;

const BUILD: &str = "build a queue";
/// No driver has more hardware queues for them to run on.
const MAX_STREAMS: usize = 128;

/// Sets up a [`Queue`]. By default that is in order, does not profile, and makes its own stream.
#[must_use = "nothing happens until it is built"]
pub struct QueueBuilder<C: Context> {
    context: C,
    name: Box<str>,
    /// `None` for an in-order queue.
    streams: Option<usize>,
    borrowed: Option<C::Stream>,
    profiling: bool,
    share_boundaries: bool,
    pending_limit: usize,
    executor: Option<Executor>,
    error_handler: Option<ErrorHandler>,
    observers: Vec<Box<dyn Observer>>,
}

impl<C: Context> QueueBuilder<C> {
    pub(super) fn new(context: &C) -> Self {
        Self {
            context: context.clone(),
            name: "queue".into(),
            streams: None,
            borrowed: None,
            profiling: false,
            share_boundaries: false,
            pending_limit: 1 << 22,
            executor: None,
            error_handler: None,
            observers: Vec::new(),
        }
    }

    /// Names the queue, for observers and traces.
    pub fn name(mut self, name: &str) -> Self {
        self.name = name.into();
        self
    }

    /// Whether commands are timed. Tags always are.
    pub fn profiling(mut self, on: bool) -> Self {
        self.profiling = on;
        self
    }

    /// Orders commands only by their dependencies and by barriers, over up to four streams.
    pub fn out_of_order(self) -> Self {
        self.out_of_order_over(4)
    }

    /// As [`out_of_order`](Self::out_of_order), over 1 to 128 streams. Each is made when needed.
    pub fn out_of_order_over(mut self, streams: usize) -> Self {
        self.streams = Some(streams);
        self
    }

    /// Uses only `stream`, on which the program may go on enqueuing its own work.
    ///
    /// A per-thread stream ties the queue to the thread that builds it.
    pub fn on_stream(mut self, stream: &C::Stream) -> Self {
        self.borrowed = Some(stream.clone());
        self
    }

    /// Whether a command that is submitted while the one before is unfinished may start from that
    /// one's end marker, which halves the cost of timing. It is never done on a borrowed stream.
    ///
    /// Turn this on only if the queue has the device to itself. Streams share hardware queues, so
    /// any other work can come between two commands, and its time would count toward the second.
    pub fn share_boundaries(mut self, on: bool) -> Self {
        self.share_boundaries = on;
        self
    }

    /// Refuses submissions while this many commands are held, or about this many markers and
    /// dependencies are pending. The default is 4,194,304.
    pub fn pending_limit(mut self, limit: usize) -> Self {
        self.pending_limit = limit;
        self
    }

    /// Gives host tasks a place to run. `execute` should pass each job to a thread that may block,
    /// which calls [`HostJob::run`].
    pub fn executor(mut self, execute: impl Fn(HostJob) + Send + Sync + 'static) -> Self {
        self.executor = Some(Box::new(execute));
        self
    }

    /// Receives each asynchronous error once, from within [`Queue::report_errors`].
    pub fn error_handler(mut self, handler: impl Fn(AsyncError) + Send + Sync + 'static) -> Self {
        self.error_handler = Some(Box::new(handler));
        self
    }

    /// Tells `observer` of every submission and wait. The first that is added is the outermost.
    pub fn observer(mut self, observer: impl Observer) -> Self {
        self.observers.push(Box::new(observer));
        self
    }

    /// Builds the queue, and starts the context's [`Clock`] if nothing has.
    ///
    /// # Errors
    /// [`WrongContext`](ErrorKind::WrongContext) for a stream of another context,
    /// [`InvalidArgument`](ErrorKind::InvalidArgument) for a number out of range, or a driver error.
    pub fn build(self) -> Result<Queue<C>> {
        self.check()?;
        let clock = Clock::of(&self.context)?;
        let borrowed = self.borrowed.is_some();
        let per_thread = self.borrowed.as_ref().is_some_and(Stream::is_per_thread);
        let streams = self.streams.filter(|_| !borrowed).unwrap_or(1);
        let shares_boundaries = self.share_boundaries && self.profiling && !borrowed;
        let context = self.context.clone();
        let create_stream: StreamFactory = match self.borrowed {
            Some(stream) => Box::new(move || Ok(Box::new(stream.clone()))),
            None => Box::new(move || Ok(Box::new(context.create_stream()?))),
        };
        let engine = Engine {
            info: QueueInfo {
                id: unique_numbers(1),
                name: self.name,
                device: clock.domain().device().clone(),
                in_order: self.streams.is_none(),
                profiling: self.profiling,
            },
            clock,
            create_stream,
            borrowed,
            thread: per_thread.then(HostThread::current),
            shares_boundaries,
            pending_limit: self.pending_limit,
            executor: self.executor,
            observers: self.observers,
            errors: AsyncErrors::new(self.error_handler),
            lanes: (0..streams).map(|_| OnceLock::new()).collect(),
            full: AtomicBool::new(false),
            front: Mutex::new(Front::new()),
        };
        if borrowed {
            // Waits and host tasks follow the program's work on it from the start.
            engine.open_lane(&mut engine.front.lock())?;
        }
        Ok(Queue {
            context: self.context,
            engine: Arc::new(engine),
        })
    }

    fn check(&self) -> Result<()> {
        let refuse =
            |detail| Err(Error::new(ErrorKind::InvalidArgument, BUILD).with_detail(detail));
        if let Some(streams) = self.streams.filter(|n| !(1..=MAX_STREAMS).contains(n)) {
            return refuse(format!("{streams} streams is not in 1 to {MAX_STREAMS}"));
        }
        if self.pending_limit == 0 {
            return refuse("the pending limit is 0".to_owned());
        }
        self.borrowed.as_ref().map_or(Ok(()), |stream| {
            check_context(self.context.domain(), stream.domain(), BUILD)
        })
    }
}

impl<C: Context> fmt::Debug for QueueBuilder<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("QueueBuilder")
            .field("name", &self.name)
            .finish_non_exhaustive()
    }
}
