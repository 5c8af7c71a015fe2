//! Random programs against the simulator's truth: every sink gets every record once, rows and
//! periods add up, exact figures are exact, and estimates are unbiased.

use std::collections::HashMap;
use std::sync::mpsc::Receiver;
use std::time::Duration;

use gputick::mock::{Config, MockStream};
use gputick::profiler::{Basis, Snapshot, SpanId};
use gputick::{Collector, Record, Sampling, Span, SpanToken, Timestamp, Track};

use crate::estimates::{assert_rows_add_up, total};
use crate::rig::{HOUR, MS, Rig, US, sink_of};

const LABELS: [&str; 4] = ["a", "b", "c", "pinned"];
const SAMPLINGS: [Sampling; 4] = [
    Sampling::All,
    Sampling::Rate(0.5),
    Sampling::Rate(0.2),
    Sampling::Budget(0.1),
];

enum Handle<'a> {
    Guard(Span<'a>),
    Token(SpanToken),
}

struct Open<'a> {
    handle: Handle<'a>,
    stream: usize,
    label: &'static str,
    start: Timestamp,
}

struct Program<'a> {
    rig: &'a Rig,
    streams: &'a [(Track, MockStream)],
    rng: fastrand::Rng,
    open: Vec<Open<'a>>,
    /// By track and label: the number of spans, and their true total in nanoseconds.
    truth: HashMap<(String, &'static str), (u64, u64)>,
    timed: Vec<SpanId>,
    collected: Vec<Record>,
    periods: Vec<Snapshot>,
}

impl Program<'_> {
    /// When a marker that is recorded now completes. On the ideal machine it costs nothing.
    fn stream_time(&self, stream: usize) -> Timestamp {
        self.streams[stream].1.launch(Duration::ZERO).unwrap().end()
    }

    fn begin(&mut self) {
        let (stream, label) = (
            self.rng.usize(..self.streams.len()),
            LABELS[self.rng.usize(..4)],
        );
        let track = &self.streams[stream].0;
        let handle = match (self.rng.u8(..4), self.open.last().map(|it| &it.handle)) {
            (0, Some(Handle::Token(parent))) => {
                Handle::Token(track.start_under(parent.as_parent(), label))
            }
            (0 | 1, _) => Handle::Token(track.start(label)),
            _ => Handle::Guard(track.span(label)),
        };
        let start = self.stream_time(stream);
        self.open.push(Open {
            handle,
            stream,
            label,
            start,
        });
    }

    fn end(&mut self, which: usize) {
        let span = self.open.remove(which);
        let end = self.stream_time(span.stream);
        self.timed.extend(match span.handle {
            Handle::Guard(guard) => (guard.id(), guard.end()).0,
            Handle::Token(token) => (token.id(), token.end()).0,
        });
        let track = self.streams[span.stream].0.info().name.to_string();
        let (count, total) = self.truth.entry((track, span.label)).or_default();
        *count += 1;
        *total += (end - span.start).as_nanos() as u64;
    }

    fn step(&mut self, samplings: &[Sampling], collects: bool) {
        let (profiler, open) = (&self.rig.profiler, self.open.len());
        match self.rng.u8(..100) {
            0..30 if open < 6 => self.begin(),
            0..50 if open > 0 => self.end(open - 1),
            50..60 if open > 0 => {
                let which = self.rng.usize(..open);
                self.end(which);
            }
            60..90 => {
                let stream = &self.streams[self.rng.usize(..self.streams.len())].1;
                stream.launch(self.rng.u32(1..100) * US).unwrap();
            }
            90..96 => self.rig.sim.advance(self.rng.u32(..300) * US),
            96 => profiler
                .set_sampling(samplings[self.rng.usize(..samplings.len())])
                .unwrap(),
            97 => self.periods.push(profiler.snapshot_since_last()),
            98 if collects => self.collected.extend(profiler.collect()),
            _ => {}
        }
    }

    fn check_delivery(&mut self, sinks: Vec<Receiver<Record>>) {
        self.timed.sort_unstable();
        let by_sinks = sinks.into_iter().map(|sink| sink.iter().collect());
        for records in by_sinks.chain([self.collected.clone(), self.rig.profiler.recent()]) {
            let mut ids: Vec<_> = records.iter().map(|record| record.id).collect();
            ids.sort_unstable();
            assert_eq!(ids, self.timed);
        }
    }

    fn check_figures(&self, whole: &Snapshot) {
        self.periods
            .iter()
            .chain([whole])
            .for_each(assert_rows_add_up);
        for ((track, label), &(count, truth)) in &self.truth {
            let row = whole.row(track, label).unwrap();
            assert_eq!(row.count, count);
            let parts = self.periods.iter().filter_map(|it| it.row(track, label));
            let sums = parts
                .clone()
                .fold((0, 0), |sums, it| (sums.0 + it.count, sums.1 + total(it)));
            assert_eq!(sums, (count, total(row)));
            for row in parts
                .chain([row])
                .filter(|it| it.total.is_some_and(|it| it.basis == Basis::Exact))
            {
                assert_eq!(row.timed, row.count);
            }
            if row.total.is_some_and(|total| total.basis == Basis::Exact) {
                assert!(
                    total(row).abs_diff(truth) <= truth / 10_000 + 2 * count,
                    "{truth} {row:?}"
                );
            }
            let paths = whole
                .paths
                .iter()
                .filter(|it| it.track == *track && it.label == *label);
            assert_eq!(
                paths
                    .filter_map(|it| it.total)
                    .map(|it| it.nanos)
                    .sum::<u64>(),
                total(row)
            );
        }
    }
}

/// Runs and checks one program. Returns the estimated and the true total of its spans.
fn run(seed: u64, samplings: &[Sampling]) -> (u64, u64) {
    let mut rng = fastrand::Rng::with_seed(seed).fork();
    let rig = Rig::with(Config::ideal(), |builder| {
        builder
            .seed(rng.u64(..))
            .always_time("pinned")
            .keep_recent(HOUR)
    });
    let streams = ["x", "y"].map(|name| rig.add_track(name));
    let collector = Collector::spawn(if rng.bool() { MS } else { HOUR }).unwrap();
    let sinks = (0..rng.u8(..3)).map(|_| sink_of(&collector, &rig.profiler));
    let (sinks, collects) = (sinks.collect(), rng.bool());
    let mut program = Program {
        rig: &rig,
        streams: &streams,
        rng,
        open: Vec::new(),
        truth: HashMap::new(),
        timed: Vec::new(),
        collected: Vec::new(),
        periods: Vec::new(),
    };
    (0..2_000).for_each(|_| program.step(samplings, collects));
    (0..program.open.len()).for_each(|_| program.end(0));

    assert_eq!(collector.stop(), 0);
    program.collected.extend(rig.finish());
    program.periods.push(rig.profiler.snapshot_since_last());
    program.check_delivery(sinks);
    let whole = rig.profiler.snapshot();
    program.check_figures(&whole);
    (
        total(&whole.rows[0]),
        program.truth.values().map(|it| it.1).sum(),
    )
}

#[test]
fn with_every_span_timed_the_totals_are_the_truth() {
    for seed in 0..30 {
        let (reported, truth) = run(seed, &[Sampling::All]);
        assert!(reported.abs_diff(truth) < truth / 10_000, "{seed}");
    }
}

#[test]
fn under_changing_sampling_everything_adds_up_and_estimates_are_unbiased() {
    let runs = (0..300).map(|seed| run(seed, &SAMPLINGS));
    let (estimate, truth) = runs.fold((0, 0), |sums, run| (sums.0 + run.0, sums.1 + run.1));
    assert!(
        estimate.abs_diff(truth) < truth / 50,
        "{estimate} is not {truth}"
    );
}
