//! A time that mixes speeds, shifted or was disturbed is never just precise.

use std::time::Duration;

use gputick::bench::{Baseline, Candidate, Change, Measurement, Mode, Stop, Warning};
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
fn a_rare_slow_launch_is_flagged() -> Result<()> {
    for (fast, factor, periods) in [
        (millis(1), 3, &[5, 7, 10, 16, 25, 40][..]),
        (millis(20), 3, &[5, 10, 20]),
        (micros(10), 20, &[5, 10, 25]),
    ] {
        for &period in periods {
            for phase in [0, 1, period / 2, period - 1] {
                let work = cycle(fast, factor * fast, period, phase);
                assert_mixes(&bench_on(quick_config(0)).1.run(work)?, fast, factor * fast);
            }
        }
    }
    Ok(())
}

#[test]
fn no_point_of_a_cycle_always_falls_on_a_lead_in() -> Result<()> {
    let (fast, slow) = (micros(10), micros(30));
    for period in 5..=8 {
        for phase in 0..period {
            let mut bench = bench_on(quick_config(0)).1.mode(Mode::Cold);
            assert_mixes(&bench.run(cycle(fast, slow, period, phase))?, fast, slow);
        }
    }
    Ok(())
}

#[test]
fn one_slow_launch_that_never_comes_again_is_an_outlier() -> Result<()> {
    for length in [micros(10), millis(1)] {
        for nth in [5, 15, 30] {
            let work = cycle(length, 3 * length, u32::MAX / 2, u32::MAX / 2 - nth);
            let result = bench_on(quick_config(0)).1.run(work)?;
            assert_eq!(
                (result.stop, &result.warnings[..]),
                (Stop::Precise, &[][..])
            );
        }
    }
    Ok(())
}

#[test]
fn a_baseline_check_sees_slow_launches_that_are_new() {
    let time = |slow| {
        let mut candidate = Candidate::new("", cycle(micros(50), slow, 10, 0));
        bench_on(quick_config(0)).1.measure(&mut candidate).unwrap()
    };
    let (steady, mixed) = (time(micros(50)), time(micros(500)));
    let bench = bench_on(quick_config(0)).1;
    for (saved, change) in [(&steady, Change::Unsure), (&mixed, Change::Same)] {
        let baseline = Baseline::new(bench.device(), [saved]).unwrap();
        let check = baseline.check(bench.device(), [&mixed]).unwrap();
        assert_eq!(check.results()[0].change, change);
    }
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
