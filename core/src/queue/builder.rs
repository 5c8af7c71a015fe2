use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use parking_lot::Mutex;

use super::Queue;
use super::errors::{AsyncError, AsyncErrors, ErrorHandler};
use super::event::check_context;
use super::host::{Executor, HostJob};
use super::info::{QueueInfo, unique_number};
use super::observer::{Observer, Observers};
use super::scheduler::Scheduler;
use super::state::QueueState;
use super::streams::Streams;
use super::writer::{Access, Writer};
use crate::backend::{Context, Error, ErrorKind, Result, Stream};
use crate::clock::Clock;
use crate::profiler::HostThread;

const BUILD: &str = "build a queue";
/// No driver has more hardware queues for them to run on.
const MAX_STREAMS: usize = 128;

/// Sets up a [`Queue`]. By default that is in order, does not profile, and makes its own stream.
///
/// ```
/// # use gputick_core::{Context, Queue};
/// # let context = gputick_mock::Simulator::default().context(0)?;
/// let (copies, kernels) = (context.create_stream()?, context.create_stream()?);
/// let queue = Queue::builder(&context)
///     .out_of_order()
///     .on_stream(&copies)
///     .on_stream(&kernels)
///     .error_handler(|failure| eprintln!("{failure}"))
///     .build()?;
/// assert!(!queue.info().in_order);
/// # Ok::<(), gputick_core::Error>(())
/// ```
#[must_use = "nothing happens until it is built"]
pub struct QueueBuilder<C: Context> {
    context: C,
    name: Box<str>,
    /// `None` for an in-order queue.
    streams: Option<usize>,
    borrowed: Vec<C::Stream>,
    profiling: bool,
    share_boundaries: bool,
    pending_limit: usize,
    executor: Option<Executor>,
    error_handler: Option<ErrorHandler>,
    observers: Observers,
}

impl<C: Context> QueueBuilder<C> {
    pub(super) fn new(context: &C) -> Self {
        Self {
            context: context.clone(),
            name: "queue".into(),
            streams: None,
            borrowed: Vec::new(),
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

    /// Uses `stream`, on which the program may go on enqueuing its own work, and makes none.
    ///
    /// An out-of-order queue may be given several, and runs over just those.
    ///
    /// A per-thread stream ties the queue to the thread that builds it.
    pub fn on_stream(mut self, stream: &C::Stream) -> Self {
        self.borrowed.push(stream.clone());
        self
    }

    /// Whether a command that is submitted while the one before is unfinished may start from that
    /// one's end marker, which halves the cost of timing. It is done only by a queue with one stream, its own.
    ///
    /// Turn this on only if the queue has the device to itself. Streams share hardware queues, so
    /// any other work can come between two commands, and its time would count toward the second.
    pub fn share_boundaries(mut self, on: bool) -> Self {
        self.share_boundaries = on;
        self
    }

    /// Refuses submissions while this many commands are held, or about this many commands and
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

    /// Receives each asynchronous error once: from within [`Queue::report_errors`], or when the
    /// queue is dropped and its held commands have finished.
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
    /// [`InvalidArgument`](ErrorKind::InvalidArgument) for a number out of range or several streams
    /// in order, or a driver error.
    pub fn build(self) -> Result<Queue<C>> {
        let count = self.count_streams()?;
        let clock = Clock::of(&self.context)?;
        let state = Arc::new(QueueState {
            info: QueueInfo {
                id: unique_number(),
                name: self.name,
                device: clock.domain().device().clone(),
                in_order: self.streams.is_none(),
                profiling: self.profiling,
            },
            domain: Arc::clone(clock.domain()),
            errors: AsyncErrors::new(self.error_handler),
            lanes: (0..count).map(|_| Mutex::default()).collect(),
            backlog: Mutex::default(),
            held: AtomicUsize::new(0),
            is_closed: AtomicBool::new(false),
            observers: (!self.observers.is_empty()).then(|| Box::new(self.observers) as _),
        });

        let access = match (
            self.borrowed.is_empty(),
            self.share_boundaries && count == 1,
        ) {
            (false, _) => Access::Borrowed,
            (true, false) => Access::Owned,
            (true, true) => Access::Exclusive,
        };
        let thread = (self.borrowed.iter().any(Stream::is_per_thread)).then(HostThread::current);
        let (queue, context, borrowed) = (Arc::clone(&state), self.context.clone(), self.borrowed);
        let open = move |index| {
            let given = borrowed.get(index).cloned();
            let stream: C::Stream = given.map_or_else(|| context.create_stream(), Ok)?;
            Ok(Writer::open(
                &queue,
                &clock,
                index,
                Arc::new(stream),
                access,
            ))
        };
        let streams = Streams::new(&state, Box::new(open), thread);
        if access == Access::Borrowed {
            // Waits and host tasks follow the program's work on them from the start.
            streams.open_all()?;
        }
        let scheduler = Arc::new(Scheduler {
            state,
            streams,
            executor: self.executor,
            pending_limit: self.pending_limit,
            is_full: AtomicBool::new(false),
        });
        Ok(Queue {
            context: self.context,
            scheduler,
        })
    }

    /// Checks the settings, and gives the most streams that the queue will use.
    fn count_streams(&self) -> Result<usize> {
        let refuse = |why| Err(Error::new(ErrorKind::InvalidArgument, BUILD).with_detail(why));
        for stream in &self.borrowed {
            check_context(self.context.domain(), stream.domain(), BUILD)?;
        }
        let (asked, given) = (self.streams.unwrap_or(1), self.borrowed.len());
        if let Some(count) = [asked, given.max(1)]
            .iter()
            .find(|n| !(1..=MAX_STREAMS).contains(n))
        {
            return refuse(format!("{count} streams is not in 1 to {MAX_STREAMS}"));
        }
        if given > 1 && self.streams.is_none() {
            return refuse(format!(
                "a queue on {given} streams must be `out_of_order()`"
            ));
        }
        if self.pending_limit == 0 {
            return refuse("the pending limit is 0".to_owned());
        }
        Ok(if given > 0 { given } else { asked })
    }
}

impl<C: Context> fmt::Debug for QueueBuilder<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("QueueBuilder")
            .field("name", &self.name)
            .finish_non_exhaustive()
    }
}
