//! Statistics by path, and values that children inherit.

use gputick::mock::{CaptureMode, Config};
use gputick::profiler::{Basis, Detail, Value};
use gputick::{Record, Sampling};

use crate::rig::{MS, Rig, US};

fn step(rig: &Rig) {
    let _step = rig.track.span("step");
    rig.stream.launch(US).unwrap();
    for (block, own, gemm) in [("attention", 10, 30), ("mlp", 20, 70)] {
        let _block = rig.track.span(block);
        rig.stream.launch(own * US).unwrap();
        rig.run("gemm", gemm * US);
    }
}

#[test]
fn one_label_in_two_parents_has_two_nodes_and_one_row() {
    let rig = Rig::new(Config::ideal());
    (0..2).for_each(|_| step(&rig));
    rig.finish();
    let snapshot = rig.profiler.snapshot_since_last();
    assert_eq!(snapshot.row("main", "gemm").unwrap().count, 4);
    let tree = snapshot.tree().to_string();
    let lines: Vec<_> = tree.lines().map(str::trim_start).collect();
    assert_eq!(
        lines,
        [
            "timed      total        own  path",
            "2   262.00µs     2.00µs  step (main, mock:0, simulated)",
            "2    80.00µs    20.00µs    attention",
            "2    60.00µs    60.00µs      gemm",
            "2   180.00µs    40.00µs    mlp",
            "2   140.00µs   140.00µs      gemm",
        ]
    );
    assert!(snapshot.path(&["step", "gemm"]).is_none());

    step(&rig);
    rig.finish();
    for (snapshot, micros) in [
        (rig.profiler.snapshot_since_last(), 70),
        (rig.profiler.snapshot(), 210),
    ] {
        let node = snapshot.path(&["step", "mlp", "gemm"]).unwrap();
        assert_eq!(node.total.unwrap().duration(), micros * US);
    }
}

#[test]
fn own_time_is_estimated_without_bias() {
    let rig = Rig::with(Config::ideal(), |it| {
        it.sampling(Sampling::Rate(0.25)).always_time("gemm")
    });
    (0..10_000).for_each(|_| step(&rig));
    rig.finish();
    let snapshot = rig.profiler.snapshot();
    let own = snapshot.path(&["step", "mlp"]).unwrap().own.unwrap();
    assert_eq!(own.basis, Basis::Estimated);
    assert!(own.duration().abs_diff(200 * MS) < 12 * MS, "{own:?}");
}

#[test]
fn a_graphs_replay_is_not_the_own_time_of_the_span_round_it() {
    let rig = Rig::new(Config::cuda());
    rig.stream.begin_capture(CaptureMode::Global).unwrap();
    rig.stream.launch(10 * MS).unwrap();
    let graph = rig.stream.end_capture().unwrap();
    let mut twin = rig.track.twin("replay", &graph, Detail::Nodes).unwrap();

    let step = rig.track.span("step");
    rig.stream.launch(MS).unwrap();
    twin.launch().unwrap();
    step.end();
    rig.finish();
    let own = rig
        .profiler
        .snapshot()
        .path(&["step"])
        .unwrap()
        .own
        .unwrap();
    assert!(own.duration().abs_diff(MS) < 50 * US, "{own:?}");
}

#[test]
fn a_node_whose_parent_is_still_open_says_so() {
    let rig = Rig::new(Config::ideal());
    let run = rig.track.span("run");
    step(&rig);
    rig.finish();
    assert!(
        rig.profiler
            .snapshot()
            .tree()
            .to_string()
            .contains("…/step")
    );
    run.end();
    rig.finish();
    assert!(rig.profiler.snapshot().path(&["run", "step"]).is_some());
}

#[test]
fn paths_past_the_limit_are_counted_and_leave_room_for_other_labels() {
    let rig = Rig::new(Config::ideal());
    let mut guards: Vec<_> = (0..70_000).map(|_| rig.track.span("deeper")).collect();
    while guards.pop().is_some() {}
    rig.finish();
    let snapshot = rig.profiler.snapshot();
    assert_eq!(
        (snapshot.paths.len(), snapshot.spans_without_path),
        (65_536 + 16, 4_464 - 16)
    );

    let later = rig.track.span("later");
    rig.run("child", US);
    later.end();
    rig.finish();
    assert!(rig.profiler.snapshot().path(&["later", "child"]).is_some());
}

#[test]
fn a_child_is_found_by_its_ancestors_values_on_any_track() {
    let rig = Rig::new(Config::cuda());
    let (copies, _stream) = rig.add_track("copies");
    let request = rig.track.start("request");
    request.set("request", 7_u32);
    request.set("stage", "queued");
    let upload = copies.start_under(request.as_parent(), "upload");
    upload.set("stage", "copying");
    upload.child("chunk").end();
    upload.end();
    request.end();

    let records = rig.finish();
    let of = |label| records.iter().find(|it| it.label() == label).unwrap();
    let (id, stage) = (("request", Value::Unsigned(7)), ("stage", "copying".into()));
    assert_eq!(of("chunk").inherited_values(), [id.clone(), stage.clone()]);
    assert_eq!(
        (of("upload").inherited_values(), of("upload").values()),
        (&[id][..], &[stage][..])
    );
    assert!(
        records
            .iter()
            .all(|it| it.value("request") == Some(&7_u32.into()))
    );
    assert_eq!(of("upload").parent, Some(of("request").id));
}

#[test]
fn an_explicit_parent_overrides_the_threads_guards() {
    let (rig, other) = (Rig::new(Config::cuda()), Rig::new(Config::cuda()));
    let (ended, foreign) = (rig.track.start("ended"), other.track.start("foreign"));
    let (parent, id) = (ended.as_parent(), ended.id());
    ended.end();
    rig.finish();
    let _guard = rig.track.span("guard");
    for parent in [None, foreign.as_parent(), parent] {
        rig.track.start_under(parent, "child").end();
    }
    let parents = rig.finish().into_iter().map(|record: Record| record.parent);
    assert!(parents.eq([None, None, id]));
}
