use std::time::Duration;

use crate::backend::Timestamp;

/// Where one marker lies on the host's clock. Once given out, it never changes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Placement {
    pub(crate) time: Timestamp,
    /// In nanoseconds.
    pub(crate) uncertainty: u64,
    pub(crate) source: Source,
}

/// What a placement was worked out from. It is a whole word because copying padding is slow.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(u64)]
pub(crate) enum Source {
    #[default]
    Clock,
    Enqueue,
}

impl Placement {
    /// A reading of the host's clock, moved up to `floor` if that is later.
    pub(crate) fn on_host(time: Timestamp, floor: Option<Self>) -> Self {
        let moved = floor.map_or(time, |floor| floor.time.max(time));
        Self {
            time: moved,
            uncertainty: moved.as_nanos() - time.as_nanos(),
            source: Source::Clock,
        }
    }

    #[inline]
    pub(crate) fn end_of(timing: &Timing) -> Self {
        Self {
            time: timing.end,
            uncertainty: timing.uncertainty.as_nanos() as u64,
            source: if timing.from_enqueue {
                Source::Enqueue
            } else {
                Source::Clock
            },
        }
    }

    /// The later of two placements, if there is any.
    #[inline]
    pub(crate) fn later(one: Option<Self>, other: Option<Self>) -> Option<Self> {
        std::cmp::max_by_key(one, other, |placement| placement.map(|it| it.time))
    }
}

/// When a piece of work was submitted, started and ended, on the host's monotonic clock.
///
/// `submit ≤ start ≤ end` always holds. Start and end are the times at which the stream reached two
/// markers, so they include whatever else lay between those, idle time too.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Timing {
    /// When the host handed the work over. This is a read of the host's clock, and is exact.
    pub submit: Timestamp,
    /// When the stream reached the work.
    pub start: Timestamp,
    /// When the stream had finished the work.
    pub end: Timestamp,
    /// The true start and end each lie within this of the reported ones. They err together, so
    /// [`duration`](Self::duration) is far more exact than this.
    pub uncertainty: Duration,
    /// The start marker is also the end marker of the work before.
    pub shared_start: bool,
    /// The device's clock was not tied to the host's, so the times were placed from when the
    /// markers were enqueued. They are likely early; the duration is still the device's own.
    pub from_enqueue: bool,
}

impl Timing {
    #[inline]
    pub(crate) fn new(
        submit: Timestamp,
        start: Placement,
        end: Placement,
        shared_start: bool,
    ) -> Self {
        Self {
            submit,
            start: start.time,
            end: end.time,
            uncertainty: Duration::from_nanos(start.uncertainty.max(end.uncertainty)),
            shared_start,
            from_enqueue: start.source == Source::Enqueue || end.source == Source::Enqueue,
        }
    }

    /// `end − start`.
    #[inline]
    pub fn duration(&self) -> Duration {
        self.end - self.start
    }

    /// `start − submit`: how long the work waited for its turn.
    #[inline]
    pub fn queue_delay(&self) -> Duration {
        self.start - self.submit
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn placement(time: u64, uncertainty: u64, source: Source) -> Placement {
        Placement {
            time: Timestamp::from_nanos(time),
            uncertainty,
            source,
        }
    }

    #[test]
    fn a_host_reading_is_uncertain_by_as_much_as_it_was_moved() {
        let floor = |time| Some(placement(time, 7, Source::Enqueue));
        for (floor, time, moved) in [(None, 100, 0), (floor(90), 100, 0), (floor(130), 130, 30)] {
            let placed = Placement::on_host(Timestamp::from_nanos(100), floor);
            assert_eq!(placed, placement(time, moved, Source::Clock));
        }
    }

    #[test]
    fn the_later_of_two_is_by_time_and_any_is_later_than_none() {
        let early = Some(placement(10, 9, Source::Clock));
        let late = Some(placement(20, 1, Source::Clock));
        for (one, other) in [(early, late), (late, early), (None, late), (late, None)] {
            assert_eq!(Placement::later(one, other), late);
        }
    }

    #[test]
    fn a_timing_is_as_good_as_the_worse_of_its_ends() {
        use Source::{Clock, Enqueue};
        for (first, last, worse) in [
            (Clock, Clock, Clock),
            (Enqueue, Clock, Enqueue),
            (Clock, Enqueue, Enqueue),
        ] {
            let (start, end) = (placement(30, 7, first), placement(80, 5, last));
            let timing = Timing::new(Timestamp::from_nanos(10), start, end, false);
            assert_eq!(timing.queue_delay(), Duration::from_nanos(20));
            assert_eq!(timing.duration(), Duration::from_nanos(50));
            assert_eq!(Placement::end_of(&timing), placement(80, 7, worse));
        }
    }
}
