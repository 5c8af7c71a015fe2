//! Tells whether a candidate's samples have one speed. Times are in nanoseconds.

use std::time::Duration;

use super::measurement::nanos;
use super::readings::Readings;
use super::{Warning, stats};

/// A shift counts from this share of the time, however fine the precision that was asked for.
const MIN_SHIFT: f64 = 0.02;
/// In fewer rounds, noise often looks like a shift.
const ROUNDS_FOR_SHIFT: usize = 16;
/// Two speeds count as different from this share of the time.
const MIN_STEP: f64 = 0.05;
/// Samples that spread over this share of the time mix speeds, even with no gap between them.
const MAX_SPREAD: f64 = 0.25;
/// One sample in this many, at each end, may be an outlier.
const OUTLIERS: usize = 20;
/// A slow sample that has not come again in this many was an accident.
const SAMPLES_FOR_REPEAT: usize = 1_000;

/// `warm_up` is the fastest time of the warm-up, and `tolerance` the precision that was asked for.
pub(super) fn check(
    readings: &Readings,
    warm_up: f64,
    floor: Duration,
    tolerance: f64,
) -> Option<Warning> {
    let (samples, jitter) = (&readings.samples, jitter(readings, floor));
    let speeds = two_speeds(samples, (samples.len() / OUTLIERS).max(1), jitter).or_else(|| {
        let slow = costly_outliers(samples, jitter);
        (slow.len() > 1).then(|| (stats::median(samples), stats::median(&slow)))
    });
    let mixed = speeds.map(|(fast, slow)| Warning::MixedSpeeds {
        fast: nanos(fast).saturating_sub(floor),
        slow: nanos(slow).saturating_sub(floor),
    });
    if speeds.is_some_and(|(fast, slow)| crossings(samples, fast.midpoint(slow)) > 1) {
        return mixed;
    }
    let rounds: Vec<_> = readings.rounds().collect();
    let ratio = early_slowdown(&rounds, warm_up, jitter).or_else(|| shift(&rounds, tolerance));
    ratio.map(Warning::SpeedShifted).or(mixed)
}

/// Whether something looks odd, with too few readings yet to tell it from an outlier or from noise.
pub(super) fn is_undecided(readings: &Readings, floor: Duration, tolerance: f64) -> bool {
    let (samples, rounds): (_, Vec<_>) = (&readings.samples, readings.rounds().collect());
    let jitter = jitter(readings, floor);
    (samples.len() < 2 * OUTLIERS && two_speeds(samples, 0, jitter).is_some())
        || (samples.len() < SAMPLES_FOR_REPEAT && costly_outliers(samples, jitter).len() == 1)
        || (rounds.len() < ROUNDS_FOR_SHIFT && shift(&rounds, tolerance).is_some())
}

/// The launch of a steady kernel varies by about this much.
fn jitter(readings: &Readings, floor: Duration) -> f64 {
    floor.as_nanos() as f64 / 2.0 + 2.0 * readings.tick
}

/// A fast and a slow time, if the samples spread widely or fall into two groups. The `outliers` at
/// each end do not count.
fn two_speeds(samples: &[f64], outliers: usize, jitter: f64) -> Option<(f64, f64)> {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    let kept = sorted.get(outliers..sorted.len().checked_sub(outliers)?)?;
    let (&fast, &slow) = (kept.first()?, kept.last()?);
    let gap = steps(kept).fold(0.0, f64::max);

    let is_wide = slow - fast > (MAX_SPREAD * fast).max(2.0 * jitter);
    let is_split = gap > (MIN_STEP * fast).max(jitter).max(0.75 * (slow - fast));
    (is_wide || is_split).then_some((fast, slow))
}

/// The samples that are far slower than the rest, however few, if together they shift the mean.
fn costly_outliers(samples: &[f64], jitter: f64) -> Vec<f64> {
    let usual = stats::median(samples);
    let is_far = |sample: &f64| sample - usual > (MAX_SPREAD * usual).max(2.0 * jitter);
    let slow: Vec<_> = samples.iter().copied().filter(is_far).collect();
    let excess: f64 = slow.iter().map(|sample| sample - usual).sum();
    let is_costly = excess > MIN_SHIFT * usual * samples.len() as f64;
    if is_costly { slow } else { Vec::new() }
}

fn crossings(samples: &[f64], level: f64) -> usize {
    let pairs = samples.windows(2);
    (pairs.filter(|pair| (pair[0] < level) != (pair[1] < level))).count()
}

/// The time in the last quarter of the rounds over that in the first, if the two differ by well
/// over `tolerance`, and by more than noise would make them.
fn shift(rounds: &[f64], tolerance: f64) -> Option<f64> {
    let quarter = (rounds.len() / 4).max(3);
    let (early, rest) = rounds.split_at_checked(quarter)?;
    let late = rest.get(rest.len().checked_sub(quarter)?..)?;
    let (early, late) = (stats::median(early), stats::median(late));

    let noise = stats::median(&steps(rounds).collect::<Vec<_>>());
    let least = (2.0 * tolerance).max(MIN_SHIFT * early).max(4.0 * noise);
    ((late - early).abs() > least && early > 0.0).then(|| late / early)
}

/// The late time over the early one, if the warm-up or the first round was clearly faster than any
/// round of the last half. So early a change leaves the rest of the run looking steady.
fn early_slowdown(rounds: &[f64], warm_up: f64, jitter: f64) -> Option<f64> {
    let early = warm_up.min(*rounds.first()?);
    let last_half = &rounds[rounds.len() / 2..];
    let fastest = last_half.iter().copied().fold(f64::INFINITY, f64::min);
    let late = stats::median(last_half);
    let least = (MIN_STEP * early).max(jitter).max(4.0 * (late - fastest));
    (fastest - early > least && early > 0.0).then(|| late / early)
}

fn steps(values: &[f64]) -> impl Iterator<Item = f64> {
    values.windows(2).map(|pair| (pair[1] - pair[0]).abs())
}
