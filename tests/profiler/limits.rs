//! Past a limit, work goes on and the loss is counted.

use gputick::ErrorKind;
use gputick::mock::Config;
use gputick::profiler::{Basis, Limits};

use crate::rig::{Rig, SECOND, US};

fn rig_with(set: impl FnOnce(&mut Limits)) -> Rig {
    let mut limits = Limits::default();
    set(&mut limits);
    Rig::with(Config::cuda(), |builder| {
        builder.limits(limits).keep_recent(SECOND)
    })
}

#[test]
fn spans_past_the_pending_limit_are_dropped_until_a_collection() {
    let rig = rig_with(|limits| limits.pending_spans = 10);
    let mut span = rig.track.span("work");
    for _ in 1..25 {
        rig.stream.launch(US).unwrap();
        span = span.next("work");
    }
    span.end();
    assert_eq!(rig.finish().len(), 10);
    rig.run("work", US);
    assert_eq!(rig.finish().len(), 1);
    assert_eq!((rig.counts().dropped, rig.sim.counts().kernels), (15, 25));

    let snapshot = rig.profiler.snapshot();
    let row = snapshot.row("main", "work").unwrap();
    assert_eq!(
        (row.count, row.timed, row.total.unwrap().basis),
        (26, 11, Basis::Observed)
    );
}

#[test]
fn the_pool_keeps_no_more_events_than_it_may() {
    let rig = rig_with(|limits| limits.pooled_events = 8);
    for _ in 0..100 {
        rig.run("work", 100 * US);
    }
    rig.finish();
    let markers = rig.sim.counts().events.live - rig.sim.probes(0).events as u64;
    // The last marker that was read is kept too, to measure the next from.
    assert_eq!(markers, 8 + 1);
}

#[test]
fn labels_past_the_limits_are_dropped_and_known_ones_go_on() {
    let rig = rig_with(|limits| (limits.labels, limits.label_bytes) = (100, 16));
    rig.run(&"long".repeat(5), US);
    for _ in 0..2 {
        for label in 0..150 {
            rig.run(&format!("label {label}"), US);
        }
    }
    assert_eq!((rig.finish().len(), rig.counts().dropped), (200, 101));
    assert_eq!(
        rig.profiler
            .snapshot()
            .row("main", "label 99")
            .unwrap()
            .count,
        2
    );
}

#[test]
fn spans_past_the_label_limits_still_count_for_their_track() {
    let rig = rig_with(|limits| limits.labels = 1);
    for label in ["first", "second", "third"] {
        rig.run(label, US);
    }
    rig.finish();
    for row in &rig.profiler.snapshot().rows[..2] {
        assert_eq!((row.count, row.total.unwrap().basis), (3, Basis::Observed));
    }
}

#[test]
fn tracks_that_come_and_go_stay_within_the_limit() {
    let rig = rig_with(|limits| limits.tracks = 3);
    for _ in 0..100 {
        rig.add_track("request").0.timestamp("served");
        rig.finish();
    }
    assert_eq!(
        rig.profiler
            .snapshot()
            .row("request", "served")
            .unwrap()
            .timed,
        100
    );
    assert_eq!(rig.counts().delivered, 100);

    let _held = [rig.add_track("request"), rig.add_track("third")];
    let refused = rig.profiler.track("request", &rig.stream).unwrap_err();
    assert_eq!(refused.kind(), ErrorKind::LimitReached);
    assert!(
        refused
            .to_string()
            .contains("`Limits::tracks` allows 3 streams")
    );
}

#[test]
fn the_ring_keeps_the_newest_that_fit() {
    let rig = rig_with(|limits| limits.recent_spans = 3);
    for batch in [&["a", "b", "c", "d"][..], &["e"]] {
        for label in batch {
            rig.run(label, US);
        }
        rig.finish();
    }
    let recent = rig.profiler.recent();
    assert_eq!(
        recent
            .iter()
            .map(gputick::Record::label)
            .collect::<Vec<_>>(),
        ["c", "d", "e"]
    );
}
