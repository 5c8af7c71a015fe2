//! A measurement as a picture.

use std::time::Duration;

use gputick::bench::Measurement;

const MAX_BINS: u128 = 10;
const BAR_WIDTH: usize = 40;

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
    for net in result.samples() {
        let bin = (steps_to(net) / steps_per_bin) as usize;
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
