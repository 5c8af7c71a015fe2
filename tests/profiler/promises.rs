//! Random programs on random machines: order, true bounds, and no bad reading delivered.

use std::collections::HashMap;
use std::time::Duration;

use gputick::mock::{Call, Config, Fault, MockStream, Work};
use gputick::profiler::SpanId;
use gputick::{Record, SpanToken, Timestamp, Track};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::rig::{MS, Rig, Truth, US};

const STREAMS: usize = 3;

#[derive(Clone, Copy, Debug)]
enum Step {
    Begin(usize),
    /// Which of the stream's open spans, so that they overlap as well as nest.
    End(usize, prop::sample::Index),
    Next(usize),
    Timestamp(usize),
    Launch(usize, Duration),
    Sleep(Duration),
    /// Moves the drift to this many ppm, as fast as the clock allows for.
    Drift(f64),
    /// Slews the host by this many ppm, this long after a comparison of its two clocks. Steps
    /// that cancel between two comparisons cannot be seen.
    Slew(f64, Duration),
    Collect,
    Inject(Fault),
}

/// From nanoseconds to about a minute, evenly in the exponent.
fn any_length() -> impl Strategy<Value = Duration> {
    (0.0..36.0).prop_map(|bits: f64| Duration::from_nanos(bits.exp2() as u64))
}

fn any_slew() -> impl Strategy<Value = f64> {
    prop_oneof![Just(0.0), -500.0..500.0, -83_333.0..83_333.0]
}

fn any_fault() -> impl Strategy<Value = Fault> {
    let fault = prop_oneof![
        Just(Fault::error().on(Call::Elapsed)),
        Just(Fault::error().on(Call::CreateEvent)),
        Just(Fault::reading(f32::NAN)),
        Just(Fault::reading(f32::INFINITY)),
        Just(Fault::pause(5 * MS)),
        Just(Fault::pause_after(5 * MS)),
    ];
    (fault, 1..20_u64).prop_map(|(fault, nth)| fault.nth(nth))
}

fn any_step() -> impl Strategy<Value = Step> {
    prop_oneof![
        4 => (0..STREAMS).prop_map(Step::Begin),
        4 => (0..STREAMS, any::<prop::sample::Index>()).prop_map(|(on, which)| Step::End(on, which)),
        3 => (0..STREAMS).prop_map(Step::Next),
        1 => (0..STREAMS).prop_map(Step::Timestamp),
        5 => (0..STREAMS, any_length()).prop_map(|(on, length)| Step::Launch(on, length)),
        3 => any_length().prop_map(Step::Sleep),
        1 => (-450.0..450.0).prop_map(Step::Drift),
        1 => (any_slew(), any_length()).prop_map(|(ppm, after)| Step::Slew(ppm, after)),
        3 => Just(Step::Collect),
        1 => any_fault().prop_map(Step::Inject),
    ]
}

fn any_machine() -> impl Strategy<Value = Config> {
    let presets = Config::presets().map(|(_, config)| config).to_vec();
    (
        prop::sample::select(presets),
        any::<u64>(),
        -450.0..450.0,
        1..5_usize,
        prop_oneof![3 => Just(Duration::ZERO), 1 => Just(4 * US)],
    )
        .prop_map(
            |(preset, seed, drift_ppm, hardware_queues, jitter)| Config {
                jitter,
                seed,
                drift_ppm,
                hardware_queues,
                ..preset
            },
        )
}

struct Program {
    rig: Rig,
    streams: Vec<(Track, MockStream)>,
    open: [Vec<SpanToken>; STREAMS],
    starts: HashMap<SpanId, Work>,
    ends: HashMap<SpanId, Work>,
    records: Vec<Record>,
    faulted: bool,
}

impl Program {
    fn step(&mut self, step: Step) {
        match step {
            Step::Begin(on) => self.opened(on, self.streams[on].0.start("span")),
            Step::End(on, which) if !self.open[on].is_empty() => {
                let span = self.open[on].remove(which.index(self.open[on].len()));
                let id = span.id();
                span.end();
                self.ends.extend(id.zip(self.streams[on].1.last_marker()));
            }
            Step::Next(on) if !self.open[on].is_empty() => {
                let span = self.open[on].pop().unwrap();
                let id = span.id();
                self.opened(on, span.next("span"));
                self.ends.extend(id.zip(self.streams[on].1.last_marker()));
            }
            Step::End(..) | Step::Next(_) => {}
            Step::Timestamp(on) => self.streams[on].0.timestamp("timestamp"),
            Step::Launch(on, length) => drop(self.streams[on].1.launch(length).unwrap()),
            Step::Sleep(length) => self.rig.sim.advance(length),
            // No two drifts differ by more than 900 ppm, so this is under 10 ppm a second.
            Step::Drift(ppm) => self.rig.sim.ramp_drift(0, ppm, 91_000 * MS),
            Step::Slew(ppm, after) => {
                self.rig.sim.advance(MS);
                self.rig.track.timestamp("comparison");
                self.rig.sim.advance(after);
                self.rig.sim.slew_host(ppm);
            }
            Step::Collect => self.records.extend(self.rig.profiler.collect()),
            Step::Inject(fault) => {
                self.faulted = true;
                self.rig.sim.inject(fault);
            }
        }
    }

    fn opened(&mut self, on: usize, span: SpanToken) {
        self.starts
            .extend(span.id().zip(self.streams[on].1.last_marker()));
        self.open[on].push(span);
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 256,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn times_are_ordered_and_the_truth_is_within_their_bounds(
        machine in any_machine(),
        steps in prop::collection::vec(any_step(), 1..200),
    ) {
        let rig = Rig::new(machine);
        let mut program = Program {
            streams: (0..STREAMS).map(|stream| rig.add_track(&stream.to_string())).collect(),
            rig,
            open: Default::default(),
            starts: HashMap::new(),
            ends: HashMap::new(),
            records: Vec::new(),
            faulted: false,
        };
        for step in steps {
            program.step(step);
        }
        program.records.extend(program.rig.finish());

        let mut markers: [Vec<(Timestamp, Timestamp)>; STREAMS] = Default::default();
        for record in program.records.iter().filter(|record| !record.is_timestamp) {
            let truth = Truth { start: program.starts[&record.id].end(), end: program.ends[&record.id].end() };
            truth.assert_bounds(&record.timing);
            markers[record.track().index - 1].extend([(truth.start, record.timing.start), (truth.end, record.timing.end)]);
        }
        for mut markers in markers {
            markers.sort_unstable();
            prop_assert!(markers.is_sorted_by_key(|(_, reported)| reported));
        }
        let counts = program.rig.counts();
        prop_assert_eq!(counts.delivered as usize, program.records.len());
        prop_assert_eq!(counts.pending as usize, program.open.iter().flatten().filter_map(SpanToken::id).count());
        prop_assert!(program.faulted || counts.failed == 0);
    }
}
