use std::time::Duration;

use gputick::bench::{Candidate, Verdict};
use gputick::mock::{Config, Kernel};
use gputick::{Error, ErrorKind, Result};

use crate::{assert_reads, bench_on, launch, micros, noisy, quick_config};

#[test]
fn verdicts_follow_the_true_times() -> Result<()> {
    let mut candidates = [10_200, 10_000, 30_000]
        .map(|nanos| Candidate::new(nanos.to_string(), launch(Duration::from_nanos(nanos))));
    let comparison = bench_on(Config::cuda()).1.compare(&mut candidates)?;
    assert_eq!(comparison.fastest(), 1);
    assert_eq!(comparison.verdict(1, 0), Verdict::Faster);
    assert_eq!(comparison.verdict(2, 0), Verdict::Slower);
    assert_eq!(comparison.verdict(0, 0), Verdict::Indistinguishable);
    assert!(
        comparison
            .difference(1, 2)
            .unwrap()
            .interval
            .contains(&-20_000)
    );
    assert_reads(comparison.measurement(2).unwrap(), micros(30));

    let none = bench_on(Config::cuda()).1.compare::<Error>(&mut []);
    assert_eq!(
        Error::from(none.unwrap_err()).kind(),
        ErrorKind::InvalidArgument
    );
    Ok(())
}

/// Over `seeds` runs, how often any of `count` copies of a noisy kernel is told from another, on a
/// device that is slowing down.
fn false_verdicts(count: usize, confidence: f64, seeds: u64) -> usize {
    let is_false = |&seed: &u64| {
        let (simulator, bench) = bench_on(quick_config(seed));
        let began = simulator.now();
        let slow_down = |_: &_| {
            simulator.set_speed(
                0,
                1.0 / (1.0 + (simulator.now() - began).as_secs_f64() / 2.0),
            );
            Ok(())
        };
        let mut copies: Vec<_> = (0..count as u64)
            .map(|copy| {
                Candidate::new("", noisy(micros(10), micros(1), seed * 32 + copy)).setup(slow_down)
            })
            .collect();
        let mut bench = bench
            .seed(seed)
            .confidence(confidence)
            .time_limit(micros(20_000));
        let comparison = bench.compare(&mut copies).unwrap();
        (0..count).any(|a| (0..a).any(|b| comparison.verdict(a, b) != Verdict::Indistinguishable))
    };
    let wrong = (0..seeds).filter(is_false).count();
    println!("{count} alike: a false verdict in {wrong} of {seeds} runs, at {confidence}");
    wrong
}

#[test]
fn a_kernel_is_indistinguishable_from_itself_at_the_stated_confidence() {
    let wrong = false_verdicts(2, 0.95, 300);
    assert!(wrong <= 15, "{wrong} of 300");
}

#[test]
fn the_confidence_holds_for_all_pairs_at_once() {
    let wrong = false_verdicts(5, 0.8, 100);
    assert!(wrong <= 20, "{wrong} of 100");
    let wrong = false_verdicts(20, 0.95, 200);
    assert!(wrong <= 10, "{wrong} of 200");
}

#[test]
fn each_candidate_is_warm_although_the_other_evicts_it() -> Result<()> {
    let bytes = 48_000_000;
    let mut candidates = [1, 2].map(|buffer| {
        Candidate::new("", launch(Kernel::Read { buffer, bytes })).setup(launch(micros(6_000)))
    });
    for result in bench_on(Config::cuda())
        .1
        .compare(&mut candidates)?
        .measurements()
    {
        assert!(
            result.quantile(1.0).abs_diff(micros(8)) < micros(1),
            "{result}"
        );
    }
    Ok(())
}
