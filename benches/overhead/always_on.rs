//! How much a profiler that is left on slows a whole program.
//!
//! Host speed wanders by far more than 1% in a second. So bare and profiled blocks of a few
//! milliseconds alternate, and the figure is the mean of the middle 80% of their ratios.

use std::time::Duration;

use gputick::cuda::{CudaContext, CudaStream};
use gputick::{Context, Profiler, Sampling, Stream, Track};

use crate::cupti::Cupti;
use crate::launch;
use crate::report::{Outcome, Report, nanos_of};

/// A step enqueues its kernels, waits for them, and collects.
#[derive(Clone, Copy)]
struct Load {
    name: &'static str,
    kernels: usize,
    work: Duration,
}

const DEVICE_BOUND: Load = Load {
    name: "10 µs kernels",
    kernels: 500,
    work: Duration::from_micros(10),
};
const HOST_BOUND: Load = Load {
    name: "empty kernels",
    kernels: 1_000,
    work: Duration::ZERO,
};
const TEN_SPANS: Load = Load {
    name: "ten spans in a 5 ms step",
    kernels: 10,
    work: Duration::from_micros(500),
};

impl Load {
    /// Not inlined, so that bare and profiled blocks run the same code at the same addresses.
    #[inline(never)]
    fn step(self, stream: &CudaStream, track: Option<&Track>) {
        for _ in 0..self.kernels {
            let _span = track.map(|track| track.span("kernel"));
            launch(stream, self.work);
        }
        stream.synchronize().unwrap();
    }

    /// The slowdown of `profiled`, which returns its own time, and the standard error, in percent.
    fn slowdown(
        self,
        stream: &CudaStream,
        pairs: usize,
        mut profiled: impl FnMut() -> f64,
    ) -> (f64, f64) {
        let bare = || nanos_of(|| self.step(stream, None));
        let mut ratios: Vec<f64> = (0..pairs)
            .map(|pair| {
                if pair % 2 == 0 {
                    profiled() / bare()
                } else {
                    bare().recip() * profiled()
                }
            })
            .map(|ratio| (ratio - 1.0) * 100.0)
            .collect();
        ratios.sort_by(f64::total_cmp);
        let middle = &ratios[pairs / 10..pairs - pairs / 10];
        let count = middle.len() as f64;
        let mean = middle.iter().sum::<f64>() / count;
        let squares = middle
            .iter()
            .map(|ratio| (ratio - mean).powi(2))
            .sum::<f64>();
        (mean, squares.sqrt() / count)
    }
}

pub(crate) fn run(report: &mut Report, context: &CudaContext) -> Outcome {
    if !report.section("always on: slowdown of the whole program") {
        return Ok(());
    }
    let stream = context.create_stream()?;
    // The bare blocks are half of the time, so half of 1% of it all is 1% of the profiled blocks.
    let budget = Sampling::Budget(0.01 / 2.0);
    for (load, sampling, setting) in [
        (DEVICE_BOUND, budget, "1% budget"),
        (HOST_BOUND, budget, "1% budget"),
        (HOST_BOUND, Sampling::Off, "switched off"),
        (TEN_SPANS, Sampling::All, "all timed"),
    ] {
        let profiler = Profiler::builder(context).sampling(sampling).build()?;
        let track = profiler.track("bench", &stream)?;
        let (percent, error) = load.slowdown(&stream, 1_000, || {
            nanos_of(|| {
                load.step(&stream, Some(&track));
                profiler.collect();
            })
        });
        let counts = profiler.counts();
        let timed = counts.delivered as f64 / counts.begun.max(1) as f64 * 100.0;
        let cells = [
            ("%", percent, Some(1.0)),
            ("% standard error", error, None),
            ("% timed", timed, None),
        ];
        report.row(&format!("{}, {setting}", load.name), &cells);
    }

    // Last, since CUPTI stays attached to the process.
    let cupti = match Cupti::load() {
        Ok(cupti) => cupti,
        Err(error) => {
            eprintln!("skipped CUPTI: {error}");
            return Ok(());
        }
    };
    for load in [DEVICE_BOUND, HOST_BOUND] {
        let (percent, error) = load.slowdown(&stream, 60, || {
            cupti.start();
            // The first step after a start pays for setting up.
            let [_, nanos] = [(); 2].map(|()| {
                nanos_of(|| {
                    load.step(&stream, None);
                    cupti.flush();
                })
            });
            cupti.stop();
            nanos
        });
        let cells = [("%", percent, None), ("% standard error", error, None)];
        report.row(&format!("{}, CUPTI on every kernel", load.name), &cells);
    }
    Ok(())
}
