//! Spans on streams that the program already has, cheap and safe enough to leave on.
//!
//! A [`Profiler`] makes a [`Track`] of each stream, and a track makes [`Span`]s. Once the device has
//! finished a span it becomes a [`Record`], and is added to the statistics in a [`Snapshot`].
//!
//! A span is the stream's time between two markers. That is a few microseconds more than the
//! kernels inside it took, plus any time for which the stream sat idle.

// Each stream has a `Lane`, which holds its unfinished spans. Whoever reads a lane's markers back
// hands the finished spans to the `Ledger`, which gives each to everything that is due one.
//
// Only a lane's lock is held across a driver call, and the only locks taken under it are ones that
// are held briefly. The program's code, destructors too, runs under no lock.

mod budget;
mod builder;
mod counter;
mod counts;
mod flight;
mod graph;
mod inbox;
mod labels;
mod lane;
mod lane_lock;
mod ledger;
mod limits;
mod nesting;
mod open;
mod pending;
mod proven;
mod recent;
mod record;
mod registry;
mod route;
mod row_names;
mod sampling;
mod shared;
mod span;
mod stats;
mod subscription;
mod thread;
mod token;
mod track;
mod unfinished;
mod value;
mod watch;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

pub use self::builder::{ProfilerBuilder, SAMPLING_VARIABLE};
pub use self::counts::Counts;
pub use self::flight::{FlightRecorder, Incident, IncidentCounts, Trigger};
pub use self::graph::{Detail, Replay, Twin};
pub use self::inbox::{IntoRecords, Records};
use self::lane_lock::Reader;
pub use self::limits::Limits;
pub use self::open::Parent;
pub use self::record::{Record, SpanId};
pub use self::sampling::Sampling;
use self::shared::{InUse, Shared};
pub use self::span::Span;
pub use self::stats::{Basis, Figure, PathRow, Quantiles, Row, Snapshot};
pub(crate) use self::subscription::{Activity, Subscription};
pub use self::thread::HostThread;
pub use self::token::SpanToken;
pub use self::track::{Track, TrackInfo};
pub use self::unfinished::{Unfinished, UnfinishedSpan};
pub use self::value::{Value, intern_key};
pub use self::watch::Watch;
use crate::backend::{Context, Error, Result, Stream};
use crate::clock::Clock;

/// Times spans of GPU work, and keeps statistics of them.
///
/// ```
/// # use std::time::Duration;
/// # use gputick_core::{Context, Profiler, Stream};
/// # let context = gputick_mock::Simulator::default().context(0)?;
/// let stream = context.create_stream()?;
/// let profiler = Profiler::new(&context)?;
/// let track = profiler.track("decode", &stream)?;
///
/// let span = track.span("attention");
/// stream.spin(Duration::from_micros(250))?;
/// span.end();
///
/// stream.synchronize()?;
/// assert_eq!(profiler.collect()[0].label(), "attention");
/// println!("{}", profiler.snapshot());
/// # gputick_core::Result::<()>::Ok(())
/// ```
///
/// Streams read their own markers back as they go, so a program need not collect, and no thread is
/// started unless a [`FlightRecorder`] is set. Clones are cheap and share everything. Dropping a
/// profiler never waits. In a forked child it does nothing, and reports nothing.
#[derive(Clone)]
pub struct Profiler {
    shared: Arc<Shared>,
    _in_use: Arc<InUse>,
}

impl Profiler {
    /// A profiler for streams of `context`, with the default settings: it times every span.
    ///
    /// # Errors
    /// Those of [`ProfilerBuilder::build`].
    pub fn new<C: Context>(context: &C) -> Result<Self> {
        Self::builder(context).build()
    }

    /// As [`new`](Self::new), with settings.
    pub fn builder<C: Context>(context: &C) -> ProfilerBuilder {
        ProfilerBuilder::new(Clock::of(context))
    }

    /// Lets the profiler track streams of one more context, on any device or backend.
    ///
    /// # Errors
    /// When the context's [`Clock`] cannot start, or its stamps if [graphs get those](ProfilerBuilder::stamp_graphs).
    pub fn add_context<C: Context>(&self, context: &C) -> Result<()> {
        self.shared.domain.check_process("add a context")?;
        let clock = Clock::of(context)?;
        self.shared.graphs.prepare(&clock)?;
        self.shared.registry.lock().add_clock(&clock);
        Ok(())
    }

    /// Starts to profile `stream`. Tracks of one name on one device share their statistics.
    ///
    /// # Errors
    /// [`WrongContext`](crate::ErrorKind::WrongContext) if the stream's context was not given to
    /// this profiler, or [`LimitReached`](crate::ErrorKind::LimitReached) for too many streams.
    pub fn track<S: Stream + Clone>(&self, name: &str, stream: &S) -> Result<Track> {
        self.shared.domain.check_process("add a track")?;
        Track::new(self, name, stream)
    }

    /// Changes which spans are timed, from the next tree of spans on. `Off` holds at once.
    ///
    /// # Errors
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) for a rate or budget out of range.
    pub fn set_sampling(&self, sampling: Sampling) -> Result<()> {
        self.shared.domain.check_process("set sampling")?;
        self.shared.sampler.set(sampling)
    }

    /// Stops all of this profiler's driver calls, on every thread, until the guard is dropped.
    ///
    /// It **blocks** until the calls under way have returned. Spans that begin or end during the
    /// pause are skipped, and nothing is read back.
    pub fn pause(&self) -> Paused {
        self.shared.pause();
        Paused(self.clone())
    }

    /// Takes the records of the spans that have finished since this was last called. It never waits
    /// for the device, and a stalled stream holds up only its own spans.
    ///
    /// A [`Collector`](crate::Collector)'s sinks get the same records, whoever calls this.
    pub fn collect(&self) -> Records<'_> {
        self.collect_at_most(usize::MAX)
    }

    /// As [`collect`](Self::collect), but reads back at most `markers` markers, and takes at most
    /// as many records. A span has two markers, or one if it shares a boundary.
    pub fn collect_at_most(&self, markers: usize) -> Records<'_> {
        self.shared.expect_collection();
        self.shared.read_back(markers, Reader::COLLECTING);
        Records::take(&self.shared, markers)
    }

    /// **Blocks** until every span that has ended is finished, then [collects](Self::collect).
    ///
    /// # Errors
    /// [`TimedOut`](crate::ErrorKind::TimedOut). Nothing is lost: a later collection takes it all.
    pub fn wait(&self, timeout: Duration) -> Result<Records<'_>> {
        self.shared.expect_collection();
        self.shared.wait(timeout)?;
        Ok(Records::take(&self.shared, usize::MAX))
    }

    /// As [`wait`](Self::wait), but leaves the records for a later collection.
    ///
    /// # Errors
    /// [`TimedOut`](crate::ErrorKind::TimedOut).
    pub fn synchronize(&self, timeout: Duration) -> Result<()> {
        self.shared.wait(timeout)
    }

    /// What has become of every span so far. This reads nothing back.
    pub fn counts(&self) -> Counts {
        self.shared.counts()
    }

    /// The latest cause of a [failed](Counts::failed) span, or of a failed [`Incident`].
    pub fn last_error(&self) -> Option<Error> {
        let last = self.shared.lock(&self.shared.last_error)?;
        last.clone()
    }

    /// The statistics of all spans that have finished.
    pub fn snapshot(&self) -> Snapshot {
        self.take_snapshot(stats::Period::Ever)
    }

    /// The statistics of the spans that have finished since this was last called.
    pub fn snapshot_since_last(&self) -> Snapshot {
        self.take_snapshot(stats::Period::SinceLast)
    }

    fn take_snapshot(&self, period: stats::Period) -> Snapshot {
        let shared = &*self.shared;
        if shared.is_inherited() {
            return Snapshot::default();
        }
        shared.read_back(usize::MAX, Reader::LOOKING);
        let counts = shared.counts();
        let mut ledger = shared.ledger.lock();
        let series = shared.registry.lock().series.clone();
        ledger.statistics.snapshot(&series, period, counts)
    }

    /// The spans that finished within the [window](ProfilerBuilder::keep_recent), without their
    /// attachments. Spans go on being recorded while these are copied.
    pub fn recent(&self) -> Vec<Record> {
        let shared = &*self.shared;
        shared.read_back(usize::MAX, Reader::LOOKING);
        let window = shared.lock(&shared.ledger);
        let window = window.map(|ledger| ledger.recent.window(shared.host().now()));
        window.map(|window| window.to_vec()).unwrap_or_default()
    }

    /// Up to `limit` of the spans that the device has not finished, oldest first.
    pub fn unfinished(&self, limit: usize) -> Unfinished {
        self.shared.read_back(usize::MAX, Reader::LOOKING);
        Unfinished::of(&self.shared, limit)
    }
}

impl fmt::Debug for Profiler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Profiler")
            .field("limits", &self.shared.limits)
            .finish_non_exhaustive()
    }
}

/// Keeps a profiler from calling the driver, from [`Profiler::pause`].
#[derive(Debug)]
#[must_use = "the pause ends when this is dropped"]
pub struct Paused(Profiler);

impl Drop for Paused {
    fn drop(&mut self) {
        self.0.shared.resume();
    }
}
