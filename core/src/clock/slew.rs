//! How far NTP has pushed the host's clock from its unslewed one. There is no device in here.
//!
//! A time service corrects the host's clock by changing its speed, in steps and without notice.
//! The *gain* is the host's time less the unslewed time. It is sampled as markers are recorded and
//! read, and taken to follow a straight line between samples. Where the line's slope differs from
//! the slopes before it, the speed changed at some unknown moment, and the line's error says so.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;

use super::bounds::Bounds;
use super::drift::{PPM, share};
use crate::backend::{HostClock, Timestamp};

/// The least time between two samples that are kept, in nanoseconds.
const SPACING: i64 = 1_000_000;
/// How many segments are kept. Beyond that, old ones are merged.
const HISTORY: usize = 64;
/// The most by which two slopes can differ, since Linux slews by up to a tenth either way.
const MAX_SLOPE_CHANGE: f64 = 0.21;
/// A larger change of slope shows a correction under way, which may have had any number of steps.
const SMALL_SLOPE_CHANGE: f64 = 100.0 * PPM;
/// Each of the two clocks is rounded to a nanosecond.
const ROUNDING: i64 = 2;
/// A sample that is noisier than this many nanoseconds was interrupted, and is taken again.
const USUAL_NOISE: i64 = 250;

/// One of the host's two clocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Timeline {
    Slewed,
    Unslewed,
}

/// Both of the host's clocks at one moment, in nanoseconds.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Sample {
    slewed: i64,
    gain: i64,
    /// The most by which `gain` is wrong.
    pub(super) noise: i64,
}

impl Sample {
    pub(super) fn take(host: &dyn HostClock) -> Self {
        let attempt = || {
            let [before, slewed, after] =
                [host.unslewed(), host.now(), host.unslewed()].map(|time| time.as_nanos() as i64);
            Self {
                slewed,
                gain: slewed - before.midpoint(after),
                noise: (after - before + 1) / 2,
            }
        };
        let mut best = attempt();
        for _ in 0..2 {
            if best.noise > USUAL_NOISE {
                best = std::cmp::min_by_key(best, attempt(), |sample| sample.noise);
            }
        }
        best
    }

    pub(super) fn on(self, timeline: Timeline) -> i64 {
        match timeline {
            Timeline::Slewed => self.slewed,
            Timeline::Unslewed => self.slewed - self.gain,
        }
    }

    /// The same sample, with the gain nearest to `gain` that its noise allows. Without this, noise
    /// would pass for slewing and enter `end − start`.
    fn nearest_to(self, gain: i64) -> Self {
        let gain = gain.clamp(self.gain - self.noise, self.gain + self.noise);
        Self {
            gain,
            noise: self.noise + (gain - self.gain).abs(),
            ..self
        }
    }

    /// The mean slope of the gain since an `earlier` sample, and the most by which that is wrong.
    fn slope_since(self, earlier: Self) -> (f64, f64) {
        let length = (self.slewed - earlier.slewed).max(1) as f64;
        let noise = self.noise + earlier.noise + ROUNDING;
        let gained = self.gain - earlier.gain;
        (gained as f64 / length, noise as f64 / length)
    }
}

/// The line between two samples.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Segment {
    from: Sample,
    pub(super) to: Sample,
    /// The most by which changes of speed can have taken the gain off the line, in nanoseconds.
    error: i64,
    /// The gain for each nanosecond of the host's clock, and of the unslewed one.
    slopes: [f64; 2],
}

impl Segment {
    fn new(from: Sample, to: Sample, error: i64) -> Self {
        let slope = |on| (to.gain - from.gain) as f64 / (to.on(on) - from.on(on)).max(1) as f64;
        Self {
            from,
            to,
            error,
            slopes: [Timeline::Slewed, Timeline::Unslewed].map(slope),
        }
    }

    /// The slope, unless the speed may have changed.
    pub(super) fn steady_slope(&self, timeline: Timeline) -> Option<f64> {
        (self.error == 0).then(|| self.slopes[timeline as usize])
    }

    pub(super) fn contains(&self, timeline: Timeline, time: i64) -> bool {
        (self.from.on(timeline)..=self.to.on(timeline)).contains(&time)
    }

    /// The gain at `time`. The bounds hold if the segment contains that.
    pub(super) fn gain_at(&self, timeline: Timeline, time: i64) -> Bounds {
        let (age, left) = (time - self.from.on(timeline), self.to.on(timeline) - time);
        let (mut best, mut error) = (self.from.gain, self.from.noise.max(self.to.noise));
        if self.to.gain != self.from.gain {
            best += share(self.slopes[timeline as usize], age);
            error += ROUNDING;
        }
        if self.error > 0 {
            error += self.error.min(share(MAX_SLOPE_CHANGE, age.min(left).abs()));
        }
        Bounds {
            earliest: best - error,
            best,
            latest: best + error,
        }
    }

    /// One segment in place of this and the `next`.
    fn merge(&self, next: &Self) -> Self {
        let (line, corner) = (Self::new(self.from, next.to, 0), self.to);
        let cut = (line.gain_at(Timeline::Slewed, corner.slewed).best - corner.gain).abs();
        Self {
            // On the unslewed timeline, the cut is up to a tenth larger.
            error: self.error.max(next.error) + cut + cut / 8 + corner.noise,
            ..line
        }
    }
}

/// The gain over a clock's whole life, in bounded memory.
pub(super) struct Slew {
    host: Arc<dyn HostClock>,
    /// Oldest first, each beginning where the last ends. It is never empty.
    segments: Mutex<Vec<Segment>>,
    /// When the next sample is due, in nanoseconds.
    due: AtomicU64,
}

impl Slew {
    pub(super) fn new(host: Arc<dyn HostClock>) -> Self {
        let to = Sample::take(&*host);
        // A flat past gives the first real segment a slope to be compared with.
        let from = Sample {
            slewed: -SPACING,
            ..to
        };
        let mut segments = Vec::with_capacity(HISTORY + 1);
        segments.push(Segment::new(from, to, 0));
        Self {
            host,
            segments: Mutex::new(segments),
            due: AtomicU64::new(0),
        }
    }

    pub(super) fn host(&self) -> &dyn HostClock {
        &*self.host
    }

    /// Takes a sample if one is due at `now`.
    pub(super) fn sample_if_due(&self, now: Timestamp) {
        if now.as_nanos() >= self.due.load(Ordering::Relaxed)
            && let Some(mut segments) = self.segments.try_lock()
        {
            self.extend(&mut segments);
        }
    }

    /// Replaces `segment` with the one that contains `time`, unless it is that already. For a time
    /// to come, that is one which ends at the present.
    pub(super) fn find(&self, segment: &mut Segment, timeline: Timeline, time: i64) {
        if !segment.contains(timeline, time) {
            *segment = self.segment_at(timeline, time);
        }
    }

    fn segment_at(&self, timeline: Timeline, time: i64) -> Segment {
        let mut segments = self.segments.lock();
        let index = segments.partition_point(|segment| segment.to.on(timeline) < time);
        let known = segments.get(index).copied();
        known.unwrap_or_else(|| self.extend(&mut segments))
    }

    /// The segment up to the present, which is kept if it is long enough.
    fn extend(&self, segments: &mut Vec<Segment>) -> Segment {
        let from = segments[segments.len() - 1].to;
        let to = Sample::take(self.host()).nearest_to(from.gain);
        let length = to.slewed - from.slewed;
        let change = slope_change(segments, from, to);
        let change = if change > SMALL_SLOPE_CHANGE {
            MAX_SLOPE_CHANGE
        } else {
            change
        };
        let segment = Segment::new(from, to, share(change, length));
        if length >= SPACING {
            let due = (to.slewed + SPACING) as u64;
            self.due.store(due, Ordering::Relaxed);
            segments.push(segment);
            thin(segments, to.slewed);
        }
        segment
    }
}

/// How far the slope between two samples differs from the slopes before, beyond their noise.
///
/// It looks back over two segments, since a step inside one leaves a slope that was never true, and
/// at least as far as the samples lie apart, since the slopes of short segments are noisy.
fn slope_change(segments: &[Segment], from: Sample, to: Sample) -> f64 {
    let (slope, noise) = to.slope_since(from);
    let as_far_back = from.slewed - (to.slewed - from.slewed);
    let recent = segments.iter().rev().enumerate();
    recent
        .take_while(|(count, segment)| *count < 2 || segment.to.slewed > as_far_back)
        .map(|(_, segment)| from.slope_since(segment.from))
        .map(|(earlier, earlier_noise)| (slope - earlier).abs() - noise - earlier_noise)
        .fold(0.0, f64::max)
}

/// Merges the two neighbours that lose least by it for their age, if there are too many.
fn thin(segments: &mut Vec<Segment>, now: i64) {
    if segments.len() <= HISTORY {
        return;
    }
    let loss = |merged: &Segment| (merged.error + 1) as f64 / (now - merged.to.slewed) as f64;
    let merges = segments.windows(2).map(|pair| pair[0].merge(&pair[1]));
    let least = merges
        .enumerate()
        .min_by(|(_, one), (_, other)| loss(one).total_cmp(&loss(other)));
    if let Some((index, merged)) = least {
        segments[index] = merged;
        segments.remove(index + 1);
    }
}
