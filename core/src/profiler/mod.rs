//! Spans on streams that the program already has, cheap and safe enough to leave on.
//!
//! A [`Profiler`] makes a [`Track`] of each stream. A track makes [`Span`]s. Collecting turns the
//! finished ones into [`Record`]s, and adds them to the statistics in a [`Snapshot`].
//!
//! A span is the stream's time between two markers. That is a few microseconds more than the
//! kernels inside it took, plus any time for which the stream sat idle.

// Locks are taken in this order: ledger, a track's per-thread lanes, registry, lane, then the
// budget, the sleepers or the clock. The program's code, destructors too, runs under none of them.

mod batch;
mod budget;
mod builder;
mod counter;
mod counts;
mod doorbell;
mod labels;
mod lane;
mod lane_lock;
mod limits;
mod nesting;
mod open;
mod pending;
mod recent;
mod record;
mod registry;
mod route;
mod sampling;
mod span;
mod stats;
mod thread;
mod track;
mod unfinished;
mod value;
mod watch;

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};

use self::batch::Batch;
pub use self::batch::{IntoRecords, Records};
use self::builder::Hook;
pub use self::builder::ProfilerBuilder;
pub use self::counts::Counts;
pub(crate) use self::doorbell::Doorbell;
use self::lane::Lane;
use self::lane_lock::SharedLane;
pub use self::limits::Limits;
use self::recent::Recent;
pub use self::record::{Record, SpanId};
use self::registry::Registry;
use self::sampling::Sampler;
pub use self::sampling::Sampling;
pub use self::span::{Span, SpanToken};
use self::stats::Statistics;
pub use self::stats::{Basis, Figure, Quantiles, Row, Snapshot};
pub use self::thread::HostThread;
pub use self::track::{Track, TrackInfo};
pub use self::unfinished::{Unfinished, UnfinishedSpan};
pub use self::value::Value;
pub use self::watch::Watch;
use crate::backend::{
    ClockDomain, Context, Error, ErrorKind, HostClock, Result, Stream, Timestamp,
};
use crate::clock::Clock;
use crate::recorder::poll_until;

/// Times spans of GPU work, and keeps statistics of them.
///
/// It starts no thread. Results are read back when the program calls [`collect`](Self::collect), or
/// hands the profiler to a [`Collector`](crate::Collector). Clones are cheap and share everything.
/// Dropping it never waits. In a forked child it does nothing, and reports nothing.
#[derive(Clone)]
pub struct Profiler(Arc<Shared>);

struct Shared {
    /// The first context's domain, which stands for all in telling the time and noticing a fork.
    domain: Arc<ClockDomain>,
    limits: Limits,
    hooks: Vec<Hook>,
    sampler: Sampler,
    seeds: Mutex<fastrand::Rng>,
    next_id: AtomicU64,
    registry: Mutex<Registry>,
    ledger: Mutex<Ledger>,
    spare_batch: Mutex<Batch>,
}

/// What collecting adds to. Its lock makes collections take turns.
struct Ledger {
    statistics: Statistics,
    recent: Recent,
    /// A copy of the registry's lanes, so that its lock is not held while they are read.
    lanes: Vec<SharedLane>,
    /// Moves the first lane along, so that a limited collection starves none.
    turn: usize,
}

impl Shared {
    #[inline]
    fn is_inherited(&self) -> bool {
        self.domain.is_inherited()
    }

    fn host(&self) -> &dyn HostClock {
        self.domain.host()
    }

    /// Takes one of the profiler's locks, unless it was inherited and may be held for ever.
    fn lock<'a, T>(&self, mutex: &'a Mutex<T>) -> Option<MutexGuard<'a, T>> {
        (!self.is_inherited()).then(|| mutex.lock())
    }
}

impl Profiler {
    /// A profiler for streams of `context`, which times every span.
    ///
    /// # Errors
    /// When the context's [`Clock`] cannot start.
    pub fn new<C: Context>(context: &C) -> Result<Self> {
        Self::builder(context).build()
    }

    /// As [`new`](Self::new), with settings.
    pub fn builder<C: Context>(context: &C) -> ProfilerBuilder {
        ProfilerBuilder {
            clock: Clock::of(context),
            limits: Limits::default(),
            sampling: Sampling::default(),
            keep_recent: Duration::ZERO,
            hooks: Vec::new(),
            seed: 0,
        }
    }

    fn from_builder(builder: ProfilerBuilder) -> Result<Self> {
        let clock = builder.clock?;
        let shared = Shared {
            domain: Arc::clone(clock.domain()),
            limits: builder.limits,
            hooks: builder.hooks,
            sampler: Sampler::default(),
            seeds: Mutex::new(fastrand::Rng::with_seed(builder.seed)),
            next_id: AtomicU64::new(0),
            registry: Mutex::default(),
            ledger: Mutex::new(Ledger {
                statistics: Statistics::default(),
                recent: Recent::new(builder.keep_recent, builder.limits.recent_spans),
                lanes: Vec::new(),
                turn: 0,
            }),
            spare_batch: Mutex::default(),
        };
        shared.sampler.set(builder.sampling)?;
        shared.registry.lock().add_clock(clock);
        Ok(Self(Arc::new(shared)))
    }

    /// Lets the profiler track streams of one more context, on any device or backend.
    ///
    /// # Errors
    /// When the context's [`Clock`] cannot start.
    pub fn add_context<C: Context>(&self, context: &C) -> Result<()> {
        self.0.domain.check_process("add a context")?;
        let clock = Clock::of(context)?;
        self.0.registry.lock().add_clock(clock);
        Ok(())
    }

    /// Starts to profile `stream`. Tracks of one name on one device share their statistics.
    ///
    /// # Errors
    /// [`WrongContext`](ErrorKind::WrongContext) if the stream's context was not given to this
    /// profiler, or [`LimitReached`](ErrorKind::LimitReached).
    pub fn track<S: Stream + Clone>(&self, name: &str, stream: &S) -> Result<Track> {
        self.0.domain.check_process("add a track")?;
        Track::new(&self.0, name, stream)
    }

    /// Changes which spans are timed, from the next tree of spans on. `Off` holds at once.
    ///
    /// # Errors
    /// [`InvalidArgument`](ErrorKind::InvalidArgument) for a rate or budget out of range.
    pub fn set_sampling(&self, sampling: Sampling) -> Result<()> {
        self.0.domain.check_process("set sampling")?;
        self.0.sampler.set(sampling)
    }

    /// Stops all of this profiler's driver calls, on every thread, until the guard is dropped.
    ///
    /// Calls under way have returned when this does. Spans that begin or end meanwhile are skipped,
    /// and nothing is read back.
    pub fn pause(&self) -> Paused {
        self.change_pauses(1);
        Paused(self.clone())
    }

    fn change_pauses(&self, change: isize) {
        if let Some(mut registry) = self.0.lock(&self.0.registry) {
            registry.change_pauses(change);
        }
    }

    /// Delivers the spans that have finished, and adds them to the statistics. It never waits for
    /// the device, and a stalled stream holds up only its own spans.
    pub fn collect(&self) -> Records<'_> {
        self.collect_at_most(usize::MAX)
    }

    /// As [`collect`](Self::collect), but reads back at most `markers` markers. A span has two, or
    /// one if it shares a boundary.
    pub fn collect_at_most(&self, mut markers: usize) -> Records<'_> {
        let shared = &*self.0;
        let home = &shared.spare_batch;
        let Some(mut ledger) = shared.lock(&shared.ledger) else {
            return Records::new(Batch::default(), home);
        };
        let Ledger {
            statistics,
            recent,
            lanes,
            turn,
        } = &mut *ledger;
        let mut batch = std::mem::take(&mut *home.lock());

        let now = shared.host().now();
        lanes.clone_from(&shared.registry.lock().lanes);
        if markers < usize::MAX && !lanes.is_empty() {
            *turn = (*turn + 1) % lanes.len();
            lanes.rotate_left(*turn);
        }
        let mut horizon = now;
        for lane in lanes.drain(..) {
            // Nothing is known of a lane that is passed over.
            let mut lane_horizon = Timestamp::ZERO;
            markers -= lane.read_back(markers, |lane| lane_horizon = lane.deliver(&mut batch));
            horizon = horizon.min(lane_horizon);
        }

        let records = Records::new(batch, home);
        statistics.add(&records, horizon);
        recent.add(&records, now);
        shared.registry.lock().retire_lanes();
        if shared.sampler.is_budgeted() {
            shared.sampler.charge(now, 0.0, Duration::ZERO);
        }
        records
    }

    /// **Blocks** until every span that has ended is finished, then [collects](Self::collect).
    ///
    /// # Errors
    /// [`TimedOut`](ErrorKind::TimedOut). Nothing is lost: a later collection delivers it all.
    pub fn wait(&self, timeout: Duration) -> Result<Records<'_>> {
        const OPERATION: &str = "wait for spans";
        self.0.domain.check_process(OPERATION)?;
        let lanes = self.0.registry.lock().lanes.clone();
        let mut awaited: Vec<_> = lanes.iter().map(|lane| (lane, None)).collect();
        let finished = poll_until(self.0.host(), timeout, || {
            awaited.retain_mut(|(lane, end)| {
                *end = end.or_else(|| lane.visit(Lane::flush));
                lane.catch_up();
                end.and_then(|end| lane.visit(|lane| lane.has_reached(end))) != Some(true)
            });
            awaited.is_empty().then_some(())
        });
        finished.ok_or(Error::new(ErrorKind::TimedOut, OPERATION))?;
        Ok(self.collect())
    }

    /// What has become of every span so far.
    pub fn counts(&self) -> Counts {
        let registry = self.0.lock(&self.0.registry);
        registry
            .map(|registry| registry.counts())
            .unwrap_or_default()
    }

    /// The latest cause of a [failed](Counts::failed) span.
    pub fn last_error(&self) -> Option<Error> {
        self.0.lock(&self.0.registry)?.last_error()
    }

    /// The statistics of all spans that have been collected.
    pub fn snapshot(&self) -> Snapshot {
        self.take_snapshot(stats::Period::Ever)
    }

    /// The statistics of the spans that have been collected since this was last called.
    pub fn snapshot_since_last(&self) -> Snapshot {
        self.take_snapshot(stats::Period::SinceLast)
    }

    fn take_snapshot(&self, period: stats::Period) -> Snapshot {
        let Some(mut ledger) = self.0.lock(&self.0.ledger) else {
            return Snapshot::default();
        };
        let series = self.0.registry.lock().series.clone();
        ledger.statistics.snapshot(&series, period, self.counts())
    }

    /// The collected spans that ended within the [window](ProfilerBuilder::keep_recent), without
    /// their attachments.
    pub fn recent(&self) -> Vec<Record> {
        let ledger = self.0.lock(&self.0.ledger);
        ledger
            .map(|ledger| ledger.recent.dump(self.0.host().now()))
            .unwrap_or_default()
    }

    /// Up to `limit` of the spans that the device has not finished, oldest first.
    pub fn unfinished(&self, limit: usize) -> Unfinished {
        let registry = self.0.lock(&self.0.registry);
        let lanes = registry.map(|registry| registry.lanes.clone());
        Unfinished::on(&lanes.unwrap_or_default(), limit)
    }

    /// Has the next marker ring `doorbell`. Returns whether a collection has nothing to do now.
    pub(crate) fn ring_on_work(&self, doorbell: &Doorbell) -> bool {
        // Where few spans are timed, only collecting tells a budget that the load has gone.
        let registry = self.0.lock(&self.0.registry);
        registry.is_none_or(|it| !self.0.sampler.is_throttled() && it.ring_on_work(doorbell))
    }
}

impl fmt::Debug for Profiler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Profiler")
            .field("limits", &self.0.limits)
            .finish_non_exhaustive()
    }
}

/// Keeps a profiler from calling the driver, from [`Profiler::pause`].
#[derive(Debug)]
#[must_use = "the pause ends when this is dropped"]
pub struct Paused(Profiler);

impl Drop for Paused {
    fn drop(&mut self) {
        self.0.change_pauses(-1);
    }
}
