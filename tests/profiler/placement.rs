//! Which readings a marker is placed by, and which are refused.

use std::time::Duration;

use gputick::mock::{Call, Config, Fault};
use gputick::{Clock, ErrorKind};

use crate::rig::{DAY, MS, NS, Rig, SECOND, US};

/// A machine whose drift is as well known as it gets, and whose base is fresh.
fn settled(config: Config) -> Rig {
    let rig = Rig::new(config);
    keep_probing(&rig, 2 * SECOND);
    rig
}

fn keep_probing(rig: &Rig, duration: Duration) {
    let clock = Clock::of(&rig.context).unwrap();
    for _ in 0..duration.as_millis() / 100 {
        rig.sim.advance(100 * MS);
        clock.now().unwrap();
    }
}

fn readings_to_collect(rig: &Rig) -> u64 {
    let before = rig.sim.counts().calls(Call::Elapsed);
    assert!(!rig.profiler.collect().is_empty());
    rig.sim.counts().calls(Call::Elapsed) - before
}

#[test]
fn close_markers_cost_one_reading_each_whether_read_together_or_as_they_come() {
    for (batches, spans) in [(1, 34), (34, 1)] {
        let rig = settled(Config::ideal());
        let readings = (0..batches).map(|_| {
            rig.sim.advance(10 * US);
            for _ in 0..spans {
                rig.time(US);
            }
            rig.sim.run_until_idle();
            readings_to_collect(&rig)
        });
        // One stride ends on a span's end marker, which needs a base and its hop.
        assert_eq!(readings.sum::<u64>(), 68 + 1);
    }
}

#[test]
fn a_coarse_tick_is_part_of_the_bound() {
    let tick = 10 * US;
    let rig = Rig::new(Config {
        tick,
        ..Config::ideal()
    });
    for _ in 0..10 {
        rig.sim.advance(3 * US);
        let truth = rig.time(US);
        let timing = rig.finish_one();
        truth.assert_matches(&timing, tick);
        assert!(timing.uncertainty > tick, "{timing:?}");
    }
}

#[test]
fn a_hop_that_ends_before_its_marker_was_recorded_or_in_the_future_is_invalid() {
    for (millis, delivered) in [(0.999, 0), (1.0, 1), (1.001, 0)] {
        let rig = settled(Config::ideal());
        let span = rig.track.span("open");
        assert!(rig.profiler.collect().is_empty());
        rig.sim.advance(MS);
        span.end();
        rig.sim.inject(Fault::reading(millis));
        assert_eq!(rig.profiler.collect().len(), delivered, "{millis}");
        let error = rig.profiler.last_error().map(|error| error.kind());
        assert_eq!(error, (delivered == 0).then_some(ErrorKind::InvalidReading));
    }
}

#[test]
fn a_negative_hop_is_invalid_however_small() {
    let rig = settled(Config::ideal());
    rig.track.span("empty").end();
    rig.sim.inject(Fault::reading(-1e-6).nth(2));
    assert!(rig.finish().is_empty());
    assert_eq!(rig.counts().failed, 1);
}

#[test]
fn a_failed_reading_is_reported_with_the_drivers_own_status() {
    let rig = settled(Config::ideal());
    rig.time(Duration::ZERO);
    rig.sim.inject(Fault::error().on(Call::Elapsed));
    assert!(rig.finish().is_empty());
    assert!(rig.profiler.last_error().unwrap().vendor().is_some());
}

#[test]
fn a_marker_is_placed_from_the_nearer_base() {
    for (queued, unread) in [(Duration::ZERO, DAY), (DAY, MS)] {
        let rig = settled(Config::cuda());
        rig.stream.launch(queued).unwrap();
        let truth = rig.time(10 * US);
        rig.sim.advance(queued + unread);
        let timing = rig.finish_one();
        truth.assert_matches(&timing, 33 * NS);
        assert!(timing.uncertainty < 5 * US, "{timing:?}");
    }
}

#[test]
fn a_base_from_after_a_jump_places_no_marker_from_before_it() {
    let rig = settled(Config::cuda());
    rig.stream.launch(SECOND).unwrap();
    let truth = rig.time(10 * US);
    rig.sim.advance(SECOND + MS);
    rig.sim.jump_clock(0, 200_000);
    truth.assert_matches(&rig.finish_one(), 33 * NS);
}

#[test]
fn a_pending_marker_is_queried_every_tenth_of_a_second() {
    let rig = Rig::new(Config::no_host_tie());
    rig.stream.launch(DAY).unwrap();
    rig.time(US);
    let queries_after = |idle| {
        rig.sim.advance(idle);
        assert!(rig.profiler.collect().is_empty());
        rig.sim.counts().calls(Call::Query)
    };
    let idle = [SECOND, 99 * MS, MS, 99 * MS, MS];
    assert_eq!(idle.map(queries_after), [0, 0, 1, 1, 2]);
}

#[test]
fn once_one_pending_marker_is_found_dead_the_rest_do_not_wait_their_turn() {
    let rig = Rig::new(Config::cuda());
    for _ in 0..10 {
        rig.time(DAY);
    }
    rig.sim.inject(Fault::error().on(Call::Query).forever());
    for _ in 0..3 {
        assert!(rig.profiler.collect().is_empty());
        rig.sim.advance(100 * MS);
    }
    assert_eq!(rig.counts().failed, 10);
}
