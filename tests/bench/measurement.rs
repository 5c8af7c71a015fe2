use std::cell::Cell;
use std::sync::mpsc;
use std::time::Duration;

use gputick::bench::{Candidate, Mode, Stop, Warning};
use gputick::mock::{Abilities, Call, CaptureMode, Config, Fault, Kernel, MockStream};
use gputick::{Bench, Context, Error, ErrorKind, Result};

use crate::{assert_reads, bench_on, launch, micros, millis, noisy};

const MODES: [Mode; 3] = [Mode::Warm, Mode::Cold, Mode::BackToBack];

#[test]
fn the_net_time_is_the_kernels_own_in_every_mode_and_on_every_preset() -> Result<()> {
    for (name, config) in Config::presets() {
        for mode in MODES {
            let mut bench = bench_on(config.clone()).1.mode(mode);
            for length in [micros(1), micros(100), millis(10)] {
                let result = bench.run(launch(length))?;
                assert_reads(&result, length);
                assert_eq!(result.net + result.floor, result.raw);
                assert!(result.interval.contains(&result.net));
                assert_eq!((result.mode, result.stop), (mode, Stop::Precise));
                assert_eq!(result.launches_per_sample > 1, mode == Mode::BackToBack);
                assert_eq!(result.warnings, [], "{name}");
            }
        }
    }
    Ok(())
}

#[test]
fn a_short_kernel_takes_under_25_ms() -> Result<()> {
    for mode in MODES {
        let (simulator, bench) = bench_on(Config::cuda());
        let mut bench = bench.mode(mode);
        for length in [micros(1), micros(100)] {
            let before = simulator.now();
            let result = bench.run(launch(length))?;
            assert!(result.elapsed <= simulator.now() - before);
            assert!(simulator.now() - before <= millis(25), "{result}");
        }
    }
    Ok(())
}

#[test]
fn data_that_fits_the_cache_is_slower_cold_and_the_flush_is_not_timed() -> Result<()> {
    let bytes = 6_000_000;
    for (mode, truth, rate) in [(Mode::Warm, 1, 6e12), (Mode::Cold, 2, 3e12)] {
        let mut read = Candidate::new("read", launch(Kernel::Read { buffer: 1, bytes }))
            .bytes(bytes)
            .operations(bytes / 4);
        let result = bench_on(Config::cuda()).1.mode(mode).measure(&mut read)?;
        assert_reads(&result, micros(truth));
        assert!((result.bytes_per_second().unwrap() / rate - 1.0).abs() < 0.04);
        assert!((result.operations_per_second().unwrap() * 4.0 / rate - 1.0).abs() < 0.04);
        assert!(result.to_string().contains(&format!("net, {mode}, ")));
    }
    Ok(())
}

#[test]
fn set_up_runs_before_every_sample_and_is_not_timed() -> Result<()> {
    let is_set_up = Cell::new(false);
    let mut candidate = Candidate::new("sort", |stream| {
        assert!(is_set_up.replace(false));
        launch(micros(5))(stream)
    })
    .setup(|stream| {
        is_set_up.set(true);
        launch(micros(70))(stream)
    });
    assert_reads(
        &bench_on(Config::cuda()).1.measure(&mut candidate)?,
        micros(5),
    );
    Ok(())
}

#[test]
fn the_interval_holds_the_true_median_as_often_as_stated() -> Result<()> {
    let mut misses = 0;
    for seed in 0..100 {
        let bench = bench_on(Config {
            seed,
            ..Config::cuda()
        })
        .1;
        let result = bench
            .warm_up(Duration::ZERO)
            .run(noisy(micros(49), micros(2), seed))?;
        misses += u32::from(!result.interval.contains(&micros(50)));
        assert!(*result.interval.end() <= *result.interval.start() + result.net / 50);
    }
    assert!(misses <= 5, "{misses} of 100");
    Ok(())
}

#[test]
fn noise_is_sampled_until_the_time_limit_and_progress_is_told() -> Result<()> {
    let (sender, progress) = mpsc::channel();
    let result = (bench_on(Config::cuda()).1.time_limit(millis(30)))
        .on_progress(move |step| sender.send(step).unwrap())
        .run(noisy(micros(10), micros(100), 1))?;
    assert_eq!(result.stop, Stop::TimeLimit);
    assert!((millis(30)..millis(36)).contains(&result.elapsed));
    assert!(result.quantile(0.0) < micros(15) && result.quantile(1.0) > micros(105));
    let last = progress.iter().last().unwrap();
    assert_eq!(
        (last.samples, last.limit),
        (result.raw_samples.len(), millis(30))
    );
    Ok(())
}

#[test]
fn a_set_number_of_samples_is_taken_whatever_the_time_limit() -> Result<()> {
    let mut bench = bench_on(Config::cuda()).1.time_limit(Duration::ZERO);
    let result = bench.sample(&mut Candidate::new("", launch(micros(3))), 500)?;
    assert_eq!(result.stop, Stop::SampleLimit);
    assert!((500..508).contains(&result.raw_samples.len()));
    Ok(())
}

#[test]
fn empty_and_very_long_kernels_get_warnings() -> Result<()> {
    let mut bench = bench_on(Config::cuda()).1;
    assert_eq!(
        bench.run(launch(Duration::ZERO))?.warnings,
        [Warning::NearFloor]
    );

    let long = bench.run(launch(millis(3_000)))?;
    assert_reads(&long, millis(3_000));
    assert_eq!(
        (long.stop, &long.warnings[..]),
        (Stop::TimeLimit, &[Warning::FewRounds][..])
    );
    Ok(())
}

#[test]
fn impossible_readings_are_counted_and_left_out() -> Result<()> {
    for millis in [f32::NAN, f32::INFINITY, -1.0] {
        let (simulator, mut bench) = bench_on(Config::cuda());
        simulator.inject(Fault::reading(millis).every(37));
        let result = bench.run(launch(micros(10)))?;
        assert_reads(&result, micros(10));
        assert!(result.quantile(0.0) > micros(9) && result.quantile(1.0) < micros(11));
        assert!(matches!(
            result.warnings[..],
            [Warning::InvalidReadings(1..)]
        ));

        simulator.inject(Fault::reading(millis).forever());
        assert_eq!(failure(bench, micros(10)), ErrorKind::InvalidReading);
    }
    Ok(())
}

fn failure(mut bench: Bench<MockStream>, kernel: impl Into<Kernel>) -> ErrorKind {
    Error::from(bench.run(launch(kernel)).unwrap_err()).kind()
}

#[test]
fn a_kernel_that_faults_or_hangs_is_an_error() {
    let bench = || bench_on(Config::cuda()).1;
    assert_eq!(
        failure(bench(), Kernel::Faulting(micros(5))),
        ErrorKind::DeviceLost
    );
    assert_eq!(
        failure(bench(), Duration::from_secs(3_600)),
        ErrorKind::TimedOut
    );
}

#[test]
fn a_failed_driver_call_gives_an_error_or_the_right_time_and_leaks_nothing() -> Result<()> {
    for nth in (1..2_000).step_by(97) {
        for call in [Call::Record, Call::Launch, Call::Elapsed] {
            let (simulator, mut bench) = bench_on(Config::cuda());
            simulator.inject(Fault::error().on(call).nth(nth));
            if let Ok(result) = bench.run(launch(micros(10))) {
                assert_reads(&result, micros(10));
            }
            simulator.clear_faults();
            assert_reads(&bench.run(launch(micros(20)))?, micros(20));
            drop(bench);
            assert_eq!(simulator.counts().events.live, 0);
        }
    }
    Ok(())
}

#[test]
fn bad_settings_and_streams_and_missing_abilities_are_refused() -> Result<()> {
    let bench = || bench_on(Config::cuda()).1;
    for bench in [
        bench().confidence(1.0),
        bench().confidence(f64::NAN),
        bench().precision(-0.1, Duration::ZERO),
        bench().gate_limit(Duration::MAX),
        bench().fixed_samples(0),
    ] {
        assert_eq!(failure(bench, micros(1)), ErrorKind::InvalidArgument);
    }

    let (gate, flush_l2) = (false, false);
    for abilities in [
        Abilities {
            gate,
            ..Abilities::ALL
        },
        Abilities {
            flush_l2,
            ..Abilities::ALL
        },
    ] {
        let bench = bench_on(Config {
            abilities,
            ..Config::cuda()
        })
        .1;
        assert_eq!(
            failure(bench.mode(Mode::Cold), micros(1)),
            ErrorKind::Unsupported
        );
    }

    let (simulator, bench) = bench_on(Config::cuda());
    let elsewhere = simulator.context(1)?.create_stream()?;
    let refusal = Bench::on(&simulator.context(0)?, elsewhere).unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::WrongContext);
    let stream = bench.stream().clone();
    stream.begin_capture(CaptureMode::Global)?;
    assert_eq!(failure(bench, micros(1)), ErrorKind::Capturing);
    assert_eq!(stream.replay(&stream.end_capture()?)?.len(), 0);
    Ok(())
}

#[test]
fn the_report_shows_what_was_taken_off_and_keeps_a_name_as_text() -> Result<()> {
    let mut candidate = Candidate::new("a\x1b[2J\n", launch(micros(10))).bytes(20_000);
    let report = bench_on(Config::ideal())
        .1
        .measure(&mut candidate)?
        .to_string();
    let lines: Vec<_> = report.lines().take(3).collect();
    assert_eq!(
        lines,
        [
            r"a\u{1b}[2J\n: 10.000 µs net, warm, 2.0 GB/s (simulated)",
            "  interval   10.000 to 10.000 µs, at 95%",
            "  raw        10.000 µs, less 0.000 µs for an empty launch",
        ]
    );
    Ok(())
}

#[test]
fn a_measurement_serializes_in_whole_nanoseconds() -> Result<()> {
    let mut candidate = Candidate::new("copy", launch(micros(10))).bytes(20_000);
    let result = bench_on(Config::ideal()).1.measure(&mut candidate)?;
    assert_eq!(
        (result.mean(), result.uncertainty()),
        (micros(10), Duration::ZERO)
    );
    let json = serde_json::to_value(&result).unwrap();
    assert_eq!(json["name"], "copy");
    assert_eq!(json["interval_ns"], serde_json::json!([10_000, 10_000]));
    assert_eq!(
        [&json["net_ns"], &json["raw_samples_ns"][0]],
        [10_000, 10_000]
    );
    assert_eq!([&json["mode"], &json["stop"]], ["warm", "precise"]);
    assert_eq!(
        json["bytes_per_second"].as_f64().unwrap().round() as u64,
        2_000_000_000
    );
    Ok(())
}
