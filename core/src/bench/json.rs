//! How results serialize. Times are whole nanoseconds, and warnings and errors are sentences.

use std::fmt::Display;
use std::time::Duration;

use serde::{Serialize, Serializer};

use super::{Comparison, Measurement, Mode, Standing, Stop, Verdict};

fn nanos(time: Duration) -> u64 {
    time.as_nanos() as u64
}

impl Serialize for Measurement {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Fields<'a> {
            name: &'a str,
            mode: Mode,
            net_ns: u64,
            raw_ns: u64,
            floor_ns: u64,
            interval_ns: [u64; 2],
            confidence: f64,
            quantiles_ns: Quantiles,
            samples: usize,
            launches_per_sample: u32,
            stop: Stop,
            elapsed_ns: u64,
            bytes_per_second: Option<f64>,
            flops_per_second: Option<f64>,
            warnings: Vec<String>,
            simulated: bool,
            raw_samples_ns: Vec<u64>,
        }

        #[derive(Serialize)]
        struct Quantiles {
            min: u64,
            p5: u64,
            p50: u64,
            p95: u64,
            max: u64,
        }

        let [min, p5, p50, p95, max] =
            [0.0, 0.05, 0.5, 0.95, 1.0].map(|at| nanos(self.quantile(at)));
        let fields = Fields {
            name: &self.name,
            mode: self.mode,
            net_ns: nanos(self.net),
            raw_ns: nanos(self.raw),
            floor_ns: nanos(self.floor),
            interval_ns: [*self.interval.start(), *self.interval.end()].map(nanos),
            confidence: self.confidence,
            quantiles_ns: Quantiles {
                min,
                p5,
                p50,
                p95,
                max,
            },
            samples: self.raw_samples.len(),
            launches_per_sample: self.launches_per_sample,
            stop: self.stop,
            elapsed_ns: nanos(self.elapsed),
            bytes_per_second: self.bytes_per_second(),
            flops_per_second: self.operations_per_second(),
            warnings: self.warnings.iter().map(ToString::to_string).collect(),
            simulated: self.simulated,
            raw_samples_ns: self.raw_samples.iter().copied().map(nanos).collect(),
        };
        fields.serialize(serializer)
    }
}

impl<E: Display> Serialize for Standing<'_, E> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Fields<'a> {
            index: usize,
            name: &'a str,
            place: Option<usize>,
            ratio: Option<f64>,
            verdict: Verdict,
            error: Option<String>,
            measurement: Option<&'a Measurement>,
        }

        let fields = Fields {
            index: self.index,
            name: self.name,
            place: self.place,
            ratio: self.ratio,
            verdict: self.verdict,
            error: self.outcome.err().map(|error| format!("{error:#}")),
            measurement: self.outcome.ok(),
        };
        fields.serialize(serializer)
    }
}

impl<E: Display> Serialize for Comparison<E> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Fields<T> {
            fastest: usize,
            ranking: T,
        }

        let (fastest, ranking) = (self.fastest(), self.ranking());
        Fields { fastest, ranking }.serialize(serializer)
    }
}
