use std::sync::Arc;

use super::bounds::Bounds;
use super::slew::{Segment, Slew, Timeline};

/// How one of a device's timers relates to the host's clocks. Its times are in nanoseconds.
#[derive(Clone)]
pub(super) struct Timebase {
    pub(super) slew: Arc<Slew>,
    /// The host clock that the timer keeps pace with, and is calibrated against.
    pub(super) timeline: Timeline,
    /// See [`Quirks`](crate::backend::Quirks).
    pub(super) tick: i64,
    pub(super) jitter: i64,
}

impl Timebase {
    /// The present on the [timeline](Self::timeline).
    pub(super) fn now(&self) -> i64 {
        let host = self.slew.host();
        let now = match self.timeline {
            Timeline::Slewed => host.now(),
            Timeline::Unslewed => host.unslewed(),
        };
        now.as_nanos() as i64
    }

    /// Bounds on a marker that was enqueued after `opened` and seen complete before `closed`. With
    /// nothing else to go on, the guess is that it ran at once.
    pub(super) fn bracket(&self, opened: i64, closed: i64) -> Bounds {
        Bounds {
            earliest: opened - self.tick - self.jitter,
            best: opened,
            latest: closed.max(opened) + self.jitter,
        }
    }

    /// How far a marker's true time can lie outside its [`Bounds`].
    pub(super) fn margin(&self) -> i64 {
        let margin = self.tick + self.jitter;
        // A slewed clock may stretch it by a tenth.
        margin + margin / 8
    }
}

/// Looks one stream's times up in the slew. It keeps the segments that it last used, which spares
/// most markers the slew's lock.
#[derive(Default)]
pub(super) struct SlewReader {
    ran_in: Segment,
    enqueued_in: Segment,
}

impl SlewReader {
    /// The gain at a `time` on the timeline.
    pub(super) fn gain_at(&mut self, timebase: &Timebase, time: i64) -> Bounds {
        let Timebase { slew, timeline, .. } = timebase;
        slew.find(&mut self.ran_in, *timeline, time);
        self.ran_in.gain_at(*timeline, time)
    }

    /// A time on the timeline that is not before `time`, or else the present.
    pub(super) fn present_or_after(&mut self, timebase: &Timebase, time: i64) -> i64 {
        let Timebase { slew, timeline, .. } = timebase;
        slew.find(&mut self.ran_in, *timeline, time);
        self.ran_in.to.on(*timeline)
    }

    /// The gain's slope from `time` on, and when that ends, if the last lookup showed it steady.
    pub(super) fn steady_from(&self, timebase: &Timebase, time: i64) -> Option<(f64, i64)> {
        let (segment, timeline) = (&self.ran_in, timebase.timeline);
        let slope = segment.steady_slope(timeline)?;
        (segment.contains(timeline, time)).then(|| (slope, segment.to.on(timeline)))
    }

    /// Where a time on the host's clock lies on the timeline.
    pub(super) fn on_timeline(&mut self, timebase: &Timebase, time: i64) -> Bounds {
        let mut gain = Bounds::default();
        if timebase.timeline == Timeline::Unslewed {
            let mut segment = &mut self.ran_in;
            if !segment.contains(Timeline::Slewed, time) {
                segment = &mut self.enqueued_in;
                timebase.slew.find(segment, Timeline::Slewed, time);
            }
            gain = segment.gain_at(Timeline::Slewed, time);
        }
        Bounds {
            earliest: time - gain.latest,
            best: time - gain.best,
            latest: time - gain.earliest,
        }
    }
}
