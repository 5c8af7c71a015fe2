//! A profiled stream on a simulated GPU, and the checks that most tests end with.

use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use gputick::mock::{Config, MockContext, MockStream, Simulator};
use gputick::profiler::{Counts, ProfilerBuilder};
use gputick::{Collector, Context, Profiler, Record, Timestamp, Timing, Track};

pub(crate) const NS: Duration = Duration::from_nanos(1);
pub(crate) const US: Duration = Duration::from_micros(1);
pub(crate) const MS: Duration = Duration::from_millis(1);
pub(crate) const SECOND: Duration = Duration::from_secs(1);
pub(crate) const HOUR: Duration = Duration::from_secs(3_600);
pub(crate) const DAY: Duration = Duration::from_secs(86_400);
/// Long enough that only a deadlock or a lost wake-up runs it out.
pub(crate) const PATIENCE: Duration = Duration::from_secs(60);

pub(crate) struct Rig {
    pub(crate) sim: Simulator,
    pub(crate) context: MockContext,
    pub(crate) stream: MockStream,
    pub(crate) profiler: Profiler,
    pub(crate) track: Track,
}

/// When a span's two markers were truly stamped.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Truth {
    pub(crate) start: Timestamp,
    pub(crate) end: Timestamp,
}

impl Rig {
    pub(crate) fn new(config: Config) -> Self {
        Self::with(config, |builder| builder)
    }

    pub(crate) fn with(
        config: Config,
        set: impl FnOnce(ProfilerBuilder) -> ProfilerBuilder,
    ) -> Self {
        let sim = Simulator::new(config);
        let context = sim.context(0).unwrap();
        let stream = context.create_stream().unwrap();
        let profiler = set(Profiler::builder(&context)).build().unwrap();
        let track = profiler.track("main", &stream).unwrap();
        Self {
            sim,
            context,
            stream,
            profiler,
            track,
        }
    }

    /// Another profiled stream in the same context.
    pub(crate) fn add_track(&self, name: &str) -> (Track, MockStream) {
        let stream = self.context.create_stream().unwrap();
        (self.profiler.track(name, &stream).unwrap(), stream)
    }

    /// A span round one kernel, which need not be timed.
    pub(crate) fn run(&self, label: &str, work: Duration) {
        let _span = self.track.span(label);
        self.stream.launch(work).unwrap();
    }

    /// A timed span round one kernel.
    pub(crate) fn time(&self, work: Duration) -> Truth {
        time_on(&self.track, &self.stream, work)
    }

    pub(crate) fn last_marker(&self) -> Timestamp {
        self.stream.last_marker().unwrap().end()
    }

    pub(crate) fn finish(&self) -> Vec<Record> {
        self.profiler.wait(2 * DAY).unwrap().to_vec()
    }

    pub(crate) fn finish_one(&self) -> Timing {
        let records = self.finish();
        assert_eq!(records.len(), 1, "{}", self.profiler.counts());
        records[0].timing
    }

    /// The counts, once it is checked that they add up.
    pub(crate) fn counts(&self) -> Counts {
        let counts = self.profiler.counts();
        let outcomes = counts.outcomes().map(|(_, count)| count);
        assert_eq!(counts.begun, outcomes.iter().sum::<u64>(), "{counts}");
        counts
    }
}

pub(crate) fn time_on(track: &Track, stream: &MockStream, work: Duration) -> Truth {
    let span = track.span("work");
    let start = stream.last_marker().unwrap();
    stream.launch(work).unwrap();
    span.end();
    Truth {
        start: start.end(),
        end: stream.last_marker().unwrap().end(),
    }
}

/// Runs `test` on a thread of its own, so that a deadlock fails it.
#[track_caller]
pub(crate) fn without_hanging(test: impl FnOnce() + Send + 'static) {
    let (sender, ended) = mpsc::channel();
    thread::spawn(move || {
        test();
        sender.send(())
    });
    ended.recv_timeout(PATIENCE).unwrap();
}

pub(crate) fn apart(one: Timestamp, other: Timestamp) -> Duration {
    (one - other).max(other - one)
}

impl Truth {
    /// Checks that the times are in order, and that the truth is within their bound.
    #[track_caller]
    pub(crate) fn assert_bounds(self, timing: &Timing) {
        assert!(
            timing.submit <= timing.start && timing.start <= timing.end,
            "{timing:?}"
        );
        let error = apart(self.start, timing.start).max(apart(self.end, timing.end));
        assert!(
            error <= timing.uncertainty,
            "off by {error:?}: {self:?} {timing:?}"
        );
    }

    /// As [`assert_bounds`](Self::assert_bounds), and that the duration is within `tolerance`.
    #[track_caller]
    pub(crate) fn assert_matches(self, timing: &Timing, tolerance: Duration) {
        self.assert_bounds(timing);
        let error = timing.duration().abs_diff(self.end - self.start);
        assert!(
            error <= tolerance,
            "duration off by {error:?}: {self:?} {timing:?}"
        );
    }
}

/// Waits until another thread has made `condition` true, and fails the test if none does.
#[track_caller]
pub(crate) fn eventually(condition: impl Fn() -> bool) {
    let began = Instant::now();
    while !condition() {
        assert!(began.elapsed() < PATIENCE, "it never came true");
        thread::sleep(MS);
    }
}

/// Adds a sink that passes its records on. The channel closes when the sink is dropped.
pub(crate) fn sink_of(collector: &Collector, profiler: &Profiler) -> mpsc::Receiver<Record> {
    let (sender, received) = mpsc::channel();
    collector.collect_from(profiler, move |records| {
        for record in records {
            let _ = sender.send(record.clone());
        }
    });
    received
}

/// The processor time that the calling thread spends in `action`. Other programs hardly affect it.
pub(crate) fn processor_time(action: impl FnOnce()) -> Duration {
    let now = || {
        let mut time = libc::timespec {
            tv_sec: 0,
            tv_nsec: 0,
        };
        // SAFETY: `time` is valid for the write.
        unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &raw mut time) };
        Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
    };
    let began = now();
    action();
    now().saturating_sub(began)
}
