//! Work that fails, hangs, goes to another stream or is interrupted.

use std::time::Duration;

use gputick::bench::{BenchError, Candidate, Mode, Stop, Verdict};
use gputick::mock::{Config, Fault, Kernel, MockStream};
use gputick::{Context, Error, ErrorKind, Result};

use crate::{assert_reads, bench_on, launch, micros, millis, quick_config};

const HANG: Kernel = Kernel::Fixed(Duration::from_secs(86_400));

/// Work of 10 µs, whose `nth` launch is `kernel` instead.
fn turns_into(kernel: Kernel, nth: u32) -> impl FnMut(&MockStream) -> Result<()> {
    let mut call = 0;
    move |stream| {
        call += 1;
        launch(if call == nth {
            kernel
        } else {
            micros(10).into()
        })(stream)
    }
}

#[test]
fn work_that_enqueues_nothing_on_its_stream_is_an_error() -> Result<()> {
    for config in [
        Config::cuda(),
        Config::hip(),
        Config::early_hip(),
        Config::batching(),
    ] {
        for mode in [Mode::Warm, Mode::Cold, Mode::BackToBack] {
            let (simulator, bench) = bench_on(config.clone());
            let (mut bench, other) = (bench.mode(mode), simulator.context(0)?.create_stream()?);
            let elsewhere = bench.run(|_| launch(micros(10))(&other));
            let nothing = bench.sample(&mut Candidate::new("", |_| Ok(())), 1);
            for error in [elsewhere, nothing].map(|outcome| Error::from(outcome.unwrap_err())) {
                assert_eq!(error.kind(), ErrorKind::InvalidArgument);
                assert!(
                    error
                        .to_string()
                        .contains("nothing was enqueued on this stream")
                );
            }
        }
    }
    Ok(())
}

#[test]
fn a_candidate_that_enqueues_nothing_does_not_win() -> Result<()> {
    let comparison = bench_on(Config::cuda()).1.compare(&mut [
        Candidate::new("nothing", |_| Ok(())),
        Candidate::new("kernel", launch(micros(10))),
    ])?;
    assert!(comparison.failure(0).is_some());
    assert_eq!(comparison.fastest(), 1);
    assert_eq!(comparison.measurement(1).unwrap().stop, Stop::Precise);
    Ok(())
}

#[test]
fn one_of_twenty_fails_under_its_name_and_the_rest_are_ranked() {
    // The last of these comes after the bad candidate, the fastest, has beaten the others.
    for good_calls in [0, 1, 30, 70] {
        let mut candidates: Vec<_> = (0..20)
            .map(|index| {
                let mut calls = 0;
                Candidate::new(format!("tile {index}"), move |stream: &MockStream| {
                    calls += 1;
                    if index == 7 && calls > good_calls {
                        return Err("too many registers");
                    }
                    let length = if index == 7 { 5 } else { 30 - index };
                    launch(micros(length))(stream).map_err(|_| "the mock failed")
                })
            })
            .collect();
        let mut bench = bench_on(quick_config(0)).1.warm_up(Duration::ZERO);
        let comparison = bench.compare(&mut candidates).unwrap();

        assert_eq!(
            comparison.failure(7),
            Some(&BenchError::Work("too many registers"))
        );
        assert_eq!(
            (comparison.measurement(7), comparison.verdict(7, 0)),
            (None, Verdict::Failed)
        );
        let order: Vec<_> = comparison.ranking().iter().map(|line| line.index).collect();
        let expected: Vec<_> = (0..20)
            .rev()
            .filter(|&index| index != 7)
            .chain([7])
            .collect();
        assert_eq!(order, expected);
        assert_eq!(comparison.measurement(19).unwrap().stop, Stop::Precise);
        assert!(
            comparison
                .to_string()
                .contains("failed   tile 7\n        error: too many registers")
        );
    }
}

#[test]
fn a_candidate_with_bad_readings_fails_alone() -> Result<()> {
    let (simulator, bench) = bench_on(quick_config(0));
    let before_each_batch = simulator.clone();
    let mut bench = bench.interrupt_when(move || {
        before_each_batch.clear_faults();
        false
    });
    let comparison = bench.compare(&mut [
        Candidate::new("bad", |stream| {
            simulator.inject(Fault::reading(f32::NAN).forever());
            launch(micros(5))(stream)
        }),
        Candidate::new("good", launch(micros(10))),
    ])?;
    let error = Error::from(comparison.failure(0).unwrap().clone());
    assert_eq!(error.kind(), ErrorKind::InvalidReading);
    assert_reads(
        comparison.measurement(comparison.fastest()).unwrap(),
        micros(10),
    );
    Ok(())
}

#[test]
fn if_all_fail_the_first_error_comes_out_unchanged() {
    let mut candidates = [1, 2].map(|code| Candidate::new("", move |_: &MockStream| Err(code)));
    let outcome = bench_on(Config::cuda()).1.compare(&mut candidates);
    assert_eq!(outcome.unwrap_err(), BenchError::Work(1));
}

#[test]
fn a_candidate_that_kills_the_device_ends_the_run_and_is_named() {
    let fault = Kernel::Faulting(micros(1));
    for (kernel, kind) in [(fault, ErrorKind::DeviceLost), (HANG, ErrorKind::TimedOut)] {
        for nth in [1, 3, 20] {
            let bench = bench_on(quick_config(0)).1.warm_up(Duration::ZERO);
            let outcome = bench.launch_limit(millis(50)).compare(&mut [
                Candidate::new("good", launch(micros(10))),
                Candidate::new("killer", turns_into(kernel, nth)),
            ]);
            let Err(BenchError::Fatal { index: 1, error }) = outcome else {
                panic!("{outcome:?}");
            };
            assert_eq!(error.kind(), kind);
            assert!(error.to_string().contains("\"killer\""), "{error}");
        }
    }
}

#[test]
fn the_launch_limit_holds_for_every_launch() {
    for nth in [1, 2, 3, 50, 150] {
        let (simulator, bench) = bench_on(quick_config(0));
        let began = simulator.now();
        let outcome = bench.launch_limit(millis(100)).run(turns_into(HANG, nth));
        assert_eq!(
            Error::from(outcome.unwrap_err()).kind(),
            ErrorKind::TimedOut
        );
        assert!((millis(100)..millis(120)).contains(&(simulator.now() - began)));
    }
}

#[test]
fn a_run_can_be_interrupted_between_batches_and_during_a_long_launch() {
    for kernel in [micros(10).into(), HANG] {
        let (simulator, bench) = bench_on(quick_config(0));
        let (clock, at) = (simulator.clone(), simulator.now() + millis(5));
        let mut candidates = [0, 1].map(|_| Candidate::new("", launch(kernel)));
        let outcome = bench
            .interrupt_when(move || clock.now() > at)
            .compare(&mut candidates);
        assert!(
            matches!(outcome, Err(BenchError::Timing(error)) if error.kind() == ErrorKind::Interrupted)
        );
        assert!(simulator.now() - at < millis(20));
    }
}
