//! The collector's thread, and futures.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::mpsc;
use std::thread;

use gputick::mock::{Config, Time};
use gputick::{Collector, ErrorKind, Event, Sampling};

use crate::child::in_a_fork;
use crate::rig::{MS, PATIENCE, Rig, SECOND, US, without_hanging};

fn real_time_rig() -> Rig {
    Rig::new(Config {
        time: Time::Real,
        ..Config::cuda()
    })
}

#[test]
fn it_delivers_every_span_and_wakes_from_every_sleep() {
    let rig = real_time_rig();
    let collector = Collector::spawn(50 * US).unwrap();
    let (sender, delivered) = mpsc::channel();
    collector.collect_from(&rig.profiler, move |records| {
        for record in records {
            sender.send(record.id).unwrap();
        }
    });
    for round in 0..300 {
        // Each span lands at another point of the thread's way to sleep, some on a new stream.
        thread::sleep(round * US);
        let track = if round % 2 == 0 {
            rig.track.clone()
        } else {
            rig.add_track("new").0
        };
        let id = track.span("work").id();
        assert_eq!(delivered.recv_timeout(PATIENCE).ok(), id);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn it_sleeps_while_nothing_is_pending() {
    let rig = real_time_rig();
    let collector = Collector::spawn(MS).unwrap();
    let (sender, threads) = mpsc::channel();
    collector.collect_from(&rig.profiler, move |_| {
        let _ = sender.send(gputick::profiler::HostThread::current());
    });
    rig.run("work", US);
    let status = format!(
        "/proc/self/task/{}/status",
        threads.recv_timeout(PATIENCE).unwrap().id()
    );
    let wake_ups = || {
        let status = std::fs::read_to_string(&status).unwrap();
        let line = status
            .lines()
            .find_map(|line| line.strip_prefix("voluntary_ctxt_switches:"));
        line.unwrap().trim().parse::<u64>().unwrap()
    };
    let before = wake_ups();
    thread::sleep(300 * MS);
    assert!(wake_ups() - before <= 5);
}

/// A collector of the rig's spans, and the size of each batch that it delivers.
fn collect_from(rig: &Rig) -> (Collector, mpsc::Receiver<usize>) {
    let collector = Collector::spawn(MS).unwrap();
    let (sender, batches) = mpsc::channel();
    collector.collect_from(&rig.profiler, move |records| {
        let _ = sender.send(records.len());
    });
    (collector, batches)
}

#[test]
fn a_collector_that_stops_leaves_its_successor_awake_to_new_spans() {
    let rig = real_time_rig();
    let [(old, _), (_new, batches)] = [(); 2].map(|()| collect_from(&rig));
    while batches.recv_timeout(50 * MS).is_ok() {}
    old.stop();
    rig.run("work", US);
    while batches.recv_timeout(PATIENCE).unwrap() == 0 {}
}

#[test]
fn a_budget_recovers_from_a_burst_while_nothing_is_timed() {
    let rig = Rig::with(Config::cuda(), |it| it.sampling(Sampling::Budget(0.01)));
    (0..20_000).for_each(|_| rig.run("burst", US));
    rig.finish();
    let (_collector, batches) = collect_from(&rig);
    batches.recv_timeout(PATIENCE).unwrap();
    thread::sleep(20 * MS);
    rig.sim.advance(10 * SECOND);
    // It goes to sleep once every span would be timed again.
    without_hanging(move || while batches.recv_timeout(SECOND).is_ok() {});
    assert!(rig.track.span("rare").id().is_some());
}

#[test]
fn pauses_nest() {
    without_hanging(|| {
        let collector = Collector::spawn(MS).unwrap();
        collector.pause_for(|| {
            thread::sleep(10 * MS);
            collector.pause_for(|| ());
        });
        collector.stop();
    });
}

#[test]
fn a_child_that_was_forked_before_any_backend_loaded_waits_for_no_thread() {
    let mut collector = Some(Collector::spawn(MS).unwrap());
    let status = in_a_fork(|| {
        let collector = collector.take().unwrap();
        let mut context = std::task::Context::from_waker(std::task::Waker::noop());
        let future = pin!(collector.when(Event::default()));
        assert!(future.poll(&mut context).is_ready());
        collector.stop();
    });
    assert_eq!(status, 0);
}

#[test]
fn stopping_delivers_what_has_finished_and_a_sinks_panic_stops_nothing() {
    let rig = Rig::new(Config::cuda());
    let collector = Collector::spawn(MS).unwrap();
    let (sender, batches) = mpsc::channel();
    collector.collect_from(&rig.profiler, move |records| {
        sender.send(records.len()).unwrap();
        std::panic::resume_unwind(Box::new(()));
    });
    rig.run("first", US);
    rig.sim.run_until_idle();
    assert_eq!(batches.iter().find(|&records| records > 0), Some(1));

    collector.pause_for(|| {
        (0..3).for_each(|_| rig.run("later", US));
        rig.sim.run_until_idle();
        let calls = rig.sim.counts().total_calls();
        thread::sleep(10 * MS);
        assert_eq!(rig.sim.counts().total_calls(), calls);
    });
    collector.stop();
    assert_eq!(batches.try_iter().sum::<usize>(), 3);
}

#[tokio::test]
async fn a_span_is_awaited_without_blocking_or_spinning_the_executor() {
    let rig = Rig::new(Config::cuda());
    let collector = Collector::spawn(MS).unwrap();
    let span = rig.track.start("awaited");
    rig.stream.launch(SECOND).unwrap();
    let future = collector.when(span.end_and_watch());
    // Pending futures outlive their collector.
    drop(collector);

    let awaiting = tokio::spawn(async move {
        let (mut future, mut polls) = (pin!(future), 0);
        let timing = poll_fn(|context| {
            polls += 1;
            future.as_mut().poll(context)
        });
        (timing.await, polls)
    });
    // The executor has one thread, and the work ends only once this task has run on it.
    tokio::time::sleep(20 * MS).await;
    rig.sim.run_until_idle();
    let (timing, polls) = tokio::time::timeout(PATIENCE, awaiting)
        .await
        .unwrap()
        .unwrap();
    assert_eq!((timing.unwrap(), polls), (rig.finish_one(), 2));
}

#[tokio::test]
async fn a_future_on_a_lost_device_fails() {
    let rig = Rig::new(Config::cuda());
    let collector = Collector::spawn(MS).unwrap();
    rig.stream.launch(SECOND).unwrap();
    let future = collector.when(rig.track.start("doomed").end_and_watch());
    rig.sim.lose_device(0);
    let outcome = tokio::time::timeout(PATIENCE, future).await.unwrap();
    assert_eq!(outcome.unwrap_err().kind(), ErrorKind::DeviceLost);
}
