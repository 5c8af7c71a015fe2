//! Past a limit, work goes on, and any loss is counted.

use allocation_counter::measure;
use gputick::ErrorKind;
use gputick::mock::Config;
use gputick::profiler::{Basis, Limits, intern_key};

use crate::rig::{MS, Rig, SECOND, US};

fn rig_with(set: impl FnOnce(&mut Limits)) -> Rig {
    let mut limits = Limits::default();
    set(&mut limits);
    Rig::with(Config::cuda(), |builder| {
        builder.limits(limits).keep_recent(SECOND)
    })
}

#[test]
fn spans_past_the_pending_limit_are_dropped_until_the_device_catches_up() {
    let rig = rig_with(|limits| limits.pending_spans = 10);
    rig.stream.launch(SECOND).unwrap();
    let mut span = rig.track.span("work");
    for _ in 1..25 {
        rig.stream.launch(US).unwrap();
        span = span.next("work");
    }
    span.end();
    assert_eq!(rig.finish().len(), 10);
    rig.run("work", US);
    assert_eq!(rig.finish().len(), 1);
    assert_eq!((rig.counts().dropped, rig.sim.counts().kernels), (15, 26));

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
fn labels_past_the_limits_are_timed_and_add_up_in_one_row() {
    let rig = rig_with(|limits| (limits.labels, limits.label_bytes) = (1, 16));
    for label in ["first", "second", "third", &"注".repeat(6)] {
        rig.run(label, US);
    }
    let records = rig.finish();
    let labels: Vec<_> = records.iter().map(gputick::Record::label).collect();
    assert_eq!(labels, ["first", "second", "third", &"注".repeat(5)]);
    let snapshot = rig.profiler.snapshot();
    assert_eq!(snapshot.row("main", "(other)").unwrap().timed, 3);
    for row in &snapshot.rows[..2] {
        assert_eq!((row.count, row.total.unwrap().basis), (4, Basis::Exact));
    }
}

#[test]
fn a_flood_of_labels_is_small_and_costs_no_other_label_its_row() {
    for flood in [20_000, 200_000] {
        let rig = Rig::new(Config::cuda());
        let memory = measure(|| {
            for id in 0..flood {
                let label = format!("request {id:x}7");
                rig.run(&label, if id % 2 == 0 { US } else { MS });
                rig.sim.run_until_idle();
                assert_eq!(rig.profiler.collect()[0].label(), label);
            }
            rig.profiler.snapshot_since_last();
        });
        assert!(memory.bytes_max < 64 << 20, "{memory:?}");

        rig.run("layer 3", US);
        rig.add_track("other").0.timestamp("request 1");
        rig.finish();
        let snapshot = rig.profiler.snapshot();
        let timed = |track, label| snapshot.row(track, label).unwrap().timed;
        assert_eq!(timed("main", "request #"), flood - (1 << 14));
        assert_eq!(
            (timed("main", "layer 3"), timed("other", "request 1")),
            (1, 1)
        );
        assert_eq!(rig.counts().delivered, flood + 2);
    }
}

#[test]
fn a_flood_of_track_names_is_timed_and_costs_no_other_track_its_rows() {
    let rig = Rig::new(Config::cuda());
    for id in 0..10_000 {
        let name = format!("session {id}");
        let track = rig.profiler.track(&name, &rig.stream).unwrap();
        for label in ["a", "b", "c", "d", "e", "f"] {
            track.timestamp(label);
        }
        assert_eq!(*rig.finish()[5].track().name, name);
    }
    rig.add_track("copy 1").0.timestamp("upload");
    rig.finish();
    let snapshot = rig.profiler.snapshot();
    assert_eq!(snapshot.row("copy 1", "upload").unwrap().timed, 1);
    assert_eq!(snapshot.rows[0].timed, 60_001);
}

#[test]
fn a_key_is_made_once_and_one_that_is_too_long_is_refused() {
    let [first, again] = [(); 2].map(|()| intern_key(&String::from("batch")).unwrap());
    assert!(std::ptr::eq(first, again));
    let refused = intern_key(&"k".repeat(257)).unwrap_err();
    assert_eq!(refused.kind(), ErrorKind::LimitReached);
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

#[test]
fn a_flood_of_random_ids_leaves_rows_for_later_labels_of_its_own_track() {
    let ids: [fn(&mut fastrand::Rng) -> String; 2] = [
        |rng| (0..12).map(|_| rng.alphanumeric()).collect(),
        |rng| [(); 5].map(|()| format!("{:04x}", rng.u16(..))).join("-"),
    ];
    for id in ids {
        let (rig, mut rng) = (Rig::new(Config::cuda()), fastrand::Rng::with_seed(1));
        (0..50_000).for_each(|_| rig.run(&format!("request {}", id(&mut rng)), US));
        rig.run("later", US);
        assert_eq!(rig.finish().len(), 50_001);
        let snapshot = rig.profiler.snapshot();
        assert_eq!(snapshot.row("main", "later").unwrap().timed, 1);
    }
}
