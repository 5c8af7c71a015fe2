use std::panic::{AssertUnwindSafe, catch_unwind};

use gputick::bench::{BenchError, Candidate, Mode, Warning};
use gputick::mock::{Call, Config, Fault, MockStream};
use gputick::{Result, Stream};

use crate::{assert_reads, bench_on, launch, micros, millis, quick_config};

#[test]
fn a_slow_host_is_not_in_the_time() -> Result<()> {
    for (_, config) in Config::presets() {
        for sleep in [millis(1), millis(60)] {
            let (simulator, mut bench) = bench_on(config.clone());
            let result = bench.run(|stream| {
                simulator.advance(sleep);
                launch(micros(10))(stream)
            })?;
            assert_reads(&result, micros(10));
            assert_eq!(result.warnings, []);
        }
    }
    Ok(())
}

#[test]
fn work_that_synchronizes_is_let_through_and_the_result_says_so() -> Result<()> {
    let bench = bench_on(Config::cuda()).1;
    let result = bench.time_limit(millis(300)).run(|stream| {
        launch(micros(10))(stream)?;
        stream.synchronize()
    })?;
    assert_eq!(
        result.warnings[..2],
        [Warning::Ungated, Warning::GateTimedOut(2)]
    );
    assert!(result.net >= micros(10) && result.elapsed < millis(310));
    assert!(result.to_string().contains("the gate timed out"));
    Ok(())
}

#[test]
fn launches_that_block_are_named_and_the_work_is_not_blamed() -> Result<()> {
    let (simulator, bench) = bench_on(Config::cuda());
    // No launch returns before a gate's limit has run out.
    simulator.inject(Fault::pause_after(millis(2)).on(Call::Launch).forever());
    let result = bench.gate_limit(millis(1)).run(launch(micros(10)))?;
    assert_eq!(
        result.warnings[..2],
        [Warning::BlockingLaunches, Warning::Ungated]
    );
    let report = result.to_string();
    assert!(report.contains("CUDA_LAUNCH_BLOCKING") && !report.contains("do not wait"));
    Ok(())
}

#[test]
fn a_candidate_that_synchronizes_costs_only_itself_the_gate() -> Result<()> {
    let comparison = bench_on(Config::cuda()).1.compare(&mut [
        Candidate::new("waits", |stream| {
            launch(micros(20))(stream).and_then(|()| stream.synchronize())
        }),
        Candidate::new("enqueues", launch(micros(10))),
    ])?;
    let [waits, enqueues] = [0, 1].map(|index| comparison.measurement(index).unwrap());
    assert_eq!(
        (waits.warnings[0], &enqueues.warnings[..]),
        (Warning::Ungated, &[][..])
    );
    assert_reads(enqueues, micros(10));
    Ok(())
}

#[test]
fn one_stall_costs_only_its_round() -> Result<()> {
    let (simulator, mut bench) = bench_on(Config::cuda());
    let mut stall_at = Some(simulator.now() + millis(3));
    let result = bench.run(|stream| {
        if stall_at.take_if(|at| simulator.now() > *at).is_some() {
            simulator.advance(millis(500));
        }
        launch(micros(10))(stream)
    })?;
    assert_reads(&result, micros(10));
    assert!(result.quantile(1.0) < micros(11));
    assert_eq!(result.warnings, [Warning::GateTimedOut(1)]);
    Ok(())
}

#[test]
fn batches_stay_within_the_drivers_queue() -> Result<()> {
    // With the default depth the first plan fits. With a shallow one, the second does.
    let timed_out = [Warning::GateTimedOut(1)];
    for (launches, queue_depth, warnings) in
        [(40, 1024, &[][..]), (400, 1024, &[]), (30, 64, &timed_out)]
    {
        let mut bench = bench_on(Config {
            queue_depth,
            ..Config::cuda()
        })
        .1;
        let result =
            bench.run(|stream| (0..launches).try_for_each(|_| launch(micros(1))(stream)))?;
        assert_eq!(result.warnings, warnings);
        // Each launch after the first adds its dispatch of 1.5 µs.
        let truth = micros(1) + micros(5) * (launches - 1) / 2;
        assert!(result.net.abs_diff(truth) < truth / 100, "{result}");
    }
    Ok(())
}

#[test]
fn lead_ins_of_many_launches_do_not_overfill_the_drivers_queue() -> Result<()> {
    for (mode, launches) in [
        (Mode::Warm, 340),
        (Mode::Warm, 510),
        (Mode::Cold, 1_000),
        (Mode::BackToBack, 200),
    ] {
        let work = |stream: &MockStream| (0..launches).try_for_each(|_| launch(micros(1))(stream));
        let mut bench = bench_on(quick_config(0)).1.mode(mode);
        let comparison = bench.compare(&mut ["a", "b"].map(|name| Candidate::new(name, work)))?;
        let is_clean = comparison
            .measurements()
            .all(|time| time.warnings.is_empty());
        assert!(is_clean, "{comparison}");
    }
    Ok(())
}

#[test]
fn a_panic_or_an_error_opens_the_gate_at_once_and_reaches_the_caller() -> Result<()> {
    let (simulator, mut bench) = bench_on(Config::cuda());
    for panics in [true, false] {
        let mut last = None;
        let work = |stream: &MockStream| {
            let is_held = last
                .insert(stream.launch(micros(10)).unwrap())
                .interval()
                .is_none();
            assert!(!(is_held && panics), "the work's own panic");
            if is_held {
                Err("the work's own error")
            } else {
                Ok(())
            }
        };
        match catch_unwind(AssertUnwindSafe(|| bench.run(work))) {
            Ok(outcome) => assert_eq!(outcome, Err(BenchError::Work("the work's own error"))),
            Err(_) => assert!(panics),
        }
        assert!(last.unwrap().end() - simulator.now() < micros(100));
        assert_reads(&bench.run(launch(micros(10)))?, micros(10));
    }
    Ok(())
}
