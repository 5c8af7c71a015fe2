//! Medians and their intervals. No input is empty.
//!
//! Each of `n` independent values lies below the true median with probability ½. So the `k`th
//! smallest and the `k`th largest fail to enclose it with a *risk* of `2 P(Binomial(n, ½) < k)`.

/// Fewer values give no interval at any risk.
const FEWEST_VALUES: usize = 5;

/// A median with its confidence interval.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Median {
    pub(super) value: f64,
    pub(super) low: f64,
    pub(super) high: f64,
    /// If not, there were too few values for the risk, and the interval is their whole range.
    pub(super) is_confident: bool,
}

impl Median {
    /// The median, with the sign test's interval. Where there are too few values for that, it has
    /// Student's, widened to their whole range and by the `tick` that they come in.
    pub(super) fn plain(mut values: Vec<f64>, risk: f64, tick: f64) -> Self {
        values.sort_by(f64::total_cmp);
        let (count, rank) = (values.len(), rank(values.len(), risk));
        let (mut low, mut high) = (values[rank.max(1) - 1], values[count - rank.max(1)]);
        if rank == 0 && count >= FEWEST_VALUES {
            let (mean, squares) = mean_and_squares(&values);
            let reach = student_reach(squares, count, risk) + tick;
            (low, high) = (low.min(mean - reach), high.max(mean + reach));
        }
        Self {
            value: middle(&values),
            low,
            high,
            is_confident: rank > 0 || count >= FEWEST_VALUES,
        }
    }

    /// The mean of the middle half, with Yuen's interval.
    ///
    /// A device's readings cluster on a few levels. A plain median that falls between two jumps from
    /// one to the other, and takes hundreds of rounds to pin down. This one moves smoothly.
    pub(super) fn smooth(mut values: Vec<f64>, risk: f64, tick: f64) -> Self {
        if values.len() < fewest_for_interval(risk) {
            return Self::plain(values, risk, tick);
        }
        let (value, cut) = (smooth_median(&mut values), values.len() / 4);
        let (least, most) = (values[cut], values[values.len() - 1 - cut]);
        let winsorized: Vec<_> = values.iter().map(|each| each.clamp(least, most)).collect();
        let (_, squares) = mean_and_squares(&winsorized);
        // Half of the risk is kept back, since sampling stops when the interval happens to be tight.
        let reach = student_reach(squares, values.len() - 2 * cut, risk / 2.0);
        Self {
            value,
            low: value - reach,
            high: value + reach,
            is_confident: true,
        }
    }

    /// The distance to the interval's farther end.
    pub(super) fn reach(&self) -> f64 {
        (self.value - self.low).max(self.high - self.value)
    }
}

/// The mean, and the sum of the squared distances from it.
fn mean_and_squares(values: &[f64]) -> (f64, f64) {
    let mean = values.iter().sum::<f64>() / values.len() as f64;
    (mean, values.iter().map(|each| (each - mean).powi(2)).sum())
}

/// Half the width of Student's interval for the mean of `count` values.
fn student_reach(squares: f64, count: usize, risk: f64) -> f64 {
    let count = count as f64;
    let standard_error = (squares / (count * (count - 1.0))).sqrt();
    -standard_error * distrs::StudentsT::ppf(risk / 2.0, count - 1.0)
}

/// The largest `k` whose interval keeps within `risk`, or zero if none does.
fn rank(count: usize, risk: f64) -> usize {
    // In logarithms, since the first terms of a long run underflow.
    let mut ln_term = -(count as f64) * std::f64::consts::LN_2;
    let mut tail = 0.0;
    let within_risk = (0..count / 2).take_while(|&below| {
        tail += ln_term.exp();
        ln_term += ((count - below) as f64 / (below + 1) as f64).ln();
        2.0 * tail <= risk
    });
    within_risk.count()
}

/// The fewest values that give an interval at a positive `risk`.
fn fewest_for_interval(risk: f64) -> usize {
    (2.0 / risk).log2().floor() as usize + 1
}

pub(super) fn median(values: &[f64]) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    middle(&sorted)
}

/// Sorts `values`, and returns the mean of the middle half.
pub(super) fn smooth_median(values: &mut [f64]) -> f64 {
    values.sort_by(f64::total_cmp);
    if values.len() < 4 {
        return middle(values);
    }
    let half = &values[values.len() / 4..values.len() - values.len() / 4];
    half.iter().sum::<f64>() / half.len() as f64
}

fn middle(sorted: &[f64]) -> f64 {
    sorted[(sorted.len() - 1) / 2].midpoint(sorted[sorted.len() / 2])
}

/// The median of readings that come in steps of `tick`. A time between two steps reads as either,
/// the nearer more often, so the mean of the readings next to the median tells where it lies.
pub(super) fn median_between_ticks(readings: &[f64], tick: f64) -> f64 {
    let median = median(readings);
    let offsets = readings.iter().map(|reading| reading - median);
    let near = offsets.filter(|offset| offset.abs() < 1.25 * tick);
    median + near.clone().sum::<f64>() / near.count().max(1) as f64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranks_are_those_of_the_sign_test() {
        for (count, expected) in [(1, 0), (5, 0), (6, 1), (9, 2), (20, 6), (100, 40)] {
            assert_eq!(rank(count, 0.05), expected, "{count} values");
        }
        assert_eq!(rank(10_000, 0.05), 4_902);
        for risk in [0.5, 0.05, 0.01, 1e-9] {
            let fewest = fewest_for_interval(risk);
            assert_eq!(rank(fewest, risk), 1, "risk {risk}");
        }
    }

    #[test]
    fn the_interval_holds_the_median_of_a_skewed_distribution_as_often_as_stated() {
        let mut rng = fastrand::Rng::with_seed(1);
        let holds = (0..2_000).filter(|_| {
            let values = (0..17).map(|_| -(1.0 - rng.f64()).ln()).collect();
            let Median { low, high, .. } = Median::plain(values, 0.05, 0.0);
            (low..=high).contains(&std::f64::consts::LN_2)
        });
        // With 17 values the exact share is 95.1%.
        assert!((1_870..=1_935).contains(&holds.count()));
    }

    #[test]
    fn the_smooth_median_settles_between_two_levels_as_surely_as_stated() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut reading = || match rng.u8(..20) {
            0 => -9_000.0,
            1 => 9_000.0,
            level => f64::from(level % 2) * 170.0 - 85.0 + (rng.f64() - 0.5) * 64.0,
        };
        let estimates: Vec<_> = (0..2_000)
            .map(|_| Median::smooth((0..100).map(|_| reading()).collect(), 0.05, 0.0))
            .collect();
        let holds = estimates
            .iter()
            .filter(|estimate| (estimate.low..=estimate.high).contains(&0.0));
        assert!((1_920..=1_980).contains(&holds.count()));
        assert!(estimates.iter().all(|estimate| estimate.reach() < 50.0));
        assert!(Median::plain((0..100).map(|_| reading()).collect(), 0.05, 0.0).reach() > 50.0);
    }

    #[test]
    fn a_few_values_give_students_interval() {
        let five = Median::plain(vec![8.0, 9.0, 10.0, 11.0, 12.0], 0.01, 1.0);
        // The standard error is √0.5, and Student's t for 4 degrees of freedom is 4.604.
        assert!(five.is_confident && (five.reach() - 4.256).abs() < 1e-3);
        assert!(!Median::plain(vec![10.0; 4], 0.01, 1.0).is_confident);
    }

    #[test]
    fn a_median_is_found_between_ticks_and_ignores_outliers() {
        let median = median_between_ticks(&[64.0, 64.0, 96.0, 64.0, 9_000.0], 32.0);
        assert!((median - 72.0).abs() < 1e-9);
        assert!((median_between_ticks(&[100.0, 900.0], 32.0) - 500.0).abs() < 1e-9);
    }
}
