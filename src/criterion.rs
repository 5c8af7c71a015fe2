//! GPU time in an ordinary `cargo bench`, with criterion 0.8.
//!
//! ```no_run
//! use std::time::Duration;
//! use criterion::Criterion;
//! use gputick::bench::Candidate;
//! use gputick::criterion::BenchGpu;
//! use gputick::{AnyStream, Bench, Device, Stream};
//!
//! let mut bench = Bench::new(&gputick::default_device()?.context()?)?;
//! let spin = |stream: &AnyStream| stream.spin(Duration::from_micros(10));
//!
//! let mut criterion = Criterion::default().configure_from_args();
//! let mut group = criterion.benchmark_group("kernels");
//! group.bench_gpu(&mut bench, Candidate::new("spin", spin));
//! # Ok::<(), gputick::Error>(())
//! ```

use std::fmt::Display;
use std::mem::discriminant;
use std::time::Duration;

use ::criterion::BenchmarkGroup;
use ::criterion::measurement::WallTime;

use crate::bench::{Candidate, Warning};
use crate::{Bench, Stream};

/// Adds GPU benchmarks to a criterion group.
pub trait BenchGpu {
    /// Benchmarks `candidate` under its name, to which ` (simulated)` is added on a simulator.
    ///
    /// Criterion chooses the numbers of iterations, and each counts as the median
    /// [net time](crate::bench::Measurement::net) of that many samples. The floor that was taken
    /// off, and each kind of warning, go to standard error.
    ///
    /// # Panics
    /// If the work or its timing fails, since criterion has no other way to hear of that.
    fn bench_gpu<S: Stream + Clone, E: Display>(
        &mut self,
        bench: &mut Bench<S>,
        candidate: Candidate<'_, S, E>,
    ) -> &mut Self;
}

impl BenchGpu for BenchmarkGroup<'_, WallTime> {
    fn bench_gpu<S: Stream + Clone, E: Display>(
        &mut self,
        bench: &mut Bench<S>,
        mut candidate: Candidate<'_, S, E>,
    ) -> &mut Self {
        let mut name = candidate.name().to_owned();
        if bench.stream().domain().device().simulated {
            name += " (simulated)";
        }
        let (mut floor, mut warnings) = (None, Vec::new());
        self.bench_function(&name, |bencher| {
            bencher.iter_custom(|iterations| {
                let measurement = bench
                    .sample(&mut candidate, iterations as usize)
                    .unwrap_or_else(|error| panic!("{}: {error}", name.escape_debug()));
                floor = Some((measurement.mode, measurement.floor));
                for warning in measurement.warnings {
                    let is_new = |seen| discriminant(seen) != discriminant(&warning);
                    // Criterion makes its own interval.
                    if warning != Warning::FewRounds && warnings.iter().all(is_new) {
                        warnings.push(warning);
                    }
                }
                // Criterion refuses a time of zero.
                (measurement.net.max(Duration::from_nanos(1))).mul_f64(iterations as f64)
            });
        });

        let name = name.escape_debug();
        if let Some((mode, floor)) = floor {
            eprintln!("{name}: {mode}, net of {floor:.2?} for an empty launch");
        }
        for warning in warnings {
            eprintln!("{name}: warning: {warning}");
        }
        self
    }
}
