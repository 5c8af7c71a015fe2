//! What the rest of the profiler makes of replays.

use std::sync::mpsc;
use std::time::Duration;

use gputick::backend::graph::{Dependency, NodeKind};
use gputick::mock::{Config, MockGraph};
use gputick::profiler::{Basis, Detail, FlightRecorder, Incident, Limits, Trigger};
use gputick::{Collector, ErrorKind};

use crate::rig::{HOUR, MS, Rig, US, assert_near, labels};

/// Long enough that only a deadlock or a lost wake-up runs it out.
const PATIENCE: Duration = Duration::from_secs(60);

fn graph_that_hangs(rig: &Rig) -> MockGraph {
    rig.capture(|| {
        rig.run("fine", 10 * US);
        let _span = rig.track.span("layer");
        let kernel = NodeKind::Kernel {
            symbol: Some("culprit".into()),
            grid: [1; 3],
            block: [1; 3],
        };
        rig.stream
            .capture_node(kernel, Dependency::Full, HOUR)
            .unwrap();
        rig.run("never", 10 * US);
    })
}

fn unfinished(rig: &Rig) -> Vec<(String, bool)> {
    let spans = rig.profiler.unfinished(100).spans;
    spans
        .iter()
        .map(|span| (span.label().to_owned(), span.start.is_some()))
        .collect()
}

#[test]
fn unfinished_names_the_node_that_a_twin_hangs_in() {
    let rig = Rig::new();
    let mut twin = rig
        .track
        .twin("replay", &graph_that_hangs(&rig), Detail::Nodes)
        .unwrap();
    twin.launch().unwrap();
    twin.launch().unwrap();
    assert_eq!(
        rig.profiler.wait(MS).unwrap_err().kind(),
        ErrorKind::TimedOut
    );
    let expected = [
        ("replay", true),
        ("layer", true),
        ("culprit", true),
        ("replay", false),
    ];
    assert_eq!(
        unfinished(&rig),
        expected.map(|(label, started)| (label.into(), started))
    );
    assert_eq!(rig.counts().pending, 14);

    let ids: Vec<_> = rig
        .profiler
        .unfinished(3)
        .spans
        .iter()
        .map(|span| span.id)
        .collect();
    let records = rig.finish();
    assert!(
        ids.iter()
            .all(|id| records.iter().any(|record| record.id == *id))
    );
    assert_eq!((unfinished(&rig), rig.counts().pending), (vec![], 0));
}

#[test]
fn unfinished_names_the_node_of_a_large_twin_in_each_replay() {
    let rig = Rig::new();
    let graph = rig.capture(|| (0..40).for_each(|layer| rig.run(&layer.to_string(), MS)));
    let mut twin = rig.track.twin("replay", &graph, Detail::Spans).unwrap();
    for (elapsed, layer) in [(30_500, "30"), (500, "0"), (7_500, "7")] {
        twin.launch().unwrap();
        rig.sim.advance(elapsed * US);
        assert_eq!(
            unfinished(&rig),
            [("replay".into(), true), (layer.into(), true)]
        );
        assert_eq!(rig.finish().len(), 41);
    }
}

#[test]
fn unfinished_names_the_span_that_a_stamped_graph_hangs_in() {
    let rig = Rig::stamping(Config::cuda());
    rig.stream.replay(&graph_that_hangs(&rig)).unwrap();
    rig.sim.advance(MS);
    assert_eq!(unfinished(&rig), [("layer".into(), true)]);
}

#[test]
fn statistics_are_exact_and_claim_no_queue_delay_for_a_launch_that_was_not_seen() {
    let rig = Rig::with(Config::cuda(), |it| it.stamp_graphs(true).keep_recent(HOUR));
    let graph = rig.three_layers();
    for _ in 0..50 {
        (0..20).for_each(|_| drop(rig.stream.replay(&graph)));
        rig.sim.advance(10 * MS);
        rig.run("eager", 10 * US);
        rig.finish();
    }
    let snapshot = rig.profiler.snapshot();
    let row = snapshot.row("main", "b").unwrap();
    let (total, busy) = (row.total.unwrap(), row.busy.unwrap());
    assert_eq!(
        (row.count, total.basis, busy.basis),
        (1_000, Basis::Exact, Basis::Exact)
    );
    assert_near(total.duration(), 21_950 * US, 50 * US);
    assert_near(busy.duration(), total.duration(), 50 * US);
    assert!(row.queue_delay.is_none() && row.duration.is_some());
    assert_eq!(rig.profiler.recent().len(), 3_050);
}

#[test]
fn a_collector_gets_replays_that_nobody_told_it_of() {
    let rig = Rig::stamping(Config::cuda());
    let (sender, batches) = mpsc::channel();
    let collector = Collector::spawn(MS).unwrap();
    collector.collect_from(&rig.profiler, move |records| {
        _ = sender.send(records.to_vec());
    });
    let graph = rig.three_layers();
    for _ in 0..3 {
        rig.stream.replay(&graph).unwrap();
        rig.sim.run_until_idle();
        assert_eq!(
            labels(&batches.recv_timeout(PATIENCE).unwrap()),
            ["a", "b", "c"]
        );
    }
}

#[test]
fn the_flight_recorder_reports_a_slow_span_of_a_replay() {
    let (sender, incidents) = mpsc::channel();
    let report = move |incident: &Incident| Ok(sender.send(incident.culprits.clone())?);
    let recorder = FlightRecorder::new(report).on(Trigger::new("c", 25 * US));
    let rig = Rig::with(Config::cuda(), |it| {
        it.stamp_graphs(true).flight_recorder(recorder)
    });
    rig.stream.replay(&rig.three_layers()).unwrap();
    rig.finish();
    rig.profiler.wait_for_incidents(HOUR).unwrap();
    assert_eq!(labels(&incidents.recv_timeout(PATIENCE).unwrap()), ["c"]);
}

#[test]
fn the_flight_recorder_reports_a_replay_that_hangs() {
    let (sender, incidents) = mpsc::channel();
    let report = move |incident: &Incident| Ok(sender.send(incident.unfinished.clone())?);
    let recorder = FlightRecorder::new(report).on(Trigger::new("layer", MS));
    let rig = Rig::with(Config::cuda(), |it| {
        it.stamp_graphs(true).flight_recorder(recorder)
    });
    rig.stream.replay(&graph_that_hangs(&rig)).unwrap();
    rig.sim.advance(1_000 * MS);
    assert_eq!(
        labels(&incidents.recv_timeout(PATIENCE).unwrap()),
        ["layer"]
    );
}

#[test]
fn memory_stays_flat_for_a_program_that_captures_each_step_and_never_collects() {
    for stamps in [true, false] {
        let mut limits = Limits::default();
        limits.pending_spans = 64;
        let rig = Rig::with(Config::cuda(), |it| it.stamp_graphs(stamps).limits(limits));
        let steps = |count| {
            for _ in 0..count {
                let graph = rig.three_layers();
                if stamps {
                    rig.stream.replay(&graph).unwrap();
                } else {
                    rig.track
                        .twin("replay", &graph, Detail::Nodes)
                        .unwrap()
                        .launch()
                        .unwrap();
                }
                rig.sim.run_until_idle();
            }
            rig.finish();
        };
        steps(1_000);
        let peak = allocation_counter::measure(|| steps(3_000)).bytes_max;
        assert!(peak < 1 << 20 && rig.counts().dropped == 0, "{peak} bytes");
    }
}

#[test]
fn a_pause_reads_nothing_and_a_twin_still_launches() {
    let rig = Rig::new();
    let mut twin = rig
        .track
        .twin("replay", &rig.three_layers(), Detail::Spans)
        .unwrap();
    twin.launch().unwrap();
    let (pause, calls) = (rig.profiler.pause(), rig.sim.counts().total_calls());
    assert!(!twin.launch().unwrap());
    rig.sim.advance(HOUR);
    assert_eq!(
        (rig.profiler.collect().len(), rig.sim.counts().total_calls()),
        (0, calls + 1)
    );
    drop(pause);
    assert_eq!(rig.finish().len(), 4);
}
