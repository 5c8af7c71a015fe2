//! The program's own code, called by ours: hooks, attachments' destructors and wakers.

use std::panic::resume_unwind;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock, mpsc};
use std::task::{self, Wake, Waker};

use gputick::mock::Config;
use gputick::{Collector, Completion};

use crate::rig::{MS, PATIENCE, Rig, US, without_hanging};

pub(crate) struct OnDrop(pub(crate) Box<dyn Fn() + Send + Sync>);

impl Drop for OnDrop {
    fn drop(&mut self) {
        self.0();
    }
}

#[test]
fn a_lost_spans_attachment_may_use_the_profiler_as_it_is_dropped() {
    let losses: [fn(&Rig); 4] = [
        |rig| {
            let _paused = rig.profiler.pause();
            rig.track.span("skipped").end();
        },
        |rig| {
            rig.track.span("abandoned").abandon();
            rig.sim.run_until_idle();
            rig.profiler.collect();
        },
        |rig| {
            rig.track.span("abandoned").abandon();
            rig.finish();
        },
        |rig| {
            let span = rig.track.span("failed");
            rig.sim.lose_device(0);
            span.end_and_watch().wait(PATIENCE).unwrap_err();
        },
    ];
    for lose in losses {
        let profiler = Arc::new(OnceLock::<gputick::Profiler>::new());
        let (known, (sender, seen)) = (Arc::downgrade(&profiler), mpsc::channel());
        let look = move || {
            let snapshot = known.upgrade().unwrap().get().unwrap().snapshot();
            sender.send(snapshot.counts.begun).unwrap();
        };
        let rig = Rig::with(Config::cuda(), |builder| {
            builder.attach(move || Some(OnDrop(Box::new(look.clone()))))
        });
        profiler.set(rig.profiler.clone()).unwrap();
        without_hanging(move || lose(&rig));
        assert_eq!(seen.try_iter().collect::<Vec<_>>(), [1]);
    }
}

#[test]
fn a_hook_that_panics_costs_only_its_attachment() {
    let rig = Rig::with(Config::cuda(), |builder| {
        let broken = builder.attach::<u8>(|| resume_unwind(Box::new(())));
        broken.attach(|| Some("kept"))
    });
    rig.track.span("first").next("second").end();
    let records = rig.finish();
    assert_eq!(records.len(), 2);
    assert_eq!(records[1].attachment::<u8>(), None);
    assert_eq!(records[1].attachment(), Some(&"kept"));
}

pub(crate) struct OnWake(pub(crate) Box<dyn Fn() + Send + Sync>);

impl Wake for OnWake {
    fn wake(self: Arc<Self>) {
        self.0();
    }
}

/// Work that runs its function once it is told to finish.
struct Scripted(Arc<AtomicBool>, fn());

impl Completion for Scripted {
    type Output = ();

    fn try_complete(&self) -> Option<()> {
        self.0.load(Ordering::Acquire).then(self.1)
    }
}

#[test]
fn neither_a_waker_nor_a_completion_can_stop_the_collector() {
    let collector = Arc::new(Collector::spawn(MS).unwrap());
    let (fine, panics): (fn(), fn()) = (|| (), || resume_unwind(Box::new(())));
    for (in_work, in_waker) in [(fine, fine), (panics, fine), (fine, panics), (fine, fine)] {
        let (own, (sender, woken)) = (Arc::clone(&collector), mpsc::channel());
        let waker = Waker::from(Arc::new(OnWake(Box::new(move || {
            own.pause_for(|| sender.send(()).unwrap());
            in_waker();
        }))));
        let finished = Arc::default();
        let future = pin!(collector.when(Scripted(Arc::clone(&finished), in_work)));
        assert!(
            future
                .poll(&mut task::Context::from_waker(&waker))
                .is_pending()
        );
        std::thread::sleep(100 * US);
        finished.store(true, Ordering::Release);
        woken.recv_timeout(PATIENCE).unwrap();
    }
}
