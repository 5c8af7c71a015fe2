use std::sync::Arc;

use super::bounds::Bounds;
use super::slew::{Slew, Timeline};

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
