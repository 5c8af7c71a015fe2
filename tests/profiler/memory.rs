//! Allocations and live events, over long runs.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use allocation_counter::measure;
use gputick::Sampling;
use gputick::mock::Config;

use crate::rig::{MS, Rig, US};

/// 1,000 spans of every shape, then a collection.
fn steps(rig: &Rig) {
    for step in 0..200_u32 {
        let outer = rig.track.span("step");
        outer.set("step", step);
        let span = rig.track.span("first");
        rig.stream.launch(US).unwrap();
        span.next("second").end();
        rig.track.start("token").end();
        rig.track.timestamp("done");
    }
    rig.sim.run_until_idle();
    rig.sim.advance(10 * MS);
    rig.profiler.collect().into_iter().for_each(drop);
}

#[test]
fn recording_and_collecting_allocate_nothing_once_warm() {
    let rig = Rig::with(Config::cuda(), |builder| builder.keep_recent(50 * MS));
    for sampling in [
        Sampling::All,
        Sampling::Rate(0.1),
        Sampling::Budget(0.01),
        Sampling::Off,
    ] {
        rig.profiler.set_sampling(sampling).unwrap();
        // Statistics grow until they have seen the range of times that this setting gives.
        (0..500).for_each(|_| steps(&rig));
        let allocations = measure(|| (0..50).for_each(|_| steps(&rig)));
        assert_eq!(allocations.count_total, 0, "{sampling:?}");
    }
}

#[test]
fn memory_is_flat_from_one_to_ten_million_spans() {
    let rig = Rig::new(Config::cuda());
    (0..1_000).for_each(|_| steps(&rig));
    let events = rig.sim.counts().events;
    let growth = measure(|| (0..9_000).for_each(|_| steps(&rig)));
    assert_eq!((growth.bytes_max, rig.sim.counts().events), (0, events));
    assert_eq!(rig.counts().delivered, 10_000_000);
}

#[test]
fn millions_of_spans_with_no_reader_plateau_and_leak_nothing() {
    let rig = Rig::new(Config::cuda());
    let careless = |spans: u32| {
        for index in 0..spans {
            match index % 1_000 {
                0 => drop(catch_unwind(AssertUnwindSafe(|| {
                    let _span = rig.track.span("panics");
                    resume_unwind(Box::new(()));
                }))),
                1 => drop(rig.track.start("forgotten")),
                2 => rig.sim.run_until_idle(),
                _ => drop(rig.track.span("returns early")),
            }
        }
    };
    careless(200_000);
    let events = rig.sim.counts().events.live;
    let growth = measure(|| careless(1_800_000));
    // Only a histogram may grow, by the odd bucket.
    assert!(growth.bytes_current < 1 << 14, "{growth:?}");
    assert!(events < 2_500 && rig.sim.counts().events.live < 2_500);
    let counts = rig.counts();
    assert_eq!((counts.begun, counts.dropped), (1_998_000, 0));
    assert_eq!(counts.delivered - counts.unclaimed, 1 << 17);

    let sim = rig.sim.clone();
    drop(rig);
    assert_eq!(sim.counts().live_objects(), 0);
}
