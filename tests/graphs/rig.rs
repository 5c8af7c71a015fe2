//! A profiled stream on a simulated GPU, and ways to capture it.

use std::time::Duration;

use gputick::backend::graph::StampLayout;
use gputick::mock::{CaptureMode, Config, MockContext, MockGraph, MockStream, Simulator, Work};
use gputick::profiler::{Counts, ProfilerBuilder};
use gputick::{Context, EventOptions, Profiler, Record, Stream, Timestamp, Track};

pub(crate) const US: Duration = Duration::from_micros(1);
pub(crate) const MS: Duration = Duration::from_millis(1);
pub(crate) const HOUR: Duration = Duration::from_secs(3_600);
/// What a stamp between full edges takes on the simulated H100.
pub(crate) const STAMP: Duration = Duration::from_nanos(950);

pub(crate) struct Rig {
    pub(crate) sim: Simulator,
    pub(crate) context: MockContext,
    pub(crate) stream: MockStream,
    pub(crate) profiler: Profiler,
    pub(crate) track: Track,
}

/// An H100 with a log of 256 entries, for at most 64 stamps.
pub(crate) fn small_log() -> Config {
    Config {
        stamp_log: StampLayout::new(8, 64),
        ..Config::cuda()
    }
}

impl Rig {
    pub(crate) fn new() -> Self {
        Self::with(Config::cuda(), |builder| builder)
    }

    pub(crate) fn stamping(config: Config) -> Self {
        Self::with(config, |builder| builder.stamp_graphs(true))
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

    pub(crate) fn capture(&self, work: impl FnOnce()) -> MockGraph {
        self.stream.begin_capture(CaptureMode::Global).unwrap();
        work();
        self.stream.end_capture().unwrap()
    }

    /// A span round one kernel.
    pub(crate) fn run(&self, label: &str, work: Duration) {
        let _span = self.track.span(label);
        self.stream.launch(work).unwrap();
    }

    /// Three spans in a row, of 10, 20 and 30 µs.
    pub(crate) fn three_layers(&self) -> MockGraph {
        self.capture(|| {
            for (label, micros) in [("a", 10), ("b", 20), ("c", 30)] {
                self.run(label, micros * US);
            }
        })
    }

    /// Makes `waiter` wait for all that is on `stream`.
    pub(crate) fn order(&self, stream: &MockStream, waiter: &MockStream) {
        let event = self.context.create_event(EventOptions::UNTIMED).unwrap();
        stream.record(&event).unwrap();
        waiter.wait_event(&event).unwrap();
    }

    pub(crate) fn finish(&self) -> Vec<Record> {
        self.sim.run_until_idle();
        self.profiler.wait(HOUR).unwrap().to_vec()
    }

    /// The counts, once it is checked that they add up.
    pub(crate) fn counts(&self) -> Counts {
        let counts = self.profiler.counts();
        let outcomes = counts.outcomes().map(|(_, count)| count);
        assert_eq!(counts.begun, outcomes.iter().sum::<u64>(), "{counts}");
        counts
    }
}

pub(crate) fn labels(records: &[Record]) -> Vec<&str> {
    records.iter().map(Record::label).collect()
}

pub(crate) fn find<'a>(records: &'a [Record], label: &str) -> &'a Record {
    let found = records.iter().find(|record| record.label() == label);
    found.unwrap_or_else(|| panic!("no {label} among {:?}", labels(records)))
}

#[track_caller]
pub(crate) fn assert_near(actual: Duration, expected: Duration, tolerance: Duration) {
    assert!(
        actual.abs_diff(expected) <= tolerance,
        "{actual:?} is not {expected:?} ± {tolerance:?}"
    );
}

/// Checks that a record ends, within its bound, when the stamp behind `work` read the clock.
#[track_caller]
pub(crate) fn assert_ends_with(record: &Record, work: &Work) {
    let since_zero = |time: Timestamp| time - Timestamp::ZERO;
    let timing = record.timing;
    assert!(timing.submit <= timing.start && timing.start <= timing.end);
    assert_near(
        since_zero(timing.end),
        since_zero(work.end()),
        timing.uncertainty,
    );
}
