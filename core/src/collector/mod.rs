//! Threads that read results back, for programs that would rather not do it themselves.

mod future;
mod gate;
mod sinks;

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use self::future::Futures;
pub use self::future::When;
use self::gate::Gate;
use self::sinks::Sinks;
use crate::backend::ProcessLocal;
use crate::profiler::{Profiler, Record};
use crate::recorder::Completion;

/// The threads never poll more often than this.
const SHORTEST_NAP: Duration = Duration::from_micros(20);
/// How long stopping waits for the device, and then for the sinks, unless it is told.
const PATIENCE: Duration = Duration::from_secs(10);

/// Hands profilers' records to sinks, and completes futures, on threads of its own. They sleep
/// while nothing is pending.
///
/// ```
/// # use std::time::Duration;
/// # use gputick_core::{Collector, Context, Profiler};
/// # let context = gputick_mock::Simulator::default().context(0)?;
/// # let profiler = Profiler::new(&context)?;
/// # let track = profiler.track("decode", &context.create_stream()?)?;
/// let collector = Collector::spawn(Duration::from_millis(10))?;
/// collector.collect_from(&profiler, |records| {
///     for record in records {
///         println!("{} took {:?}", record.label(), record.timing.duration());
///     }
/// });
///
/// track.span("step").end();
/// assert_eq!(collector.stop(), 0); // The sink has had every record.
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// Dropping a collector stops nothing and never waits. Its threads end once its profilers have been
/// dropped and its futures are done.
pub struct Collector {
    threads: ProcessLocal<Threads>,
}

struct Threads {
    sinks: Arc<Sinks>,
    futures: Futures,
    gate: Arc<Gate>,
}

impl Drop for Threads {
    fn drop(&mut self) {
        self.sinks.close();
    }
}

impl Collector {
    /// Starts the threads, which collect every `interval` while spans are pending, and sooner if
    /// many records wait.
    ///
    /// # Errors
    /// When the operating system cannot start a thread.
    pub fn spawn(interval: Duration) -> std::io::Result<Self> {
        // Far enough for "never", and near enough to add to the present.
        let interval = interval.clamp(SHORTEST_NAP, Duration::from_secs(u32::MAX.into()));
        let gate = Arc::default();
        let threads = Threads {
            futures: Futures::spawn(interval, &gate)?,
            sinks: Sinks::spawn(interval, &gate)?,
            gate,
        };
        Ok(Self {
            threads: ProcessLocal::new(threads),
        })
    }

    /// A forked child has none of the threads.
    fn threads(&self) -> Option<&Threads> {
        self.threads.get("use a collector").ok()
    }

    /// Hands every record of `profiler` to `sink` from now on, in batches, some of them empty.
    ///
    /// A slow sink holds up nothing but itself. One that panics loses that batch, and is given the
    /// next. The sink is dropped after the last record of a profiler that the program has dropped;
    /// if the sink itself holds the profiler, [`detach`](Self::detach) it.
    pub fn collect_from(&self, profiler: &Profiler, sink: impl FnMut(&[Record]) + Send + 'static) {
        if let Some(threads) = self.threads() {
            threads.sinks.add(profiler, Box::new(sink));
        }
    }

    /// A future of `work`'s outcome. Any executor can run it; it neither blocks nor spins.
    ///
    /// In a forked child, which has no thread to wake it, it does spin.
    pub fn when<C: Completion>(&self, work: C) -> When<C> {
        let futures = self.threads().map(|threads| &threads.futures);
        When::new(work, futures)
    }

    /// Keeps the threads from calling any driver while `action` runs, on the calling thread.
    /// Pauses may nest and overlap.
    pub fn pause_for<T>(&self, action: impl FnOnce() -> T) -> T {
        let _paused = self.threads().map(|threads| threads.gate.pause());
        action()
    }

    /// As [`stop`](Self::stop), for the sinks of one profiler.
    pub fn detach(&self, profiler: &Profiler) -> u64 {
        self.threads()
            .map_or(0, |it| it.sinks.finish(Some(profiler), PATIENCE))
    }

    /// **Blocks** until the sinks have had every span that has ended, and drops them. It waits at
    /// most 10 s for the device, and as long again for the sinks.
    ///
    /// Returns how many spans the sinks have missed, added up over them: those that are still open,
    /// on the device or with a slow sink, and those that a sink lost by a panic or by falling too far
    /// behind. Futures go on until they complete or are dropped.
    pub fn stop(self) -> u64 {
        self.stop_within(PATIENCE)
    }

    /// As [`stop`](Self::stop), with `timeout` for each of the two waits.
    pub fn stop_within(self, timeout: Duration) -> u64 {
        self.threads()
            .map_or(0, |it| it.sinks.finish(None, timeout))
    }
}

impl fmt::Debug for Collector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Collector").finish_non_exhaustive()
    }
}

/// Runs the program's code. The panic hook reports a panic, and others still need this thread.
fn survive<T>(action: impl FnOnce() -> T) -> Option<T> {
    catch_unwind(AssertUnwindSafe(action)).ok()
}
