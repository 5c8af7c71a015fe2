//! Stamps in the capture.

use gputick::backend::graph::{Dependency, Graph, NodeKind};
use gputick::mock::{Abilities, Config, Kernel, MockExecutable, MockGraph};
use gputick::profiler::Value;
use gputick::{Context, ErrorKind, Profiler, Sampling};

use crate::rig::{MS, Rig, US, assert_ends_with, assert_near, find, labels, small_log};

#[test]
fn each_replay_gives_nested_records_with_their_values() {
    for config in [Config::cuda(), Config::hip(), Config::early_hip()] {
        let rig = Rig::stamping(config);
        let graph = rig.capture(|| {
            let step = rig.track.span("step");
            step.set("batch", 8_u32);
            rig.run("attention", 40 * US);
            rig.track.timestamp("halfway");
            rig.run("mlp", 70 * US);
        });
        assert_eq!(rig.counts().begun, 0);

        let truths: Vec<_> = (0..50)
            .map(|_| rig.stream.replay(&graph).unwrap())
            .collect();
        let records = rig.finish();
        assert_eq!((records.len(), rig.counts().delivered), (200, 200));
        for (number, (records, truth)) in (0..).zip(records.chunks(4).zip(&truths)) {
            let [attention, mlp, step] = ["attention", "mlp", "step"].map(|it| find(records, it));
            assert_ends_with(attention, &truth[0]);
            assert_ends_with(mlp, &truth[1]);
            assert_near(attention.timing.duration(), 42 * US, US);
            assert_eq!(
                [attention.parent, mlp.parent, step.parent],
                [Some(step.id), Some(step.id), None]
            );
            assert_eq!(mlp.value("batch"), Some(&Value::Unsigned(8)));
            assert!(find(records, "halfway").is_timestamp);
            assert_eq!(
                (records[3].id, mlp.timing.submit),
                (step.id, step.timing.start)
            );
            let replay = step.replay.unwrap();
            assert_eq!(
                (replay.number, replay.launch_seen, replay.may_be_late),
                (number, false, false)
            );
        }
        assert!(records.is_sorted_by_key(|record| record.timing.end));
        assert_eq!(rig.sim.broken_captures(), 0);
    }
}

#[test]
fn by_default_a_capture_is_left_as_it_is() {
    let rig = Rig::new();
    let graph = rig.three_layers();
    assert_eq!(graph.nodes().unwrap().len(), 3);
    rig.stream.replay(&graph).unwrap();
    assert_eq!((rig.finish().len(), rig.counts().skipped), (0, 3));
}

#[test]
fn spans_with_nothing_between_them_share_a_stamp() {
    let rig = Rig::stamping(Config::cuda());
    assert_eq!(rig.three_layers().nodes().unwrap().len(), 3 + 4);
}

#[test]
fn a_backend_without_graphs_says_so() {
    let config = Config {
        abilities: Abilities::NONE,
        ..Config::cuda()
    };
    let rig = Rig::with(config, |builder| builder);
    let refusal = Profiler::builder(&rig.context).stamp_graphs(true).build();
    assert_eq!(refusal.unwrap_err().kind(), ErrorKind::Unsupported);
    assert_eq!(rig.three_layers().kernels().len(), 3);
    assert_eq!(rig.counts().skipped, 3);
}

#[test]
fn reading_makes_no_driver_call_but_the_clocks_probe() {
    let rig = Rig::stamping(Config::cuda());
    let graph = rig.three_layers();
    let calls_to_read = |replays| {
        (0..replays).for_each(|_| drop(rig.stream.replay(&graph)));
        rig.sim.run_until_idle();
        let before = rig.sim.counts().total_calls();
        assert_eq!(rig.profiler.collect().len(), 3 * replays);
        rig.sim.counts().total_calls() - before
    };
    assert!(calls_to_read(10_000) <= 8);
    assert_eq!(calls_to_read(2), 0);
}

#[test]
fn overwritten_replays_are_counted_and_never_mixed() {
    for replays in [63, 64, 65, 100, 1_000, 70_000] {
        let rig = Rig::stamping(small_log());
        let (first, second) = (rig.three_layers(), rig.capture(|| rig.run("other", 5 * US)));
        rig.stream.replay(&second).unwrap();
        let truths: Vec<_> = (0..replays)
            .map(|_| rig.stream.replay(&first).unwrap())
            .collect();
        let records = rig.finish();

        let (counts, kept) = (rig.counts(), replays.min(64));
        assert_eq!((counts.begun, counts.pending), (3 * replays + 1, 0));
        assert_eq!(counts.delivered, 3 * kept + u64::from(replays == 63));
        assert_eq!(counts.dropped, counts.begun - counts.delivered);
        for record in records.iter().filter(|record| record.label() == "b") {
            assert_ends_with(record, &truths[record.replay.unwrap().number as usize][1]);
            assert_near(record.timing.duration(), 22 * US, US);
        }
        assert_eq!(
            rig.profiler.snapshot().row("main", "b").unwrap().count,
            replays
        );
    }
}

#[test]
fn other_spans_keep_the_log_from_going_round() {
    let rig = Rig::stamping(small_log());
    let graph = rig.three_layers();
    for _ in 0..1_000 {
        let _step = rig.track.span("step");
        rig.stream.replay(&graph).unwrap();
        rig.sim.run_until_idle();
    }
    rig.finish();
    assert_eq!((rig.counts().delivered, rig.counts().dropped), (4_000, 0));
}

/// Replays two executables at once, where the second overtakes the first.
fn race_two_executables(config: Config) -> (Rig, Vec<gputick::Record>) {
    let rig = Rig::stamping(config);
    let (graph, other) = (rig.three_layers(), rig.context.create_stream().unwrap());
    let [slow, quick] = [(); 2].map(|()| MockExecutable::new(&graph).unwrap());
    rig.sim.set_speed(0, 0.1);
    slow.launch(&rig.stream).unwrap();
    rig.sim.set_speed(0, 1.0);
    quick.launch(&other).unwrap();
    rig.sim.run_until_idle();
    quick.launch(&other).unwrap();
    let records = rig.finish();
    (rig, records)
}

#[test]
fn executables_that_run_at_once_are_told_apart_or_counted() {
    let micros = |records: &[gputick::Record]| -> Vec<_> {
        records
            .iter()
            .map(|it| it.timing.duration().as_micros() / 10 * 10)
            .collect()
    };
    let (_, records) = race_two_executables(Config::cuda());
    assert_eq!(micros(&records), [10, 20, 30, 100, 200, 300, 10, 20, 30]);

    let (rig, records) = race_two_executables(Config::hip());
    assert_eq!(
        (micros(&records), rig.counts().failed),
        (vec![10, 20, 30], 6)
    );
    let error = rig.profiler.last_error().unwrap();
    assert!(error.to_string().contains("another executable"), "{error}");
}

#[test]
fn a_capture_that_forks_is_timed_and_says_that_stamps_may_be_late() {
    let rig = Rig::stamping(Config::cuda());
    let side = rig.context.create_stream().unwrap();
    let side_track = rig.profiler.track("side", &side).unwrap();
    let graph = rig.capture(|| {
        let _whole = rig.track.span("whole");
        rig.order(&rig.stream, &side);
        let branch = side_track.span("branch");
        side.launch(100 * US).unwrap();
        branch.end();
        rig.run("trunk", 30 * US);
        rig.order(&side, &rig.stream);
    });
    let truth = rig.stream.replay(&graph).unwrap();
    let records = rig.finish();
    assert_eq!(labels(&records), ["trunk", "branch", "whole"]);
    assert_ends_with(&records[0], &truth[1]);
    assert_ends_with(&records[1], &truth[0]);
    assert_eq!(
        (&*records[1].track().name, records[1].parent),
        ("side", Some(records[2].id))
    );
    assert_near(records[2].timing.duration(), 102 * US, US);
    assert!(
        records
            .iter()
            .all(|record| record.replay.unwrap().may_be_late)
    );
}

#[test]
fn a_stamp_keeps_the_overlap_of_dependent_launches_and_suits_a_graph_that_allocates() {
    let rig = Rig::stamping(Config::cuda());
    let kernel = || NodeKind::Kernel {
        symbol: None,
        grid: [1; 3],
        block: [1; 3],
    };
    let graph = rig.capture(|| {
        rig.stream
            .capture_node(MockGraph::ALLOCATION, Dependency::Full, US)
            .unwrap();
        for _ in 0..2 {
            let _span = rig.track.span("dependent");
            rig.stream
                .capture_node(kernel(), Dependency::Programmatic, 9 * US)
                .unwrap();
        }
    });
    let nodes = graph.nodes().unwrap();
    assert!(
        nodes[2..]
            .iter()
            .all(|node| node.inputs[0].1 == Dependency::Programmatic)
    );
    rig.stream.replay(&graph).unwrap();
    assert_eq!(labels(&rig.finish()), ["dependent"; 2]);
}

#[test]
fn a_span_that_does_not_end_in_its_capture_is_counted_and_its_children_move_up() {
    let rig = Rig::stamping(Config::cuda());
    let mut strayed = None;
    let outside = rig.track.span("outside");
    let graph = rig.capture(|| {
        let _outer = rig.track.span("outer");
        strayed = Some(rig.track.start("strayed"));
        let given_up = rig.track.span("given up");
        rig.run("inner", 10 * US);
        given_up.abandon();
    });
    strayed.unwrap().end();
    outside.end();
    rig.stream.replay(&graph).unwrap();
    let records = rig.finish();
    let [inner, outer] = ["inner", "outer"].map(|label| find(&records, label));
    assert_eq!(
        (records.len(), inner.parent, outer.parent),
        (3, Some(outer.id), None)
    );
    assert_eq!((rig.counts().skipped, rig.counts().abandoned), (1, 1));
}

#[test]
fn a_graph_outlives_its_profiler_and_then_gives_its_stamps_back() {
    let Rig {
        sim,
        context,
        stream,
        ..
    } = Rig::with(small_log(), |builder| builder);
    let mut survivor: Option<MockGraph> = None;
    for _ in 0..100 {
        let profiler = Profiler::builder(&context)
            .stamp_graphs(true)
            .build()
            .unwrap();
        let track = profiler.track("main", &stream).unwrap();
        stream
            .begin_capture(gputick::mock::CaptureMode::Global)
            .unwrap();
        for _ in 0..10 {
            let _span = track.span("layer");
            stream.launch(US).unwrap();
        }
        let graph = stream.end_capture().unwrap();
        for graph in survivor.iter().chain([&graph]) {
            stream.replay(graph).unwrap();
        }
        sim.run_until_idle();
        assert_eq!(
            (profiler.collect().len(), profiler.counts().begun),
            (10, 10)
        );
        survivor = Some(graph);
    }
}

#[test]
fn capturing_again_and_again_uses_no_more_stamps() {
    let rig = Rig::stamping(small_log());
    for _ in 0..200 {
        rig.stream.replay(&rig.three_layers()).unwrap();
        rig.sim.run_until_idle();
    }
    assert_eq!((rig.finish().len(), rig.counts().dropped), (600, 0));
}

#[test]
fn spans_past_the_limit_on_stamps_are_counted_and_the_graph_still_runs() {
    let rig = Rig::stamping(small_log());
    let graph = rig.capture(|| (0..100).for_each(|_| rig.run("layer", US)));
    assert_eq!(rig.stream.replay(&graph).unwrap().len(), 100);
    assert_eq!((rig.finish().len(), rig.counts().dropped), (63, 37));
    let error = rig.profiler.last_error().unwrap();
    assert!(error.to_string().contains("all 64"), "{error}");
}

#[test]
fn sampling_thins_replays_and_never_the_capture() {
    for sampling in [Sampling::Rate(0.1), Sampling::Budget(0.001)] {
        let rig = Rig::with(Config::cuda(), |it| {
            it.stamp_graphs(true).sampling(sampling).seed(1)
        });
        let graph = rig.three_layers();
        for _ in 0..200 {
            (0..50).for_each(|_| drop(rig.stream.replay(&graph)));
            rig.finish();
        }
        let snapshot = rig.profiler.snapshot();
        let row = snapshot.row("main", "c").unwrap();
        assert!(
            row.count == 10_000 && rig.counts().delivered < 15_000,
            "{snapshot}"
        );
        assert_near(row.total.unwrap().duration(), 319 * MS, 60 * MS);

        rig.profiler.set_sampling(Sampling::Off).unwrap();
        rig.stream.replay(&graph).unwrap();
        assert_eq!((rig.finish().len(), rig.counts().begun), (0, 30_000));
    }
}

#[test]
fn a_replay_that_faults_fails() {
    let rig = Rig::stamping(Config::cuda());
    let graph = rig.capture(|| {
        let _span = rig.track.span("doomed");
        rig.stream.launch(Kernel::Faulting(10 * US)).unwrap();
    });
    rig.stream.replay(&graph).unwrap();
    assert_eq!((rig.finish().len(), rig.counts().failed), (0, 1));
    assert_eq!(
        rig.profiler.last_error().unwrap().kind(),
        ErrorKind::DeviceLost
    );
}
