//! `Bench` on the mock, which knows each kernel's true time.

#![cfg(feature = "mock")]

mod baseline;
mod comparison;
#[cfg(feature = "criterion")]
mod criterion;
mod failures;
mod fixed;
mod gates;
mod measurement;
mod race;
mod ranking;
mod steadiness;

use std::time::Duration;

use gputick::bench::Measurement;
use gputick::mock::{Config, Kernel, MockStream, Simulator};
use gputick::{Bench, Result};

const fn micros(count: u64) -> Duration {
    Duration::from_micros(count)
}

const fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

fn bench_on(config: Config) -> (Simulator, Bench<MockStream>) {
    let simulator = Simulator::new(config);
    let bench = Bench::new(&simulator.context(0).unwrap()).unwrap();
    (simulator, bench)
}

/// An H100 on which a poll takes longer, so that many runs simulate quickly.
fn quick_config(seed: u64) -> Config {
    let mut config = Config::cuda();
    (config.seed, config.costs.query) = (seed, micros(20));
    config
}

fn launch(kernel: impl Into<Kernel>) -> impl Fn(&MockStream) -> Result<()> + Copy {
    let kernel = kernel.into();
    move |stream| stream.launch(kernel).map(drop)
}

/// Neighbouring seeds would give streams that depend on each other, so this forks.
fn rng(seed: u64) -> fastrand::Rng {
    fastrand::Rng::with_seed(seed).fork()
}

/// Work of `length`, and at random up to `spread` more.
fn noisy(length: Duration, spread: Duration, seed: u64) -> impl FnMut(&MockStream) -> Result<()> {
    let mut rng = rng(seed);
    move |stream| launch(length + spread.mul_f64(rng.f64()))(stream)
}

#[track_caller]
fn assert_reads(measurement: &Measurement, truth: Duration) {
    let slack = Duration::from_nanos(40) + truth / 10_000;
    assert!(measurement.net.abs_diff(truth) <= slack, "{measurement}");
}
