//! A time that mixes speeds, shifted or was disturbed is never just precise.

use std::time::Duration;

use gputick::bench::{Candidate, Measurement, Mode, Stop, Warning};
use gputick::mock::{Call, Config, Fault, MockStream};
use gputick::{Context, Result};

use crate::{bench_on, launch, micros, millis, noisy, quick_config};

/// Work that takes `slow` once in each `period` calls, and `fast` otherwise.
fn cycle(
    fast: Duration,
    slow: Duration,
    period: u32,
    mut call: u32,
) -> impl FnMut(&MockStream) -> Result<()> {
    move |stream| {
        call += 1;
        launch(if call.is_multiple_of(period) {
            slow
        } else {
            fast
        })(stream)
    }
}

#[track_caller]
fn assert_mixes(result: &Measurement, fast: Duration, slow: Duration) {
    let says_so = |warning: &Warning| {
        matches!(*warning, Warning::MixedSpeeds { fast: low, slow: high }
            if low.abs_diff(fast) < micros(1) && high.abs_diff(slow) < micros(1))
    };
    assert!(result.warnings.iter().any(says_so), "{result}");
    assert_ne!(result.stop, Stop::Precise);
    assert!(result.uncertainty() > slow.abs_diff(fast) / 3, "{result}");
}

#[test]
fn work_that_alternates_is_sampled_at_both_speeds_and_the_result_says_so() -> Result<()> {
    for (fast, slow) in [(1_000, 3_000), (400, 440), (10, 30)].map(|(a, b)| (micros(a), micros(b)))
    {
        for (period, phase) in [(2, 0), (2, 1), (3, 0), (3, 1), (3, 2), (4, 0), (4, 3)] {
            for mode in [Mode::Warm, Mode::Cold] {
                let bench = bench_on(quick_config(0)).1.mode(mode);
                let mut bench = bench.time_limit(80 * slow + millis(10));
                assert_mixes(&bench.run(cycle(fast, slow, period, phase))?, fast, slow);
            }
        }
    }
    Ok(())
}

#[test]
fn work_that_alternates_does_not_win_a_comparison_by_its_fast_half() -> Result<()> {
    for phase in [0, 1] {
        let mut bench = bench_on(quick_config(0)).1.time_limit(millis(100));
        let comparison = bench.compare(&mut [
            Candidate::new("both", cycle(millis(1), millis(3), 2, phase)),
            Candidate::new("steady", launch(micros(1_200))),
        ])?;
        assert_eq!(comparison.fastest(), 1, "{comparison}");
        assert_mixes(comparison.measurement(0).unwrap(), millis(1), millis(3));
    }
    Ok(())
}

#[test]
fn ordinary_noise_is_steady() -> Result<()> {
    for seed in 0..50 {
        let result = bench_on(quick_config(seed))
            .1
            .run(noisy(micros(20), micros(3), seed))?;
        assert_eq!(
            (result.stop, &result.warnings[..]),
            (Stop::Precise, &[][..])
        );
    }
    Ok(())
}

#[test]
fn a_device_that_slows_down_is_flagged_however_early() -> Result<()> {
    for (length, calls) in [
        (millis(3), &[1, 2, 3, 5][..]),
        (micros(100), &[1, 2, 10, 20, 30, 40, 60]),
    ] {
        for &fast_calls in calls {
            let (simulator, bench) = bench_on(quick_config(0));
            let mut call = 0;
            let result = bench.time_limit(millis(100)).run(|stream| {
                call += 1;
                if call > fast_calls {
                    simulator.set_speed(0, 0.7);
                }
                launch(length)(stream)
            })?;
            let [Warning::SpeedShifted(ratio)] = result.warnings[..] else {
                panic!("after {fast_calls} calls: {result}");
            };
            assert!((ratio * 0.7 - 1.0).abs() < 0.03, "{result}");
            assert_ne!(result.stop, Stop::Precise);
        }
    }
    Ok(())
}

#[test]
fn a_shift_in_the_devices_speed_gets_a_warning() -> Result<()> {
    for (speed, after) in [(0.8, 6), (1.25, 6), (0.8, 9)] {
        let (simulator, mut bench) = bench_on(Config::cuda());
        let shift_at = simulator.now() + millis(after);
        let result = bench.run(|stream| {
            if simulator.now() > shift_at {
                simulator.set_speed(0, speed);
            }
            launch(micros(100))(stream)
        })?;
        let [Warning::SpeedShifted(ratio)] = result.warnings[..] else {
            panic!("{result}");
        };
        assert!((ratio * speed - 1.0).abs() < 0.01);
    }
    Ok(())
}

#[test]
fn another_user_of_the_device_is_flagged() -> Result<()> {
    let (simulator, bench) = bench_on(Config {
        hardware_queues: 1,
        ..quick_config(0)
    });
    let other = simulator.context(0)?.create_stream()?;
    // This runs before each batch, as another process takes its turn between ours.
    let mut bench = bench.interrupt_when(move || other.launch(millis(2)).is_err());
    let result = bench.run(launch(millis(3)))?;
    assert_eq!(
        (result.stop, &result.warnings[..]),
        (Stop::Unsteady, &[Warning::Disturbed][..])
    );
    Ok(())
}

#[test]
fn a_host_that_is_descheduled_is_not_taken_for_a_shared_device() -> Result<()> {
    for pause in [Fault::pause, Fault::pause_after] {
        let (simulator, mut bench) = bench_on(quick_config(0));
        simulator.inject(pause(millis(3)).on(Call::Query).forever());
        assert_eq!(bench.run(launch(micros(10)))?.warnings, []);
    }
    Ok(())
}
