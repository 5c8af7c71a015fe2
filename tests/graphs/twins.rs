//! Timed twins, and graphs that are stamped in place.

use std::time::Duration;

use gputick::backend::graph::{Dependency, Graph, NodeKind};
use gputick::mock::{Call, Config, Fault, MockGraph, Status};
use gputick::profiler::{Detail, Value};
use gputick::{Context, ErrorKind, Record, Sampling};

use crate::rig::{HOUR, MS, Rig, STAMP, US, assert_near, find, labels, small_log};

const NS: Duration = Duration::from_nanos(1);
/// What the simulated H100 takes to dispatch a kernel.
const DISPATCH: Duration = Duration::from_nanos(1_500);

fn kernel(symbol: &str) -> NodeKind {
    NodeKind::Kernel {
        symbol: Some(symbol.into()),
        grid: [128, 2, 1],
        block: [256, 1, 1],
    }
}

fn bare_length(rig: &Rig, graph: &MockGraph) -> Duration {
    let truth = rig.stream.replay(graph).unwrap();
    truth.last().unwrap().end() - truth[0].start() + DISPATCH
}

#[test]
fn every_node_is_named_and_nested_under_the_spans_of_the_capture() {
    let rig = Rig::new();
    let node = |kind, micros| {
        rig.stream
            .capture_node(kind, Dependency::Full, micros * US)
            .unwrap();
    };
    let graph = rig.capture(|| {
        node(NodeKind::Copy { bytes: Some(4_096) }, 5);
        let layer = rig.track.span("layer");
        layer.set("index", 3_u32);
        node(kernel("_ZN2ns4gemmILi64EEEvPf"), 40);
        node(NodeKind::Empty, 0);
        node(NodeKind::Memset { bytes: Some(64) }, 2);
    });
    let mut twin = rig.track.twin("replay", &graph, Detail::Nodes).unwrap();
    assert_eq!(graph.nodes().unwrap().len(), 4);
    drop(graph);

    let request = rig.track.span("request");
    request.set("id", 7_u32);
    let before = rig.sim.now();
    assert!(twin.launch().unwrap());
    request.end();
    let records = rig.finish();
    let [copy, gemm, memset, layer, replay, request] = [
        "memcpy",
        "ns::gemm<64>",
        "memset",
        "layer",
        "replay",
        "request",
    ]
    .map(|it| find(&records, it));
    assert_eq!(records.len(), 6);
    assert_eq!(
        [copy, gemm, memset, layer, replay].map(|record| record.parent.unwrap()),
        [replay, layer, layer, replay, request].map(|record| record.id)
    );
    assert_eq!(
        gemm.values(),
        [("grid", "128x2x1".into()), ("block", "256x1x1".into())]
    );
    assert_eq!(
        gemm.inherited_values(),
        [("id", Value::Unsigned(7)), ("index", Value::Unsigned(3))]
    );
    assert_eq!(copy.values(), [("bytes", Value::Unsigned(4_096))]);
    assert_near(gemm.timing.duration(), 40 * US + DISPATCH, 100 * NS);
    assert!(
        gemm.replay.unwrap().launch_seen
            && (before..gemm.timing.start).contains(&gemm.timing.submit)
    );
    let path = ["request", "replay", "layer", "memset"];
    assert_eq!(rig.profiler.snapshot().path(&path).unwrap().timed, 1);
}

#[test]
fn net_times_sum_to_the_bare_replay_on_fine_and_coarse_clocks() {
    for (tick, dependency) in [
        (32, Dependency::Full),
        (32, Dependency::Programmatic),
        (1_024, Dependency::Full),
    ] {
        let rig = Rig::with(
            Config {
                tick: tick * NS,
                ..Config::cuda()
            },
            |builder| builder,
        );
        let graph = rig.capture(|| {
            for micros in (0..200).map(|node| 2 + node % 7) {
                rig.stream
                    .capture_node(kernel("k"), dependency, micros * US)
                    .unwrap();
            }
        });
        let bare = bare_length(&rig, &graph);
        let mut twin = rig.track.twin("replay", &graph, Detail::Nodes).unwrap();
        twin.launch().unwrap();
        let records = rig.finish();
        let (replay, nodes) = records.split_last().unwrap();
        assert_near(
            nodes.iter().map(|node| node.timing.duration()).sum(),
            bare,
            bare / 200,
        );
        assert_near(replay.timing.duration(), bare, bare / 200);
        assert_near(
            replay.timing.end - replay.timing.start,
            bare + twin.overhead(),
            bare / 200,
        );
        assert_eq!(
            twin.overhead() < 100 * STAMP,
            dependency == Dependency::Programmatic
        );
    }
}

#[test]
fn spans_only_need_a_stamp_at_each_boundary_and_no_more() {
    let rig = Rig::new();
    let graph = rig.capture(|| {
        for label in ["first", "second"] {
            let _span = rig.track.span(label);
            (0..10).for_each(|_| drop(rig.stream.launch(10 * US)));
        }
    });
    let mut twin = rig.track.twin("replay", &graph, Detail::Spans).unwrap();
    assert_near(twin.overhead(), 2 * STAMP, 10 * NS);
    twin.launch().unwrap();
    let records = rig.finish();
    assert_eq!(labels(&records), ["first", "second", "replay"]);
    assert_near(
        records[1].timing.duration(),
        10 * (10 * US + DISPATCH),
        300 * NS,
    );
}

#[test]
fn only_nodes_with_a_branch_beside_them_may_be_late() {
    let rig = Rig::new();
    let side = rig.context.create_stream().unwrap();
    let node = |stream: &gputick::mock::MockStream, name, micros| {
        stream
            .capture_node(kernel(name), Dependency::Full, micros * US)
            .unwrap();
    };
    let graph = rig.capture(|| {
        node(&rig.stream, "fork", 10);
        rig.order(&rig.stream, &side);
        node(&side, "long", 100);
        node(&rig.stream, "short", 20);
        let span = rig.track.span("span");
        rig.order(&side, &rig.stream);
        node(&rig.stream, "join", 10);
        span.end();
        node(&rig.stream, "last", 10);
    });
    rig.track
        .twin("replay", &graph, Detail::Nodes)
        .unwrap()
        .launch()
        .unwrap();
    let records = rig.finish();
    let late = records
        .iter()
        .filter(|record| record.replay.unwrap().may_be_late);
    assert_eq!(
        late.map(Record::label).collect::<Vec<_>>(),
        ["short", "long", "join", "span"]
    );
    let [long, join, span, replay] =
        ["long", "join", "span", "replay"].map(|it| find(&records, it));
    assert_eq!((long.parent, join.parent), (Some(replay.id), Some(span.id)));
    assert_eq!(join.timing.start, long.timing.end);
    assert_near(replay.timing.duration(), 130 * US + 4 * DISPATCH, 300 * NS);
}

#[test]
fn sampling_chooses_the_launches_and_every_row_counts_them_all() {
    let rig = Rig::with(Config::cuda(), |it| {
        it.sampling(Sampling::Rate(0.02)).seed(3)
    });
    let graph = rig.three_layers();
    let mut twin = rig.track.twin("replay", &graph, Detail::Nodes).unwrap();
    let timed: Vec<u64> = (0..20_000).filter(|_| twin.launch().unwrap()).collect();
    assert_eq!(rig.counts().begun, 3 + 7 * 20_000);
    let records = rig.finish();
    assert!((300..500).contains(&timed.len()) && records.len() == 7 * timed.len());
    let numbers = records
        .chunks(7)
        .map(|records| records[0].replay.unwrap().number);
    assert_eq!(numbers.collect::<Vec<_>>(), timed);

    let snapshot = rig.profiler.snapshot();
    let [replay, layer, node] =
        ["replay", "b", "fixed"].map(|it| snapshot.row("main", it).unwrap());
    assert_eq!(
        [replay.count, layer.count, node.count],
        [20_000, 20_000, 60_000]
    );
    assert_near(layer.total.unwrap().duration(), 430 * MS, 80 * MS);
    assert_eq!(rig.counts().begun, 3 + 7 * 20_000);
}

#[test]
fn a_budget_pays_for_the_stamps() {
    let run = |sampling| {
        let rig = Rig::with(Config::cuda(), |it| it.sampling(sampling).seed(5));
        let graph = rig.capture(|| (0..100).for_each(|_| drop(rig.stream.launch(4 * US))));
        let mut twin = rig.track.twin("replay", &graph, Detail::Nodes).unwrap();
        let (begun, mut timed) = (rig.sim.now(), 0);
        for _ in 0..5_000 {
            timed += u32::from(twin.launch().unwrap());
            rig.finish();
        }
        (rig.sim.now() - begun, timed)
    };
    let ((bare, none), (budgeted, timed)) = (run(Sampling::Off), run(Sampling::Budget(0.01)));
    assert!(none == 0 && timed > 80, "{timed}");
    assert!(
        budgeted <= bare.mul_f64(1.01),
        "{budgeted:?} against {bare:?}"
    );
}

#[test]
fn a_twin_that_is_never_collected_loses_nothing() {
    let rig = Rig::with(small_log(), |builder| builder);
    let mut twin = rig
        .track
        .twin("replay", &rig.three_layers(), Detail::Spans)
        .unwrap();
    for _ in 0..1_000 {
        twin.launch().unwrap();
        rig.sim.run_until_idle();
    }
    drop(twin);
    assert_eq!(
        rig.profiler.snapshot().row("main", "c").unwrap().timed,
        1_000
    );
}

#[test]
fn overwritten_launches_are_counted_and_the_rest_keep_their_own_submit_times() {
    let rig = Rig::with(small_log(), |builder| builder);
    let mut twin = rig
        .track
        .twin("replay", &rig.three_layers(), Detail::Spans)
        .unwrap();
    rig.stream.launch(HOUR).unwrap();
    let launched: Vec<_> = (0..200)
        .map(|_| (rig.sim.now(), twin.launch().unwrap()).0)
        .collect();
    let records = rig.finish();
    assert_eq!((records.len(), rig.counts().dropped), (4 * 64, 4 * 136));
    for record in &records {
        let launched = launched[record.replay.unwrap().number as usize];
        assert!((launched..launched + US).contains(&record.timing.submit));
    }
}

#[test]
fn an_update_takes_effect_in_order_and_frees_the_old_stamps() {
    let rig = Rig::with(small_log(), |builder| builder);
    let graph_of = |micros| rig.capture(|| rig.run("layer", micros * US));
    let mut twin = rig
        .track
        .twin("replay", &graph_of(1), Detail::Spans)
        .unwrap();
    for micros in 2..100 {
        twin.launch().unwrap();
        twin.update(&graph_of(micros)).unwrap();
        rig.sim.advance(50 * US);
    }
    let records = rig.finish();
    for (micros, records) in (1..).zip(records.chunks(2)) {
        assert_near(
            records[0].timing.duration(),
            micros * US + DISPATCH,
            100 * NS,
        );
    }
    assert_eq!(records.len(), 2 * 98);
}

#[test]
fn large_twins_share_a_small_log_whatever_its_stamps_were_used_for() {
    let rig = Rig::with(small_log(), |builder| builder);
    let twin_of = |nodes: u32| {
        let graph =
            rig.capture(|| (0..nodes).for_each(|node| drop(rig.stream.launch((node + 1) * US))));
        (
            rig.track.twin("replay", &graph, Detail::Nodes).unwrap(),
            nodes,
        )
    };
    let mut twins = vec![twin_of(16)];
    for round in 0..30 {
        twins.push(twin_of(16 + round % 7));
        for (twin, nodes) in &mut twins {
            (0..=round % 3).for_each(|_| assert!(twin.launch().unwrap()));
            let records = rig.finish();
            assert_eq!(records.len() as u32, (*nodes + 1) * (round % 3 + 1));
            for (node, record) in (1..=*nodes).zip(&records) {
                assert_near(record.timing.duration(), node * US + DISPATCH, 100 * NS);
            }
        }
        twins.remove(0);
    }
}

#[test]
fn a_graph_that_cannot_be_copied_is_pointed_to_stamps_and_can_be_stamped_in_place() {
    let rig = Rig::new();
    let graph = rig.capture(|| {
        rig.stream
            .capture_node(MockGraph::ALLOCATION, Dependency::Full, US)
            .unwrap();
        rig.run("layer", 10 * US);
    });
    let error = rig.track.twin("replay", &graph, Detail::Nodes).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unsupported);
    assert!(error.to_string().contains("stamp_graphs"), "{error}");

    rig.track
        .stamp_graph("replay", &graph, Detail::Nodes)
        .unwrap();
    rig.stream.replay(&graph).unwrap();
    assert_eq!(
        labels(&rig.finish()),
        ["allocation", "fixed", "layer", "replay"]
    );
}

#[test]
fn a_graph_that_has_stamps_gets_no_more() {
    let rig = Rig::stamping(Config::cuda());
    let graph = rig.three_layers();
    let twin = rig.track.twin("replay", &graph, Detail::Nodes).map(drop);
    for refusal in [twin, rig.track.stamp_graph("replay", &graph, Detail::Nodes)] {
        assert!(
            refusal
                .unwrap_err()
                .to_string()
                .contains("has stamps already")
        );
    }
}

#[test]
fn a_graph_or_a_stream_of_another_context_is_refused() {
    let (rig, other) = (Rig::new(), Rig::new());
    let refusal = rig
        .track
        .twin("replay", &other.three_layers(), Detail::Nodes);
    assert_eq!(refusal.unwrap_err().kind(), ErrorKind::WrongContext);
    let mut twin = rig
        .track
        .twin("replay", &rig.three_layers(), Detail::Spans)
        .unwrap();
    assert_eq!(
        twin.launch_on(&other.track, None).unwrap_err().kind(),
        ErrorKind::WrongContext
    );

    let side = rig
        .profiler
        .track("side", &rig.context.create_stream().unwrap())
        .unwrap();
    assert!(twin.launch_on(&side, None).unwrap());
    assert_eq!(labels(&rig.finish()), ["a", "b", "c", "replay"]);
}

#[test]
fn when_the_stamped_copy_cannot_launch_the_bare_graph_runs_once() {
    let rig = Rig::new();
    let mut twin = rig
        .track
        .twin("replay", &rig.three_layers(), Detail::Spans)
        .unwrap();
    rig.sim
        .inject(Fault::status(Status::OUT_OF_MEMORY).on(Call::Launch));
    assert!(!twin.launch().unwrap() && twin.launch().unwrap());
    assert_eq!(
        (
            rig.finish().len(),
            rig.counts().failed,
            rig.sim.counts().kernels
        ),
        (4, 4, 6)
    );
}

#[test]
fn an_empty_graph_and_one_of_100_000_nodes_have_twins() {
    for nodes in [0, 100_000] {
        let rig = Rig::new();
        let graph = rig.capture(|| (0..nodes).for_each(|_| rig.run("layer", US)));
        rig.track
            .twin("replay", &graph, Detail::Nodes)
            .unwrap()
            .launch()
            .unwrap();
        rig.finish();
        assert_eq!(rig.counts().delivered, 2 * nodes + 1);
    }
}
