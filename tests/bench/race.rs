use std::time::Duration;

use gputick::Result;
use gputick::bench::{Candidate, Comparison, Mode, Stop, Verdict};
use gputick::mock::{Call, MockStream};

use crate::{assert_reads, bench_on, launch, micros, millis, noisy, quick_config, rng};

/// Twenty candidates, from 1 ms to nearly 5 times that.
fn tiles(race: bool) -> Result<Comparison> {
    let mut candidates: Vec<_> = (0..20)
        .map(|index| {
            Candidate::new(
                "",
                noisy(millis(1) + micros(200) * index, micros(5), index.into()),
            )
        })
        .collect();
    Ok(bench_on(quick_config(0))
        .1
        .race(race)
        .compare(&mut candidates)?)
}

#[test]
fn losers_get_few_samples_unless_the_race_is_off() -> Result<()> {
    let (raced, full) = (tiles(true)?, tiles(false)?);
    assert_eq!((raced.fastest(), full.fastest()), (0, 0));
    assert!(full.measurements().all(|time| time.stop == Stop::Precise));

    let winner = raced.measurement(0).unwrap();
    assert_eq!(winner.stop, Stop::Precise);
    assert!(
        winner.elapsed * 3 < full.measurement(0).unwrap().elapsed,
        "{raced}\n{full}"
    );
    for (index, loser) in raced.measurements().enumerate().skip(1) {
        assert_eq!((loser.stop, loser.raw_samples.len()), (Stop::Lost, 5));
        assert_eq!(
            (raced.verdict(index, 0), raced.verdict(0, index)),
            (Verdict::Slower, Verdict::Faster)
        );
        assert!(loser.net.abs_diff(full.measurement(index).unwrap().net) < micros(5));
        assert_eq!(loser.warnings, []);
    }
    Ok(())
}

#[test]
fn the_time_limit_is_that_of_the_candidates_still_running() -> Result<()> {
    let mut candidates: Vec<_> = (0..10)
        .map(|_| Candidate::new("", launch(micros(20))))
        .collect();
    candidates.push(Candidate::new("", noisy(micros(5), micros(1), 0)));
    let bench = bench_on(quick_config(0))
        .1
        .warm_up(Duration::ZERO)
        .precision(0.0, Duration::ZERO);
    let comparison = bench.time_limit(millis(30)).compare(&mut candidates)?;
    let winner = comparison.measurement(10).unwrap();
    assert!(
        winner.stop == Stop::TimeLimit && winner.elapsed < millis(90),
        "{comparison}"
    );
    Ok(())
}

/// In how many of `races` the true best is dropped. It leads the next by 1%, and `noise` gives
/// each launch a factor.
fn best_dropped(races: u64, noise: fn(&mut fastrand::Rng) -> f64) -> usize {
    let is_dropped = |&seed: &u64| {
        let mut candidates: Vec<_> = (0..6)
            .map(|index| {
                let mut rng = rng(seed * 8 + index);
                let length = micros(20).mul_f64(1.0 + 0.01 * index as f64);
                Candidate::new("", move |stream: &MockStream| {
                    launch(length.mul_f64(noise(&mut rng)))(stream)
                })
            })
            .collect();
        let bench = bench_on(quick_config(seed))
            .1
            .seed(seed)
            .warm_up(Duration::ZERO);
        // A cold batch has one sample, so that no noise averages out within it.
        let mut bench = bench.mode(Mode::Cold).time_limit(millis(6));
        let comparison = bench.compare(&mut candidates).unwrap();
        comparison.measurement(0).unwrap().stop == Stop::Lost
    };
    (0..races).filter(is_dropped).count()
}

#[test]
fn the_true_best_is_dropped_no_more_often_than_the_confidence_allows() {
    let kinds: [fn(&mut fastrand::Rng) -> f64; 3] = [
        |rng| 1.0 + 0.2 * rng.f64(),
        |rng| 1.0 - 0.1 * (1.0 - rng.f64()).ln(),
        // The hardest kind: a few slow samples in a row look like a steady loser.
        |rng| if rng.f64() < 0.45 { 3.0 } else { 1.0 },
    ];
    for noise in kinds {
        let dropped = best_dropped(1_000, noise);
        println!("the true best was dropped in {dropped} of 1,000 races");
        assert!(dropped <= 50);
    }
}

#[test]
fn time_and_launches_grow_linearly_to_a_thousand_candidates() -> Result<()> {
    let cost = |count: u64| -> Result<_> {
        let (simulator, bench) = bench_on(quick_config(0));
        let mut candidates: Vec<_> = (0..count)
            .map(|index| Candidate::new("", launch(micros(5 + index % 10))))
            .collect();
        let comparison = bench.warm_up(Duration::ZERO).compare(&mut candidates)?;
        let winner = comparison.measurement(comparison.fastest()).unwrap();
        assert_reads(winner, micros(5));
        Ok((winner.elapsed, simulator.counts().calls(Call::Launch)))
    };
    let (hundred, thousand) = (cost(100)?, cost(1_000)?);
    println!("100 candidates: {hundred:?}; 1,000: {thousand:?}");
    assert!(thousand.0 < hundred.0 * 12 && thousand.1 < hundred.1 * 12);
    Ok(())
}
