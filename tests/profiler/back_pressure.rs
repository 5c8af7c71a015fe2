//! One thread is held up, by a stream that is far behind or by the program's code, and no other is.

use std::pin::pin;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Barrier, mpsc};
use std::task::{self, Waker};
use std::thread;

use gputick::backend::ClockDomain;
use gputick::mock::{Config, MockStream};
use gputick::{Collector, Completion, Context, ErrorKind, Profiler, Result, Stream, TimingEvent};

use crate::callbacks::{OnDrop, OnWake};
use crate::flight::recorder;
use crate::rig::{MS, PATIENCE, Rig, SECOND, US, sink_of, without_hanging};

/// A stream that calls its function before each record.
#[derive(Clone)]
struct Scripted(MockStream, Arc<dyn Fn() + Send + Sync>);

/// A stream on which each record after the first `free` meets the test at the barrier as it begins,
/// and again before it returns.
fn full_stream(rig: &Rig, free: usize) -> (Scripted, Arc<Barrier>) {
    let (barrier, records) = (Arc::new(Barrier::new(2)), AtomicUsize::new(0));
    let meeting = Arc::clone(&barrier);
    let meet = move || {
        if records.fetch_add(1, Ordering::Relaxed) >= free {
            meeting.wait();
            meeting.wait();
        }
    };
    (
        Scripted(rig.context.create_stream().unwrap(), Arc::new(meet)),
        barrier,
    )
}

impl Stream for Scripted {
    fn domain(&self) -> &Arc<ClockDomain> {
        self.0.domain()
    }

    fn record(&self, event: &dyn TimingEvent) -> Result<()> {
        self.1();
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
        let (full, barrier) = full_stream(&rig, 0);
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

#[test]
fn stopping_does_not_take_a_stuck_stream_for_an_empty_one() {
    without_hanging(|| {
        let rig = Rig::new(Config::cuda());
        let (full, barrier) = full_stream(&rig, 0);
        let track = rig.profiler.track("full", &full).unwrap();
        let collector = Collector::spawn(SECOND).unwrap();
        let _received = sink_of(&collector, &rig.profiler);
        let stuck = thread::spawn(move || track.timestamp("stuck"));
        barrier.wait();
        assert_eq!(collector.stop_within(10 * MS), 1);
        barrier.wait();
        stuck.join().unwrap();
    });
}

#[test]
fn only_a_pause_waits_for_a_thread_that_is_stuck_in_the_driver() {
    without_hanging(|| {
        let rig = Rig::new(Config::cuda());
        let (full, barrier) = full_stream(&rig, 2);
        let track = rig.profiler.track("full", &full).unwrap();
        let watch = track.start("watched").end_and_watch();
        let stuck = thread::spawn(move || track.timestamp("stuck"));
        barrier.wait();
        let profiler = rig.profiler.clone();
        let pausing = thread::spawn(move || drop(profiler.pause()));
        thread::sleep(20 * MS);

        rig.track
            .span("new label")
            .end_and_watch()
            .wait(SECOND)
            .unwrap();
        rig.add_track("new track").0.timestamp("new");
        assert_eq!(watch.try_complete(), None);
        let waited = rig.profiler.wait(10 * MS).map(drop);
        assert_eq!(waited.unwrap_err().kind(), ErrorKind::TimedOut);
        assert_eq!(rig.profiler.unfinished(1).blocked_streams, 1);
        assert_eq!(rig.profiler.collect().len(), 2);
        assert!(!pausing.is_finished());

        barrier.wait();
        stuck.join().unwrap();
        pausing.join().unwrap();
    });
}

#[test]
fn a_hang_is_reported_even_if_it_has_blocked_the_thread_that_records() {
    without_hanging(|| {
        let (recorder, reports) = recorder();
        let rig = Rig::with(Config::cuda(), |builder| builder.flight_recorder(recorder));
        let (full, barrier) = full_stream(&rig, 1);
        let track = rig.profiler.track("full", &full).unwrap();
        let stuck = thread::spawn(move || track.span("step").end());
        barrier.wait();
        rig.sim.advance(SECOND);
        let report = reports.recv().unwrap();
        assert!(report.culprits.is_empty() && report.unfinished[0].label() == "step");
        barrier.wait();
        stuck.join().unwrap();
    });
}

#[test]
fn slow_sinks_hold_up_no_future_no_other_sink_and_no_stop() {
    without_hanging(|| {
        let (rig, collector) = (Rig::new(Config::cuda()), Collector::spawn(MS).unwrap());
        let (barrier, slow) = (Arc::new(Barrier::new(4)), Rig::new(Config::cuda()));
        for profiler in [&slow.profiler, &slow.profiler, &rig.profiler] {
            let mut barrier = Some(Arc::clone(&barrier));
            collector.collect_from(profiler, move |_| {
                if let Some(barrier) = barrier.take() {
                    barrier.wait();
                    barrier.wait();
                }
            });
        }
        barrier.wait();

        let (sender, batches) = mpsc::channel();
        collector.collect_from(&rig.profiler, move |batch| _ = sender.send(batch.len()));
        rig.stream.launch(SECOND).unwrap();
        let future = pin!(collector.when(rig.track.start("awaited").end_and_watch()));
        let (sender, woken) = mpsc::channel();
        let waker = Waker::from(Arc::new(OnWake(Box::new(move || sender.send(()).unwrap()))));
        assert!(
            future
                .poll(&mut task::Context::from_waker(&waker))
                .is_pending()
        );
        rig.sim.run_until_idle();
        woken.recv().unwrap();
        assert_eq!(batches.iter().find(|&len| len > 0), Some(1));
        // The next batch shows that the quick sink is done with that one.
        assert_eq!(batches.recv(), Ok(0));

        assert_eq!(collector.stop_within(10 * MS), 1);
        barrier.wait();
    });
}

/// Adds and drops a track whose stream runs `on_drop` as the profiler lets go of it.
fn drop_a_stream(rig: &Rig, on_drop: impl Fn() + Send + Sync + 'static) {
    let owner = OnDrop(Box::new(on_drop));
    let stream = Scripted(
        rig.context.create_stream().unwrap(),
        Arc::new(move || _ = &owner),
    );
    rig.profiler
        .track("dropped", &stream)
        .unwrap()
        .timestamp("last");
    rig.sim.run_until_idle();
}

#[test]
fn a_streams_owner_may_use_the_profiler_as_it_is_dropped() {
    let readers: [fn(&Rig); 4] = [
        |rig| drop(rig.profiler.collect()),
        |rig| drop(rig.finish()),
        |rig| drop(rig.profiler.snapshot()),
        |rig| drop(rig.add_track("next")),
    ];
    for read in readers {
        let (rig, (sender, seen)) = (Rig::new(Config::cuda()), mpsc::channel());
        let (profiler, stream): (Profiler, _) = (rig.profiler.clone(), rig.stream.clone());
        drop_a_stream(&rig, move || {
            profiler.track("in drop", &stream).unwrap().timestamp("new");
            drop((profiler.collect(), profiler.pause()));
            sender.send(profiler.snapshot().counts.begun).unwrap();
        });
        without_hanging(move || read(&rig));
        assert_eq!(seen.recv_timeout(PATIENCE), Ok(2));
    }
}

#[test]
fn a_streams_owner_that_is_slow_to_drop_stalls_no_span() {
    without_hanging(|| {
        let (rig, barrier) = (Rig::new(Config::cuda()), Arc::new(Barrier::new(2)));
        let meeting = Arc::clone(&barrier);
        drop_a_stream(&rig, move || _ = [meeting.wait(), meeting.wait()]);
        let profiler = rig.profiler.clone();
        let dropping = thread::spawn(move || drop(profiler.snapshot()));
        barrier.wait();
        rig.add_track("new track").0.span("new label").end();
        assert_eq!(rig.finish().len(), 2);
        barrier.wait();
        dropping.join().unwrap();
    });
}
