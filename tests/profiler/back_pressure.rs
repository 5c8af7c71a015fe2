//! A stream so far behind that the driver blocks the thread that records on it.

use std::sync::{Arc, Barrier};
use std::thread;

use gputick::backend::ClockDomain;
use gputick::mock::{Config, MockStream};
use gputick::{Context, ErrorKind, Result, Stream, TimingEvent};

use crate::rig::{MS, Rig, US, without_hanging};

/// Each record meets the test at the barrier as it begins, and again before it returns.
#[derive(Clone)]
struct Full(MockStream, Arc<Barrier>);

impl Stream for Full {
    fn domain(&self) -> &Arc<ClockDomain> {
        self.0.domain()
    }

    fn record(&self, event: &dyn TimingEvent) -> Result<()> {
        self.1.wait();
        self.1.wait();
        self.0.record(event)
    }

    fn wait_event(&self, event: &dyn TimingEvent) -> Result<()> {
        self.0.wait_event(event)
    }

    fn synchronize(&self) -> Result<()> {
        self.0.synchronize()
    }
}

#[test]
fn a_thread_that_is_stuck_in_the_driver_holds_up_no_other_streams_results() {
    without_hanging(|| {
        let rig = Rig::new(Config::cuda());
        let barrier = Arc::new(Barrier::new(2));
        let full = Full(rig.context.create_stream().unwrap(), Arc::clone(&barrier));
        let track = rig.profiler.track("full", &full).unwrap();
        let stuck = thread::spawn(move || track.timestamp("stuck"));
        barrier.wait();

        rig.run("work", US);
        rig.sim.run_until_idle();
        let waited = rig.profiler.wait(MS).map(drop);
        assert_eq!(waited.unwrap_err().kind(), ErrorKind::TimedOut);
        assert_eq!(rig.profiler.collect().len(), 1);
        let snapshot = rig.profiler.snapshot();
        assert_eq!(snapshot.row("main", "work").unwrap().timed, 1);
        assert_eq!(rig.counts().delivered, 1);
        assert_eq!(rig.profiler.last_error(), None);
        assert_eq!(rig.profiler.unfinished(1).blocked_streams, 1);

        barrier.wait();
        stuck.join().unwrap();
        assert_eq!(rig.finish()[0].label(), "stuck");
        assert_eq!(rig.counts().delivered, 2);
    });
}
