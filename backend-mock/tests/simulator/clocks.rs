use std::time::Duration;

use gputick_core::{Result, Stream, TimingEvent};
use gputick_mock::{Config, Resolution, Time};

use crate::{mark, millis, open, time};

const SECOND: Duration = Duration::from_secs(1);
const MONTH: Duration = Duration::from_secs(30 * 24 * 3600);

fn exact() -> Config {
    Config {
        resolution: Resolution::Nanos,
        ..Config::ideal()
    }
}

#[test]
fn an_ideal_span_is_exact_at_any_uptime() -> Result<()> {
    for uptime in [Duration::ZERO, MONTH] {
        let (simulator, _, stream) = open(Config {
            time: Time::Virtual { uptime },
            ..Config::ideal()
        });
        assert_eq!(u128::from(simulator.now().as_nanos()), uptime.as_nanos());
        assert_eq!(
            time(&stream, || stream.launch(Duration::from_nanos(1_499)))?,
            1_499
        );
    }
    Ok(())
}

#[test]
fn readings_are_whole_ticks_and_lose_digits_as_an_f32_does() -> Result<()> {
    let (_, _, stream) = open(Config {
        tick: Duration::from_nanos(32),
        ..exact()
    });
    for nanos in 1..100 {
        let reading = time(&stream, || stream.launch(Duration::from_nanos(nanos)))?;
        assert!(reading % 32 == 0 && reading.abs_diff(nanos as i64) < 32);
    }
    let (_, _, stream) = open(Config::ideal());
    let just_over_an_hour = 3600 * SECOND + Duration::from_micros(100);
    assert_eq!(
        time(&stream, || stream.launch(just_over_an_hour))?,
        3_600_000_000_000
    );
    Ok(())
}

#[test]
fn drift_steps_and_ramps_add_up_and_leave_the_past_alone() -> Result<()> {
    let (simulator, _, stream) = open(Config {
        drift_ppm: 100.0,
        ..exact()
    });
    let mut events = vec![mark(&stream)?];
    let mut pass = |duration| {
        simulator.advance(duration);
        events.push(mark(&stream).unwrap());
    };
    pass(SECOND);
    simulator.set_drift(0, -50.0);
    pass(SECOND);
    simulator.ramp_drift(0, 150.0, 2 * SECOND);
    for _ in 0..3 {
        pass(SECOND);
    }
    simulator.set_drift(1, 400.0);
    pass(SECOND);
    for (pair, gain) in events.windows(2).zip([100, -50, 0, 100, 150, 150]) {
        let expected = 1_000_000_000 + gain * 1_000;
        assert!(
            pair[1]
                .elapsed_since(&pair[0])?
                .as_nanos()
                .abs_diff(expected)
                <= 1,
            "{gain}"
        );
    }
    Ok(())
}

#[test]
fn a_spin_goes_by_the_clock_of_the_device() -> Result<()> {
    let (_, _, stream) = open(Config {
        drift_ppm: 100.0,
        ..exact()
    });
    assert!(time(&stream, || stream.spin(SECOND))?.abs_diff(1_000_000_000) <= 1);
    Ok(())
}

#[test]
fn a_jump_moves_later_stamps_and_no_earlier_one() -> Result<()> {
    let (simulator, _, stream) = open(exact());
    let reading = time(&stream, || {
        simulator.jump_clock(0, -5_000_000);
        simulator.set_drift(0, 0.0);
        stream.launch(millis(1))
    });
    assert_eq!(reading?, -4_000_000);
    assert_eq!(time(&stream, || stream.launch(millis(1)))?, 1_000_000);
    Ok(())
}

#[test]
fn sleeping_on_the_host_clock_moves_virtual_time() {
    let (simulator, ..) = open(Config::cuda());
    let (host, before) = (simulator.host(), simulator.now());
    host.sleep(MONTH);
    assert_eq!(host.now(), before + MONTH);
    host.sleep(Duration::ZERO);
    assert!(host.now() > before + MONTH);
}
