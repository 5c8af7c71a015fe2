//! Exactness over uptime, drift, idleness and crowding.

use std::collections::VecDeque;
use std::time::Duration;

use gputick::mock::{Call, Config, Fault, Simulator, Time};
use gputick::{Clock, Context, ErrorKind, Profiler, Record, Timestamp};

use crate::rig::{DAY, HOUR, MS, NS, Rig, SECOND, Truth, US, apart};

/// One step of the simulated clock, and the nanosecond that rounding may add.
const TICK: Duration = Duration::from_nanos(33);

#[test]
fn a_short_span_is_as_exact_after_a_month_as_after_a_second() {
    let rig = Rig::new(Config::cuda());
    for uptime in [SECOND, HOUR, 30 * DAY] {
        rig.sim.advance(uptime);
        let truth = rig.time(10 * US);
        let timing = rig.finish_one();
        truth.assert_matches(&timing, TICK);
        assert!(timing.uncertainty <= 5 * US, "{timing:?}");
    }
}

#[test]
fn a_machine_that_has_been_up_for_a_year_is_no_different() {
    let time = Time::Virtual { uptime: 365 * DAY };
    let rig = Rig::new(Config {
        time,
        ..Config::cuda()
    });
    rig.time(10 * US).assert_matches(&rig.finish_one(), TICK);
}

#[test]
fn a_million_spans_hold_through_changing_drift_and_paused_probes() {
    let rig = Rig::new(Config {
        drift_ppm: 100.0,
        ..Config::cuda()
    });
    let mut truths = VecDeque::new();
    let (mut previous_end, mut widest) = (Timestamp::ZERO, Duration::ZERO);
    for batch in 0..10_000 {
        match batch {
            0 => rig.sim.ramp_drift(0, -100.0, 25 * SECOND),
            6_000 => rig.sim.ramp_drift(0, 100.0, 25 * SECOND),
            _ => {}
        }
        if batch % 500 == 499 {
            // The base is stale after this, so the next record is a probe's.
            rig.sim.advance(150 * MS);
            let pause = [Fault::pause, Fault::pause_after][batch / 500 % 2];
            rig.sim.inject(pause(5 * MS).on(Call::Record));
        }
        truths.extend((0..100).map(|_| rig.time(10 * US)));
        rig.sim.advance(4 * MS);
        for Record { timing, .. } in rig.profiler.collect() {
            truths
                .pop_front()
                .unwrap()
                .assert_matches(&timing, TICK + 6 * NS);
            assert!(previous_end <= timing.start);
            previous_end = timing.end;
            widest = widest.max(timing.uncertainty);
        }
    }
    assert_eq!(rig.counts().delivered, 1_000_000);
    assert_eq!(rig.sim.faults_struck(), 20);
    assert!(widest < 10 * US, "a paused bracket was trusted: {widest:?}");
}

#[test]
fn a_span_after_a_silent_day_is_placed_afresh() {
    let rig = Rig::new(Config::cuda());
    rig.time(10 * US);
    rig.finish();
    rig.sim.advance(DAY);
    let truth = rig.time(10 * US);
    let timing = rig.finish_one();
    truth.assert_matches(&timing, TICK);
    assert!(timing.uncertainty <= 5 * US, "{timing:?}");
}

#[test]
fn a_span_of_an_hour_is_exact_to_microseconds() {
    let rig = Rig::new(Config::cuda());
    let truth = rig.time(HOUR + 123 * US);
    let timing = rig.finish_one();
    truth.assert_matches(&timing, 5 * US);
    assert!(timing.uncertainty <= 5 * US, "{timing:?}");
}

#[test]
fn a_span_held_open_for_an_hour_and_read_an_hour_late_is_exact_to_microseconds() {
    let rig = Rig::new(Config::cuda());
    let span = rig.track.span("open");
    let start = rig.last_marker();
    rig.sim.advance(HOUR + 123 * US);
    span.end();
    let end = rig.last_marker();
    rig.sim.advance(HOUR);
    let timing = rig.finish_one();
    Truth { start, end }.assert_matches(&timing, 5 * US);
    assert!(timing.uncertainty <= 5 * US, "{timing:?}");
}

#[test]
fn results_that_are_read_an_hour_late_lose_nothing() {
    let rig = Rig::new(Config::cuda());
    let truths = [(); 5].map(|()| {
        rig.sim.advance(10 * SECOND);
        rig.time(10 * US)
    });
    rig.sim.advance(HOUR);
    let records = rig.finish();
    assert_eq!(records.len(), truths.len());
    for (truth, record) in truths.iter().zip(records) {
        truth.assert_matches(&record.timing, TICK);
        assert!(record.timing.uncertainty <= 5 * US, "{record:?}");
    }
}

#[test]
fn a_span_behind_queued_work_is_submitted_now_and_starts_later() {
    let rig = Rig::new(Config::cuda());
    rig.stream.launch(200 * MS).unwrap();
    let called = rig.sim.now();
    let truth = rig.time(10 * US);
    assert!(rig.sim.now() - called < 10 * US);

    let timing = rig.finish_one();
    truth.assert_matches(&timing, TICK);
    assert!(timing.submit - called < US);
    assert!(timing.queue_delay().abs_diff(200 * MS) < 20 * US);
}

#[test]
fn a_stuck_probe_holds_nothing_up_and_the_bound_stays_true() {
    for (hardware_queues, busy_streams) in [(8, 64), (1, 1)] {
        let rig = Rig::new(Config {
            hardware_queues,
            ..Config::cuda()
        });
        let streams: Vec<_> = (0..busy_streams)
            .map(|_| rig.context.create_stream().unwrap())
            .collect();
        let mut widest = Duration::ZERO;
        for _ in 0..20 {
            for stream in streams.iter().chain(&streams) {
                stream.launch(20 * MS).unwrap();
            }
            let called = rig.sim.now();
            let truth = rig.time(10 * US);
            assert!(rig.sim.now() - called < 65 * US);
            rig.sim.run_until_idle();
            rig.sim.advance(MS);
            // The device is busy again by the time that results are read.
            for stream in streams.iter().chain(&streams) {
                stream.launch(20 * MS).unwrap();
            }
            let timing = rig.profiler.collect()[0].timing;
            truth.assert_matches(&timing, TICK + 5 * NS);
            widest = widest.max(timing.uncertainty);
        }
        assert!(widest > 10 * US, "no probe was stuck");
        assert_eq!(rig.sim.counts().calls(Call::Synchronize), 0);
    }
}

#[test]
fn spans_are_timed_before_any_probe_has_got_through() {
    let sim = Simulator::new(Config {
        hardware_queues: 1,
        ..Config::cuda()
    });
    let context = sim.context(0).unwrap();
    let stream = context.create_stream().unwrap();
    for _ in 0..2 {
        stream.launch(100 * MS).unwrap();
    }
    let called = sim.now();
    let profiler = Profiler::new(&context).unwrap();
    let truth = crate::rig::time_on(&profiler.track("main", &stream).unwrap(), &stream, 10 * US);
    assert!(sim.now() - called < 100 * US);
    truth.assert_matches(&profiler.wait(SECOND).unwrap()[0].timing, TICK + 5 * NS);
}

#[test]
fn a_million_odd_spans_sum_exactly() {
    let rig = Rig::new(Config::ideal());
    let mut sum = Duration::ZERO;
    for _ in 0..1_000 {
        for _ in 0..1_000 {
            rig.run("odd", 1_499 * NS);
        }
        rig.sim.run_until_idle();
        sum += rig
            .profiler
            .collect()
            .iter()
            .map(|record| record.timing.duration())
            .sum::<Duration>();
    }
    assert_eq!(sum, 1_499 * MS);
    let snapshot = rig.profiler.snapshot();
    assert_eq!(
        snapshot
            .row("main", "odd")
            .unwrap()
            .total
            .unwrap()
            .duration(),
        sum
    );
}

#[test]
fn the_clock_starts_afresh_after_a_suspend() {
    for jump in [3_600_000_000_000, -500_000_000] {
        let rig = Rig::new(Config::cuda());
        rig.sim.advance(SECOND);
        rig.time(10 * US).assert_matches(&rig.finish_one(), TICK);

        rig.sim.jump_clock(0, jump);
        let truth = rig.time(10 * US);
        for record in rig.finish() {
            truth.assert_matches(&record.timing, TICK);
        }
        rig.sim.advance(3 * MS);
        let truth = rig.time(10 * US);
        let timing = rig.finish_one();
        truth.assert_matches(&timing, TICK);
        assert!(timing.uncertainty <= 5 * US, "{timing:?}");
    }
}

#[test]
fn without_a_tie_to_the_host_times_come_from_the_enqueue_and_say_so() {
    let rig = Rig::new(Config::no_host_tie());
    rig.stream.launch(MS).unwrap();
    let truth = rig.time(10 * US);
    let timing = rig.finish_one();
    truth.assert_matches(&timing, TICK);
    assert!(timing.from_enqueue);
    assert_eq!(timing.start, timing.submit);
    assert_eq!(rig.sim.counts().streams.created, 1);
    let reading = Clock::of(&rig.context).unwrap().now();
    assert_eq!(reading.unwrap_err().kind(), ErrorKind::Unsupported);
}

#[test]
fn reading_both_clocks_finds_the_drift_and_seldom_calls_the_driver() {
    let rig = Rig::new(Config {
        drift_ppm: 80.0,
        ..Config::cuda()
    });
    let clock = Clock::of(&rig.context).unwrap();
    let first = clock.now().unwrap();
    for _ in 0..1_000 {
        rig.sim.advance(5 * MS);
        clock.now().unwrap();
    }
    let last = clock.now().unwrap();
    assert!(
        (last.drift_ppm - 80.0).abs() < 2.0 && last.drift_uncertainty_ppm < 15.0,
        "{last:?}"
    );
    let expected = first.host + last.device.abs_diff(first.device).div_f64(1.0 + 80e-6);
    assert!(apart(expected, last.host) <= first.uncertainty + last.uncertainty);

    let calls = rig.sim.counts().total_calls();
    assert_eq!(clock.now().unwrap().host, rig.sim.now());
    assert_eq!(rig.sim.counts().total_calls(), calls);
}
