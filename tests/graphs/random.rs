//! Random graphs on random machines: every ordering kept, every span once, and true bounds.

use std::collections::HashMap;
use std::time::Duration;

use gputick::backend::graph::{Dependency, Graph, NodeKind};
use gputick::mock::{Config, MockGraph, MockStream, Work};
use gputick::profiler::Detail;
use gputick::{Context, Record, SpanToken, Track};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::rig::{Rig, US, assert_ends_with, assert_near};

const STREAMS: usize = 3;

/// One step of a capture, on one of its streams.
#[derive(Clone, Copy, Debug)]
enum Step {
    Kernel(Duration, Dependency),
    Begin,
    End,
    /// Waits for another stream.
    Wait(usize),
}

/// How the stamps get into the graph.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Way {
    InCapture,
    InPlace(Detail),
}

#[derive(Clone, Debug)]
struct Machine {
    config: Config,
    slew_ppm: f64,
}

/// What the program knows of a span that it captured.
struct CapturedSpan {
    parent: Option<usize>,
    /// The kernels that its own stream launched inside it.
    kernels: Vec<usize>,
}

/// A captured graph. Kernels and spans are called `kernel N` and `span N`, after their positions.
struct Program {
    graph: MockGraph,
    kernels: Vec<(Duration, Dependency)>,
    spans: Vec<CapturedSpan>,
    /// Pairs of kernels, of which the second may not start before the first has ended.
    orderings: Vec<(usize, usize)>,
}

/// One stream of a capture.
struct Branch {
    track: Track,
    stream: MockStream,
    open: Vec<(usize, SpanToken)>,
    /// The kernels that its next one must wait for.
    after: Vec<usize>,
}

impl Program {
    fn capture(rig: &Rig, steps: &[(usize, Step)]) -> Self {
        let branch = |track, stream| Branch {
            track,
            stream,
            open: Vec::new(),
            after: Vec::new(),
        };
        let mut branches = vec![branch(rig.track.clone(), rig.stream.clone())];
        for index in 1..=steps.iter().map(|(on, _)| *on).max().unwrap_or(0) {
            let stream = rig.context.create_stream().unwrap();
            let track = rig.profiler.track(&index.to_string(), &stream).unwrap();
            branches.push(branch(track, stream));
        }

        let (mut kernels, mut spans, mut orderings) = (vec![], Vec::<CapturedSpan>::new(), vec![]);
        let graph = rig.capture(|| {
            for side in &branches[1..] {
                rig.order(&rig.stream, &side.stream);
            }
            for &(on, step) in steps {
                match step {
                    Step::Kernel(length, dependency) => {
                        let (branch, index) = (&mut branches[on], kernels.len());
                        let kind = NodeKind::Kernel {
                            symbol: Some(format!("kernel {index}")),
                            grid: [1; 3],
                            block: [1; 3],
                        };
                        (branch.stream.capture_node(kind, dependency, length)).unwrap();
                        kernels.push((length, dependency));
                        let after = std::mem::replace(&mut branch.after, vec![index]);
                        if dependency == Dependency::Full {
                            orderings.extend(after.into_iter().map(|earlier| (earlier, index)));
                        }
                        for (span, _) in &branch.open {
                            spans[*span].kernels.push(index);
                        }
                    }
                    Step::Begin => {
                        let Branch { track, open, .. } = &mut branches[on];
                        let label = format!("span {}", spans.len());
                        let parent = open.last().and_then(|(_, token)| token.as_parent());
                        let token = track.start_under(parent, &label);
                        spans.push(CapturedSpan {
                            parent: open.last().map(|(span, _)| *span),
                            kernels: Vec::new(),
                        });
                        open.push((spans.len() - 1, token));
                    }
                    Step::End => branches[on]
                        .open
                        .pop()
                        .into_iter()
                        .for_each(|it| it.1.end()),
                    Step::Wait(other) => {
                        let other = &branches[other % branches.len()];
                        rig.order(&other.stream, &branches[on].stream);
                        let after = other.after.clone();
                        branches[on].after.extend(after);
                        branches[on].after.sort_unstable();
                        branches[on].after.dedup();
                    }
                }
            }
            for branch in &mut branches {
                branch.open.drain(..).rev().for_each(|it| it.1.end());
                rig.order(&branch.stream, &rig.stream);
            }
        });
        Self {
            graph,
            kernels,
            spans,
            orderings,
        }
    }

    /// The labels that each replay must give.
    fn labels(&self, way: Way) -> Vec<String> {
        let mut labels: Vec<_> = (0..self.spans.len()).map(|n| format!("span {n}")).collect();
        if way == Way::InPlace(Detail::Nodes) {
            labels.extend((0..self.kernels.len()).map(|n| format!("kernel {n}")));
        }
        if way != Way::InCapture {
            labels.push("replay".into());
        }
        labels.sort_unstable();
        labels
    }

    /// Checks one replay's records against the `truth` about its kernels.
    fn check(&self, way: Way, records: &[&Record], truth: &[Work]) {
        assert_eq!(truth.len(), self.kernels.len());
        for &(earlier, later) in &self.orderings {
            assert!(
                truth[earlier].end() <= truth[later].start(),
                "{earlier}, {later}"
            );
        }
        let mut labels: Vec<_> = records.iter().map(|record| record.label()).collect();
        labels.sort_unstable();
        assert_eq!(labels, self.labels(way));

        let by_label: HashMap<_, _> = records.iter().map(|&it| (it.label(), it)).collect();
        let find = |kind, index| by_label[&*format!("{kind} {index}")];
        for (index, span) in self.spans.iter().enumerate() {
            let record = find("span", index);
            if let Some(parent) = span.parent {
                assert_eq!(record.parent, Some(find("span", parent).id));
            }
            for &kernel in &span.kernels {
                self.assert_covers(record, kernel, truth);
            }
        }
        if way == Way::InPlace(Detail::Nodes) {
            for (kernel, work) in truth.iter().enumerate() {
                let record = find("kernel", kernel);
                self.assert_covers(record, kernel, truth);
                if !record.replay.unwrap().may_be_late {
                    assert_ends_with(record, work);
                }
            }
        }
        for record in records {
            let timing = record.timing;
            assert!(timing.submit <= timing.start && timing.start <= timing.end);
            if let Some(parent) = records.iter().find(|it| Some(it.id) == record.parent) {
                let outer = parent.timing;
                assert!(
                    outer.start <= timing.start && timing.end <= outer.end,
                    "{record:?}"
                );
            }
        }
    }

    fn assert_covers(&self, record: &Record, kernel: usize, truth: &[Work]) {
        let (timing, work) = (record.timing, &truth[kernel]);
        assert!(work.end() <= timing.end + timing.uncertainty, "{record:?}");
        // A programmatic launch may begin before the stamp ahead of it.
        if self.kernels[kernel].1 == Dependency::Full {
            assert!(
                timing.start <= work.start() + timing.uncertainty,
                "{record:?}"
            );
        }
    }
}

fn any_kernel() -> impl Strategy<Value = Duration> {
    (2..300_u32).prop_map(|micros| micros * US)
}

fn any_steps() -> impl Strategy<Value = Vec<(usize, Step)>> {
    let step = prop_oneof![
        4 => any_kernel().prop_map(|length| Step::Kernel(length, Dependency::Full)),
        1 => any_kernel().prop_map(|length| Step::Kernel(length, Dependency::Programmatic)),
        2 => Just(Step::Begin),
        2 => Just(Step::End),
        1 => (0..STREAMS).prop_map(Step::Wait),
    ];
    (1..=STREAMS)
        .prop_flat_map(move |streams| prop::collection::vec((0..streams, step.clone()), 0..40))
}

fn any_machine() -> impl Strategy<Value = Machine> {
    let presets = vec![Config::cuda(), Config::hip(), Config::batching()];
    let slew = prop_oneof![Just(0.0), -83_333.0..83_333.0];
    (
        prop::sample::select(presets),
        any::<u64>(),
        -450.0..450.0,
        slew,
    )
        .prop_map(|(preset, seed, drift_ppm, slew_ppm)| Machine {
            config: Config {
                seed,
                drift_ppm,
                ..preset
            },
            slew_ppm,
        })
}

/// Bursts of replays: how long the program idles before each, its size, and whether it collects.
fn any_bursts() -> impl Strategy<Value = Vec<(Duration, usize, bool)>> {
    let idle = (0.0..36.0).prop_map(|bits: f64| Duration::from_nanos(bits.exp2() as u64));
    prop::collection::vec((idle, 1..6_usize, any::<bool>()), 1..5)
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 128,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn each_replay_keeps_its_order_and_gives_each_record_once_within_its_bound(
        machine in any_machine(),
        steps in any_steps(),
        way in prop::sample::select(
            vec![Way::InCapture, Way::InPlace(Detail::Spans), Way::InPlace(Detail::Nodes)]
        ),
        bursts in any_bursts(),
    ) {
        let rig = Rig::with(machine.config, |it| it.stamp_graphs(way == Way::InCapture));
        rig.sim.slew_host(machine.slew_ppm);
        let program = Program::capture(&rig, &steps);
        if let Way::InPlace(detail) = way {
            rig.track.stamp_graph("replay", &program.graph, detail).unwrap();
        }

        let (mut truths, mut records) = (Vec::new(), Vec::new());
        for (idle, replays, collects) in bursts {
            rig.sim.advance(idle);
            truths.extend((0..replays).map(|_| rig.stream.replay(&program.graph).unwrap()));
            gputick::Stream::flush(&rig.stream).unwrap();
            if collects {
                records.extend(rig.profiler.collect());
            }
        }
        records.extend(rig.finish());

        for (number, truth) in (0..).zip(&truths) {
            let of_replay = |record: &&Record| record.replay.unwrap().number == number;
            program.check(way, &records.iter().filter(of_replay).collect::<Vec<_>>(), truth);
        }
        let counts = rig.counts();
        prop_assert_eq!((counts.delivered as usize, counts.failed), (records.len(), 0));
        prop_assert_eq!(rig.sim.broken_captures(), 0);
    }

    #[test]
    fn a_twin_leaves_its_graph_alone_and_times_a_replay_as_if_it_had_no_stamps(
        machine in any_machine(),
        steps in any_steps(),
    ) {
        let rig = Rig::with(machine.config, |builder| builder);
        let program = Program::capture(&rig, &steps);
        let nodes = program.graph.nodes().unwrap();
        let mut twin = rig.track.twin("replay", &program.graph, Detail::Nodes).unwrap();
        prop_assert_eq!(program.graph.nodes().unwrap(), nodes);

        let bare = rig.stream.replay(&program.graph).unwrap();
        gputick::Stream::flush(&rig.stream).unwrap();
        rig.sim.run_until_idle();
        rig.sim.slew_host(machine.slew_ppm);
        let kernels = rig.sim.counts().kernels;
        prop_assert!(twin.launch().unwrap());
        let records = rig.finish();
        prop_assert_eq!((rig.sim.counts().kernels - kernels) as usize, bare.len());

        let mut labels: Vec<_> = records.iter().map(Record::label).collect();
        labels.sort_unstable();
        prop_assert_eq!(labels, program.labels(Way::InPlace(Detail::Nodes)));
        if let Some((start, end)) = bare.iter().map(Work::start).min().zip(bare.iter().map(Work::end).max()) {
            let replay = crate::rig::find(&records, "replay").timing.duration();
            assert_near(replay, end - start, 2 * US + (end - start) * 3 / 100);
        }
    }
}
