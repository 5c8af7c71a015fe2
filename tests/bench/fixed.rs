//! Processes that time a collective must all make the same launches.

use std::cell::RefCell;
use std::time::Duration;

use gputick::Result;
use gputick::bench::{Candidate, Mode};
use gputick::mock::{Fault, MockStream, Simulator};

use crate::{bench_on, launch, micros, millis, noisy, quick_config};

/// Which candidate each launch was of, on a rank where `trouble` runs with the launch's number.
fn launches(mode: Mode, length: Duration, trouble: fn(&Simulator, usize)) -> Result<Vec<u32>> {
    let (simulator, mut bench) = bench_on(quick_config(length.as_micros() as u64));
    // What a rank timed before must not matter either.
    bench.run(launch(length))?;
    let log = RefCell::new(Vec::new());
    let mut candidates = [1, 2, 5].map(|scale| {
        let (log, simulator) = (&log, &simulator);
        let mut work = noisy(length * scale, length / 10, scale.into());
        Candidate::new("", move |stream: &MockStream| {
            log.borrow_mut().push(scale);
            trouble(simulator, log.borrow().len());
            work(stream)
        })
    });
    let comparison = bench
        .mode(mode)
        .fixed_samples(12)
        .compare(&mut candidates)?;
    assert_eq!(comparison.fastest(), 0);
    assert_eq!(
        comparison
            .measurements()
            .map(|time| time.raw_samples.len())
            .max(),
        Some(12)
    );
    Ok(log.take())
}

#[test]
fn fixed_samples_fix_the_number_and_order_of_launches() -> Result<()> {
    let stall = |simulator: &Simulator, launch| {
        if launch == 20 {
            simulator.advance(millis(500));
        }
    };
    let bad_reading = |simulator: &Simulator, launch| {
        if launch == 30 {
            simulator.inject(Fault::reading(f32::NAN));
        }
    };
    for mode in [Mode::Warm, Mode::Cold, Mode::BackToBack] {
        let first_rank = launches(mode, micros(5), |_, _| ())?;
        assert_eq!(launches(mode, millis(3), |_, _| ())?, first_rank);
        assert_eq!(launches(mode, micros(7), stall)?, first_rank);
        assert_eq!(launches(mode, micros(9), bad_reading)?, first_rank);
    }
    Ok(())
}
