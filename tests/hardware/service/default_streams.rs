use std::thread;

use gputick::backend::{HostClock, SystemClock};
use gputick::{ErrorKind, Profiler, Result};

use super::{counts, timed_spin};
use crate::fixture::{Gpu, at_least, millis, records};
use crate::spans::assert_between;
use crate::vendor;

#[test]
#[ignore = "needs a GPU"]
fn the_default_streams_are_timed_from_threads_that_have_since_ended() -> Result<()> {
    let gpu = Gpu::open()?;
    let profiler = Profiler::new(&gpu.context)?;
    for stream in vendor::default_streams(&gpu.context) {
        let track = profiler.track("default", &stream)?;
        let before = SystemClock.now();
        thread::scope(|scope| {
            for _ in 0..3 {
                scope.spawn(|| timed_spin(&track, &stream, millis(2)).unwrap());
            }
        });
        let records = records(&profiler)?;
        assert_eq!(records.len(), 3);
        for record in records {
            assert!(
                record.timing.duration() >= at_least(millis(2)),
                "{record:?}"
            );
            assert_between(record.timing, before, SystemClock.now());
        }
    }
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn ending_a_span_on_another_thread_fails_only_on_the_per_thread_stream() -> Result<()> {
    let gpu = Gpu::open()?;
    let profiler = Profiler::new(&gpu.context)?;
    let [legacy, per_thread] = vendor::default_streams(&gpu.context);
    for (name, stream) in [("legacy", legacy), ("per thread", per_thread)] {
        let token = profiler.track(name, &stream)?.start("moved");
        thread::spawn(|| token.end()).join().unwrap();
    }
    let records = records(&profiler)?;
    assert_eq!((records.len(), &*records[0].track().name), (1, "legacy"));
    assert_eq!(counts(&profiler).failed, 1);
    assert_eq!(
        profiler.last_error().unwrap().kind(),
        ErrorKind::WrongThread
    );
    Ok(())
}
