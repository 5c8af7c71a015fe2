use std::time::Duration;

use crate::backend::Timestamp;
use crate::clock::Placement;

/// When a piece of work was submitted, started and ended, on the host's monotonic clock.
///
/// `submit ≤ start ≤ end` always holds. Start and end are the times at which the stream reached two
/// markers, so they include whatever else lay between those, idle time too.
///
/// ```
/// # use std::time::Duration;
/// # use gputick_core::{Context, Profiler, Stream};
/// # let context = gputick_mock::Simulator::default().context(0)?;
/// # let (profiler, stream) = (Profiler::new(&context)?, context.create_stream()?);
/// let track = profiler.track("main", &stream)?;
/// let span = track.span("work");
/// stream.spin(Duration::from_millis(2))?;
/// span.end();
///
/// let timing = profiler.wait(Duration::from_secs(1))?[0].timing;
/// assert!(timing.submit <= timing.start && timing.start <= timing.end);
/// assert!(timing.duration() >= Duration::from_millis(2));
/// # gputick_core::Result::<()>::Ok(())
/// ```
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
    /// The device's clock was not calibrated against the host's, so the times were placed from when the
    /// markers were enqueued. They are likely early; the duration is still the device's own.
    pub from_enqueue: bool,
    duration: Duration,
}

impl Timing {
    pub(crate) fn new(
        submit: Timestamp,
        start: Placement,
        end: Placement,
        shared_start: bool,
    ) -> Self {
        let duration = match start.steady.zip(end.steady) {
            Some((start, end)) => Duration::from_nanos((end - start).max(0) as u64),
            None => end.time - start.time,
        };
        Self {
            submit,
            start: start.time,
            end: end.time,
            uncertainty: Duration::from_nanos(start.uncertainty.max(end.uncertainty)),
            shared_start,
            from_enqueue: start.from_enqueue || end.from_enqueue,
            duration,
        }
    }

    /// How long the work took, by the device's clock.
    ///
    /// This is `end − start`, unless NTP was slewing the host's clock, or one of the two had to be
    /// moved to keep times in order or near their bounds. Neither changes the duration.
    pub fn duration(&self) -> Duration {
        self.duration
    }

    /// `start − submit`: how long the work waited for its turn.
    pub fn queue_delay(&self) -> Duration {
        self.start - self.submit
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn placement(time: u64, uncertainty: u64, from_enqueue: bool) -> Placement {
        Placement {
            time: Timestamp::from_nanos(time),
            uncertainty,
            from_enqueue,
            steady: None,
        }
    }

    #[test]
    fn a_timing_is_as_good_as_the_worse_of_its_ends() {
        for (first, last) in [(false, false), (true, false), (false, true)] {
            let (start, end) = (placement(30, 7, first), placement(80, 5, last));
            let timing = Timing::new(Timestamp::from_nanos(10), start, end, false);
            assert_eq!(timing.queue_delay(), Duration::from_nanos(20));
            assert_eq!(timing.duration(), Duration::from_nanos(50));
            assert_eq!(timing.uncertainty, Duration::from_nanos(7));
            assert_eq!(timing.from_enqueue, first || last);
        }
    }
}
