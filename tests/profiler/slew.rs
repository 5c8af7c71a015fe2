//! A host clock that NTP speeds up and slows down, and a driver whose event times jump.

use std::collections::VecDeque;
use std::time::Duration;

use gputick::mock::Config;
use gputick::{Clock, Timing};

use crate::rig::{HOUR, MS, NS, Rig, SECOND, Truth, US};

/// timesyncd passes 500 ppm, and chrony stops at 83,333.
const SLEWS: [f64; 8] = [
    20.0, -500.0, 1_000.0, -1_000.0, 10_000.0, -10_000.0, 83_333.0, -83_333.0,
];
/// One step of the simulated clock, and what rounding may add.
const TICK: Duration = Duration::from_nanos(40);

fn duration_error(rig: &Rig, truth: Truth, timing: &Timing) -> Duration {
    let length = rig.sim.unslewed(truth.end) - rig.sim.unslewed(truth.start);
    timing.duration().abs_diff(length)
}

/// Times a span every millisecond for 200 ms, and checks the bounds. Gives each duration's error.
fn run_steadily(rig: &Rig) -> Vec<(Duration, Timing)> {
    let mut truths = Vec::new();
    let mut timings = Vec::new();
    for step in 1..=200 {
        truths.push(rig.time(100 * US));
        rig.sim.advance(MS);
        if step % 10 == 0 {
            timings.extend(rig.profiler.collect().iter().map(|record| record.timing));
        }
    }
    assert_eq!(timings.len(), truths.len(), "{}", rig.counts());
    let check = |(truth, timing): (Truth, Timing)| {
        truth.assert_bounds(&timing);
        (duration_error(rig, truth, &timing), timing)
    };
    truths.into_iter().zip(timings).map(check).collect()
}

#[test]
fn a_slew_that_starts_reverses_and_stops_costs_no_span_and_no_exactness() {
    for config in [Config::cuda(), Config::hip()] {
        for ppm in SLEWS {
            let rig = Rig::new(config.clone());
            for ppm in [0.0, ppm, -ppm, ppm / 3.0, 0.0] {
                rig.sim.slew_host(ppm);
                for (index, (error, timing)) in run_steadily(&rig).into_iter().enumerate() {
                    // Where events follow the slew, its first milliseconds are needed to measure it.
                    let is_settled = index >= 5;
                    if is_settled || !config.follows_slew {
                        assert!(error <= TICK, "{ppm} ppm: {error:?} in {timing:?}");
                    }
                    assert!(!is_settled || timing.uncertainty < 6 * US, "{timing:?}");
                }
            }
        }
    }
}

#[test]
fn without_a_slew_the_duration_is_the_end_less_the_start() {
    let rig = Rig::new(Config::cuda());
    for length in [US, MS, SECOND, HOUR] {
        let mut span = rig.track.span("work");
        for _ in 0..50 {
            rig.stream.launch(length).unwrap();
            rig.sim.run_until_idle();
            span = span.next("work");
        }
        span.end();
        let records = rig.finish();
        assert_eq!(records.len(), 51);
        for timing in records.iter().map(|record| record.timing) {
            assert_eq!(timing.duration(), timing.end - timing.start, "{length:?}");
        }
    }
}

#[test]
fn a_slew_that_changes_inside_a_span_leaves_its_duration_alone() {
    for (length, tolerance) in [(5 * MS, 100 * NS), (10 * SECOND, 10 * US)] {
        for ppm in SLEWS {
            let rig = Rig::new(Config::cuda());
            run_steadily(&rig);
            let span = rig.track.span("open");
            let start = rig.last_marker();
            for ppm in [ppm, -ppm, ppm / 2.0, 0.0] {
                rig.sim.slew_host(ppm);
                rig.sim.advance(length / 4);
            }
            span.end();
            let end = rig.last_marker();
            let (truth, timing) = (Truth { start, end }, rig.finish_one());
            truth.assert_bounds(&timing);
            let error = duration_error(&rig, truth, &timing);
            assert!(error < tolerance, "{ppm} ppm: {error:?} in {timing:?}");
        }
    }
}

#[test]
fn spans_that_run_while_nobody_looks_keep_true_bounds_across_a_step() {
    for config in [Config::cuda(), Config::hip(), Config::no_host_tie()] {
        for (before, after) in SLEWS.into_iter().flat_map(|it| [(0.0, it), (it, -it)]) {
            let rig = Rig::new(config.clone());
            rig.sim.slew_host(before);
            run_steadily(&rig);
            let truths = [(); 20].map(|()| rig.time(10 * MS));
            rig.sim.advance(100 * MS);
            rig.sim.slew_host(after);
            rig.sim.advance(100 * MS);
            let records = rig.finish();
            assert_eq!(records.len(), truths.len(), "{}", rig.counts());
            for (truth, record) in truths.iter().zip(&records) {
                truth.assert_bounds(&record.timing);
            }
        }
    }
}

#[test]
fn an_endless_run_of_shared_boundaries_follows_the_host_slewed_or_not() {
    for drift_ppm in [-100.0, 3.8, 100.0] {
        run_shared_boundaries(&Rig::new(Config {
            drift_ppm,
            ..Config::cuda()
        }));
    }
}

fn run_shared_boundaries(rig: &Rig) {
    let (mut truths, mut last) = (VecDeque::new(), None);
    let mut span = rig.track.span("work");
    let mut start = rig.last_marker();
    for (ppm, batches) in [(0.0, 1_000)].into_iter().chain(SLEWS.map(|ppm| (ppm, 30))) {
        rig.sim.slew_host(ppm);
        for _ in 0..batches {
            for _ in 0..100 {
                rig.stream.launch(50 * US).unwrap();
                span = span.next("work");
                let end = rig.last_marker();
                truths.push_back(Truth { start, end });
                start = end;
            }
            rig.sim.advance_to(start - 500 * US);
            for timing in rig.profiler.collect().iter().map(|record| record.timing) {
                let truth = truths.pop_front().unwrap();
                truth.assert_bounds(&timing);
                assert!(duration_error(rig, truth, &timing) <= 66 * NS);
                last = Some(timing);
            }
        }
        assert!(last.unwrap().uncertainty < 6 * US, "{ppm} ppm: {last:?}");
    }
}

#[test]
fn a_span_keeps_a_true_bound_however_many_steps_pass_before_it_is_read() {
    let rig = Rig::new(Config::cuda());
    let clock = Clock::of(&rig.context).unwrap();
    let mut truths = Vec::new();
    for ppm in SLEWS.into_iter().cycle().take(200) {
        rig.sim.slew_host(ppm);
        for _ in 0..20 {
            rig.sim.advance(50 * MS);
            clock.now().unwrap();
        }
        truths.push(rig.time(10 * US));
    }
    let records = rig.finish();
    assert_eq!(records.len(), truths.len());
    for (truth, record) in truths.into_iter().zip(&records) {
        truth.assert_bounds(&record.timing);
        assert!(duration_error(&rig, truth, &record.timing) <= TICK);
    }
}

#[test]
fn the_drift_that_the_clock_reports_leaves_the_slew_out() {
    let rig = Rig::new(Config::cuda());
    let clock = Clock::of(&rig.context).unwrap();
    rig.sim.slew_host(83_333.0);
    let [.., last] = [(); 100].map(|()| {
        rig.sim.advance(50 * MS);
        clock.now().unwrap()
    });
    assert!((last.drift_ppm - 3.8).abs() < 2.0, "{last:?}");
    assert!(last.uncertainty < 5 * US, "{last:?}");
}

#[test]
fn a_span_across_a_jump_of_the_event_times_is_within_its_bound() {
    const JITTER: Duration = Duration::from_micros(4);
    let rig = Rig::new(Config {
        jitter: JITTER,
        ..Config::hip()
    });
    let mut worst = Duration::ZERO;
    // Each burst straddles a jump, and empty spans are shorter than most jumps.
    for jump in 17..117 {
        let at = gputick::Timestamp::ZERO + 62_500 * jump * US;
        rig.sim.advance_to(at - 100 * US);
        let mut span = rig.track.span("empty");
        let mut markers = vec![rig.last_marker()];
        for _ in 0..100 {
            span = span.next("empty");
            markers.push(rig.last_marker());
        }
        span.end();
        markers.push(rig.last_marker());
        let records = rig.finish();
        assert_eq!(records.len(), 101, "{}", rig.counts());
        for (pair, record) in markers.windows(2).zip(&records) {
            let (start, end) = (pair[0], pair[1]);
            Truth { start, end }.assert_matches(&record.timing, 2 * JITTER + TICK);
            assert!(record.timing.uncertainty < 25 * US, "{record:?}");
            worst = worst.max(record.timing.duration().abs_diff(end - start));
        }
    }
    assert!(worst > JITTER, "no span met a jump");
}

#[test]
fn statistics_add_up_the_devices_durations() {
    for config in [Config::cuda(), Config::hip()] {
        for ppm in [83_333.0, -83_333.0] {
            let rig = Rig::new(config.clone());
            rig.sim.slew_host(ppm);
            let spans = run_steadily(&rig);
            let sum: Duration = spans.iter().map(|(_, timing)| timing.duration()).sum();
            let snapshot = rig.profiler.snapshot();
            let total = snapshot.row("main", "work").unwrap().total.unwrap();
            assert_eq!(total.duration(), sum);
            assert!((20 * MS..22 * MS).contains(&sum), "{sum:?}");
        }
    }
}
