//! A profiler that is left on does a service no harm, whatever the process goes through.

mod captures;
mod default_streams;
mod faults;
mod life;

use std::time::Duration;

use gputick::profiler::Counts;
use gputick::{AnyStream, Profiler, Result, Stream, Track};

use crate::fixture::Gpu;

/// A profiler with a track on the GPU's stream.
pub(crate) fn profile(gpu: &Gpu) -> Result<(Profiler, Track)> {
    let profiler = Profiler::new(&gpu.context)?;
    let track = profiler.track("main", &gpu.stream)?;
    Ok((profiler, track))
}

/// One span round a spin.
pub(crate) fn timed_spin(track: &Track, stream: &AnyStream, length: Duration) -> Result<()> {
    let _span = track.span("spin");
    stream.spin(length)
}

/// The profiler's counts, which must add up.
#[track_caller]
pub(crate) fn counts(profiler: &Profiler) -> Counts {
    let counts = profiler.counts();
    let outcomes: u64 = counts.outcomes().iter().map(|(_, count)| count).sum();
    assert_eq!(counts.begun, outcomes, "{counts}");
    counts
}
