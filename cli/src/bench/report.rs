//! A measurement as JSON, and as a picture.

use std::time::Duration;

use gputick::DeviceInfo;
use gputick::bench::{Measurement, Stop};
use serde::Serialize;

const MAX_BINS: u128 = 10;
const BAR_WIDTH: usize = 40;

#[derive(Serialize)]
pub(super) struct Json<'a> {
    device: &'a str,
    kernel: &'a str,
    mode: String,
    net_ns: u128,
    raw_ns: u128,
    floor_ns: u128,
    interval_ns: [u128; 2],
    confidence: f64,
    quantiles_ns: Quantiles,
    samples: usize,
    launches_per_sample: u32,
    stop: Stop,
    elapsed_ns: u128,
    bytes_per_second: Option<f64>,
    flops_per_second: Option<f64>,
    warnings: Vec<String>,
    raw_samples_ns: Vec<u128>,
}

#[derive(Serialize)]
struct Quantiles {
    min: u128,
    p5: u128,
    p50: u128,
    p95: u128,
    max: u128,
}

impl<'a> Json<'a> {
    pub(super) fn new(device: &'a DeviceInfo, result: &'a Measurement) -> Self {
        let [min, p5, p50, p95, max] =
            [0.0, 0.05, 0.5, 0.95, 1.0].map(|at| result.quantile(at).as_nanos());
        Self {
            device: &device.name,
            kernel: &result.name,
            mode: result.mode.to_string(),
            net_ns: result.net.as_nanos(),
            raw_ns: result.raw.as_nanos(),
            floor_ns: result.floor.as_nanos(),
            interval_ns: [result.interval.start(), result.interval.end()].map(Duration::as_nanos),
            confidence: result.confidence,
            quantiles_ns: Quantiles {
                min,
                p5,
                p50,
                p95,
                max,
            },
            samples: result.raw_samples.len(),
            launches_per_sample: result.launches_per_sample,
            stop: result.stop,
            elapsed_ns: result.elapsed.as_nanos(),
            bytes_per_second: result.bytes_per_second(),
            flops_per_second: result.operations_per_second(),
            warnings: result.warnings.iter().map(ToString::to_string).collect(),
            raw_samples_ns: result.raw_samples.iter().map(Duration::as_nanos).collect(),
        }
    }
}

/// The samples' net times, a bar for each range. The slowest 2% share the last bar, so that one
/// outlier cannot flatten the rest. No range is narrower than the device's `tick`.
pub(super) fn histogram(result: &Measurement, tick: Duration) -> String {
    let (fastest, most) = (result.quantile(0.0), result.quantile(0.98));
    let step = (tick / result.launches_per_sample).as_nanos().max(1);
    // Readings lie on whole steps but for a nanosecond of rounding, so each counts as the nearest.
    let steps_to = |net: Duration| (net.saturating_sub(fastest).as_nanos() + step / 2) / step;
    let steps_per_bin = steps_to(most) / MAX_BINS + 1;
    let last = (steps_to(most) / steps_per_bin) as usize;

    let mut counts = vec![0_usize; last + 1];
    for raw in &result.raw_samples {
        let bin = (steps_to(raw.saturating_sub(result.floor)) / steps_per_bin) as usize;
        counts.resize(counts.len().max(bin.min(last + 1) + 1), 0);
        counts[bin.min(last + 1)] += 1;
    }
    let tallest = counts.iter().copied().max().unwrap_or(1);
    let rows = counts.iter().enumerate().map(|(bin, count)| {
        let from = (fastest.as_nanos() + bin as u128 * steps_per_bin * step) as f64 / 1e3;
        let label = format!("{}{from:.3} µs", if bin > last { "≥ " } else { "" });
        let bar = "█".repeat((count * BAR_WIDTH).div_ceil(tallest));
        format!("{label:>15}  {bar:BAR_WIDTH$}  {count}")
    });
    rows.collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use gputick::mock::{Config, Simulator};
    use gputick::{Bench, Stream};

    use super::*;

    #[test]
    fn the_histogram_counts_every_sample_and_sets_an_outlier_apart() {
        let context = Simulator::new(Config::ideal()).context(0).unwrap();
        let mut bench = Bench::new(&context).unwrap();
        let mut result = bench
            .run(|stream| stream.spin(Duration::from_micros(10)))
            .unwrap();
        let samples = [
            (10_000, 20),
            (10_031, 39),
            (10_033, 1),
            (10_096, 10),
            (900_000, 1),
        ];
        result.raw_samples = (samples.iter())
            .flat_map(|&(nanos, count)| vec![Duration::from_nanos(nanos); count])
            .collect();

        let picture = histogram(&result, Duration::from_nanos(32));
        let rows = picture.lines().map(|row| {
            let words: Vec<_> = row
                .split_whitespace()
                .filter(|word| !word.contains('█'))
                .collect();
            (words.join(" "), row.matches('█').count())
        });
        let expected = [
            ("10.000 µs 20", 20),
            ("10.032 µs 40", 40),
            ("10.064 µs 0", 0),
            ("10.096 µs 10", 10),
            ("≥ 10.128 µs 1", 1),
        ];
        assert!(
            rows.eq(expected.map(|(text, bar)| (text.to_owned(), bar))),
            "{picture}"
        );
    }
}
