//! Guards, tokens, nesting, shared boundaries and waiting.

use std::panic::{AssertUnwindSafe, catch_unwind};

use gputick::mock::{Call, CaptureMode, Config};
use gputick::profiler::Value;
use gputick::{Completion, ErrorKind, Record};

use crate::rig::{MS, Rig, SECOND, US};

fn labels(records: &[Record]) -> Vec<&str> {
    records.iter().map(Record::label).collect()
}

#[test]
fn a_shared_boundary_is_one_marker_and_one_time() {
    let rig = Rig::new(Config::ideal());
    let before = rig.sim.counts().calls(Call::Record);
    let mut span = rig.track.span("a");
    for (label, work) in [("b", 3 * US), ("c", 5 * US)] {
        rig.stream.launch(work).unwrap();
        span = span.next(label);
    }
    span.end();
    assert_eq!(rig.sim.counts().calls(Call::Record) - before, 4);

    let records = rig.finish();
    assert_eq!(labels(&records), ["a", "b", "c"]);
    let [a, b, c] = [0, 1, 2].map(|index| records[index].timing);
    assert_eq!((a.duration(), b.duration()), (3 * US, 5 * US));
    assert_eq!((a.end, b.end), (b.start, c.start));
    assert_eq!(
        [a, b, c].map(|timing| timing.shared_start),
        [false, true, true]
    );
    assert!(records.iter().all(|record| record.parent.is_none()));
}

#[test]
fn a_timestamp_is_one_marker() {
    let rig = Rig::new(Config::ideal());
    let work = rig.stream.launch(7 * US).unwrap();
    let before = rig.sim.counts().calls(Call::Record);
    rig.track.timestamp("here");
    assert_eq!(rig.sim.counts().calls(Call::Record) - before, 1);
    let records = rig.finish();
    assert!(records[0].is_timestamp);
    let timing = records[0].timing;
    assert_eq!(timing.start, timing.end);
    assert!(crate::rig::apart(timing.start, work.end()) <= timing.uncertainty);
}

#[test]
fn a_thousand_nested_spans_need_no_synchronization() {
    let rig = Rig::new(Config::ideal());
    let mut guards: Vec<_> = (0..1_000).map(|_| rig.track.span("level")).collect();
    rig.stream.launch(10 * US).unwrap();
    while guards.pop().is_some() {}

    let records = rig.finish();
    assert_eq!(records.len(), 1_000);
    assert!(
        records
            .windows(2)
            .all(|pair| pair[0].parent == Some(pair[1].id))
    );
    assert_eq!(rig.sim.counts().calls(Call::Synchronize), 0);
    let snapshot = rig.profiler.snapshot();
    let row = snapshot.row("main", "level").unwrap();
    assert_eq!(row.total.unwrap().duration(), 10 * MS);
    assert_eq!(row.busy.unwrap().duration(), 10 * US);
}

#[test]
fn guards_nest_across_tracks_and_tokens_only_by_request() {
    let rig = Rig::new(Config::cuda());
    let (other, _stream) = rig.add_track("other");
    let outer = rig.track.span("outer");
    let token = other.start("token");
    let child = token.child("child");
    let early = rig.track.span("early");
    let late = rig.track.span("late");
    let ids = [outer.id(), token.id(), early.id(), late.id()];
    early.end();
    rig.track.timestamp("in late");
    late.end();
    rig.track.timestamp("in outer");
    outer.end();
    rig.track.timestamp("root");
    child.end();
    token.end();

    let records = rig.finish();
    let parent = |label| {
        records
            .iter()
            .find(|record| record.label() == label)
            .unwrap()
            .parent
    };
    let [outer, token, early, late] = ids;
    assert_eq!(
        ["token", "child", "late", "in late", "in outer", "root"].map(parent),
        [outer, token, early, late, outer, None]
    );
}

#[test]
fn another_profilers_guard_is_no_parent() {
    let (one, other) = (Rig::new(Config::cuda()), Rig::new(Config::cuda()));
    let _outer = one.track.span("outer");
    other.run("inner", US);
    assert_eq!(other.finish()[0].parent, None);
}

#[test]
fn an_early_return_ends_a_guard_and_a_panic_or_a_dropped_token_abandons() {
    let rig = Rig::new(Config::cuda());
    drop(rig.track.span("returned"));
    let unwound = catch_unwind(AssertUnwindSafe(|| {
        let _span = rig.track.span("panicked");
        std::panic::resume_unwind(Box::new(()));
    }));
    assert!(unwound.is_err());
    drop(rig.track.start("dropped"));
    rig.track.span("given up").abandon();

    assert_eq!(labels(&rig.finish()), ["returned"]);
    assert_eq!(rig.counts().abandoned, 3);
    assert_eq!(rig.profiler.last_error(), None);
}

#[test]
fn values_and_attachments_reach_the_record() {
    let rig = Rig::with(Config::cuda(), |builder| {
        builder.attach(|| Some(7_u8)).attach(|| None::<char>)
    });
    let span = rig.track.span("step");
    span.set("batch", 1_u32);
    span.set("model", "tiny");
    span.set("batch", 2_usize);
    span.end();

    let record = &rig.finish()[0];
    assert_eq!(
        record.values(),
        [("batch", Value::Unsigned(2)), ("model", "tiny".into())]
    );
    assert_eq!(
        (record.attachment::<u8>(), record.attachment::<char>()),
        (Some(&7), None)
    );
    assert!(
        std::thread::current()
            .name()
            .unwrap()
            .starts_with(record.thread.name().unwrap())
    );
}

#[test]
fn a_wait_that_times_out_loses_nothing() {
    let rig = Rig::new(Config::cuda());
    rig.run("quick", US);
    rig.run("slow", SECOND);
    let began = rig.sim.now();
    assert_eq!(
        rig.profiler.wait(100 * MS).unwrap_err().kind(),
        ErrorKind::TimedOut
    );
    assert!((100 * MS..101 * MS).contains(&(rig.sim.now() - began)));
    assert_eq!(labels(&rig.finish()), ["quick", "slow"]);
}

#[test]
fn a_watch_gives_the_same_times_as_the_record() {
    for config in [Config::cuda(), Config::batching()] {
        let rig = Rig::new(config);
        let span = rig.track.span("watched");
        rig.stream.launch(MS).unwrap();
        let watch = span.end_and_watch();
        assert_eq!(watch.try_complete(), None);
        assert_eq!(watch.wait(US).unwrap_err().kind(), ErrorKind::TimedOut);
        assert_eq!(watch.wait(2 * MS).unwrap(), rig.finish_one());
    }
}

#[test]
fn a_limited_collection_does_limited_work_and_starves_no_track() {
    let rig = Rig::new(Config::cuda());
    let (other, _stream) = rig.add_track("other");
    for _ in 0..100 {
        rig.run("many", US);
    }
    other.timestamp("lone");
    rig.sim.run_until_idle();
    let first_two = [(); 2]
        .map(|()| rig.profiler.collect_at_most(10).to_vec())
        .concat();
    assert_eq!(first_two.len(), 10);
    assert!(labels(&first_two).contains(&"lone"));
    assert_eq!(rig.finish().len(), 91);
}

#[test]
fn a_stalled_stream_holds_up_no_other_and_shows_where_it_hangs() {
    let rig = Rig::new(Config::cuda());
    let (other, stream) = rig.add_track("other");
    let step = rig.track.span("step");
    rig.run("fine", US);
    rig.run("hangs", 1_000 * SECOND);
    rig.run("queued", US);
    let _open = rig.track.start("open");
    step.end();
    crate::rig::time_on(&other, &stream, US);
    rig.sim.advance(MS);

    let unfinished = rig.profiler.unfinished(10).spans;
    let state: Vec<_> = unfinished
        .iter()
        .map(|span| (span.label(), span.start.is_some(), span.ended))
        .collect();
    assert_eq!(
        state,
        [
            ("step", true, true),
            ("hangs", true, true),
            ("queued", false, true),
            ("open", false, false)
        ]
    );
    assert_eq!(rig.profiler.unfinished(1).spans.len(), 1);
    assert_eq!(labels(&rig.profiler.collect()), ["fine", "work"]);
}

#[test]
fn spans_that_touch_a_capture_are_skipped_and_one_round_the_replay_is_timed() {
    let rig = Rig::new(Config::ideal());
    let enters = rig.track.start("enters");
    rig.stream.begin_capture(CaptureMode::Global).unwrap();
    let leaves = enters.next("leaves");
    rig.run("inside", 10 * US);
    rig.sim.advance(SECOND);
    assert!(rig.profiler.collect().is_empty());
    let graph = rig.stream.end_capture().unwrap();
    leaves.end();

    let span = rig.track.span("replay");
    assert_eq!(rig.stream.replay(&graph).unwrap().len(), 1);
    span.end();
    assert_eq!(rig.finish_one().duration(), 10 * US);
    assert_eq!((rig.counts().skipped, rig.sim.broken_captures()), (3, 0));
}

#[test]
fn a_pause_stops_every_driver_call() {
    let rig = Rig::new(Config::cuda());
    rig.run("before", US);
    let straddles = rig.track.start("straddles");
    let (retired, _stream) = rig.add_track("retired");
    retired.timestamp("retired");
    rig.sim.advance(SECOND);

    let outer = rig.profiler.pause();
    let calls = rig.sim.counts().total_calls();
    drop((retired, rig.profiler.pause()));
    straddles.end();
    rig.profiler
        .track("new", &rig.stream)
        .unwrap()
        .span("during")
        .end();
    assert!(rig.profiler.collect().is_empty());
    assert!(rig.profiler.wait(SECOND).is_err());
    assert_eq!(rig.sim.counts().total_calls(), calls);
    drop(outer);

    assert_eq!(labels(&rig.finish()), ["before", "retired"]);
    assert_eq!(rig.counts().skipped, 2);
}

#[test]
fn the_ring_keeps_the_last_seconds() {
    let rig = Rig::with(Config::cuda(), |builder| builder.keep_recent(3 * SECOND));
    for second in 0..10 {
        rig.sim.advance(SECOND);
        rig.run(&second.to_string(), US);
        rig.finish();
    }
    assert_eq!(labels(&rig.profiler.recent()), ["7", "8", "9"]);
    rig.sim.advance(2 * SECOND);
    assert_eq!(labels(&rig.profiler.recent()), ["9"]);
}
