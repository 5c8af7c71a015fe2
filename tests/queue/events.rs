//! Events as values: what they say, what they keep alive, and where they can go.

use std::time::Duration;

use gputick::ErrorKind::{NotReady, WorkFailed, WrongBackend};
use gputick::mock::{Config, MockEvent, Time};
use gputick::queue::{EventKind, HostEvent, HostJob, Status};
use gputick::{Collector, Event, TimingEvent};

use crate::rig::{MS, US, kind, machine, profiling, queue, run, run_known};

#[test]
fn an_event_names_its_queue_and_its_dependencies_after_they_have_gone() {
    let (_, context) = machine(Config::cuda());
    let queue = profiling(&context).name("compute").build().unwrap();
    let first = run(&queue, US, &[]);
    let (default, id) = (Event::default(), first.info().unwrap().id);
    let kernel = queue.kernel("second", [1]).after([&first, &default]);
    let second = kernel.submit(|stream, _| stream.launch(US)).unwrap();
    second.wait().unwrap();
    drop((first, queue));

    let info = second.info().unwrap();
    assert_eq!((&*info.name, info.kind), ("second", EventKind::Kernel));
    assert_eq!(info.dependencies, [id]);
    assert_eq!(&*second.queue().unwrap().name, "compute");
}

#[test]
fn a_wait_list_reaches_a_dependency_whose_queue_and_handles_are_gone() {
    let (_, context) = machine(Config::cuda());
    let event = run(&queue(&context), US, &[&run(&queue(&context), MS, &[])]);
    let [dependency] = event.wait_list().try_into().unwrap();
    assert_eq!(dependency.handle_count(), 1);
    assert!(dependency.timing().unwrap().end <= event.timing().unwrap().start);
}

#[test]
fn a_dependency_on_a_queue_that_nobody_holds_is_not_hung_on() {
    let (sim, context) = machine(Config::cuda());
    let sink = queue(&context);
    let (dependency, work) = run_known(&queue(&context), MS, &[]);
    run(&sink, US, &[&dependency]);
    drop(dependency);
    sink.wait_timeout(2 * MS).unwrap();
    assert!(work.end() <= sim.now());
}

#[test]
fn a_native_event_keeps_its_recording_while_markers_are_reused() {
    let (_, context) = machine(Config::cuda());
    let queue = queue(&context);
    let event = run(&queue, MS, &[]);
    let native = event.native(&context).unwrap().unwrap();
    let true_time = || native.downcast::<MockEvent>().unwrap().true_time();
    let recorded = true_time();
    (0..100).for_each(|_| run(&queue, US, &[]).wait().unwrap());
    assert!(TimingEvent::query(&*native).unwrap() && true_time() == recorded);
    assert!(event.timing().is_ok() && event.native(&context).unwrap().is_none());

    let host = HostEvent::new(&context, "host");
    assert_eq!(kind(host.event().native(&context).map(drop)), NotReady);
}

#[test]
fn waiting_for_several_outlasts_a_failure() {
    let (_, context) = machine(Config::cuda());
    let failed = HostEvent::new(&context, "dropped").event();
    let slow = run(&queue(&context), MS, &[]);
    assert_eq!(kind(Event::wait_all([&failed, &slow])), WorkFailed);
    assert_eq!(slow.status(), Status::Complete);
}

#[test]
fn another_backends_work_must_have_finished_or_go_through_a_host_task() {
    let uptime = Duration::from_secs(1_000);
    let (_, foreign) = machine(Config {
        time: Time::Virtual { uptime },
        ..Config::cuda()
    });
    let (sim, context) = machine(Config::cuda());
    let own = profiling(&context).executor(HostJob::run).build().unwrap();
    let event = run(&queue(&foreign), MS, &[]);
    assert_eq!(kind(own.barrier_after([&event])), WrongBackend);

    let bridge = own.host_task("bridge").after([&event]).submit(|| Ok(()));
    let timing = run(&own, US, &[&bridge.unwrap(), &event]).timing().unwrap();
    assert!(timing.end <= sim.now() + timing.uncertainty && timing.uncertainty < MS);
}

#[test]
fn without_a_tie_to_the_host_times_are_marked_and_durations_are_right() {
    let (_, context) = machine(Config::no_host_tie());
    let (event, work) = run_known(&queue(&context), MS, &[]);
    let timing = event.timing().unwrap();
    assert!(timing.from_enqueue && timing.submit <= timing.start);
    assert!((MS..MS + 10 * US).contains(&timing.duration()));
    assert!(work.end() <= timing.end + timing.uncertainty);
}

#[tokio::test]
async fn an_event_can_be_awaited() {
    let (_, context) = machine(Config {
        time: Time::Real,
        ..Config::batching()
    });
    let (collector, queue) = (Collector::spawn(MS).unwrap(), queue(&context));
    let host = HostEvent::new(&context, "input");
    let event = run(&queue, 5 * MS, &[&host.event()]);
    let (outcome, ()) = tokio::join!(collector.when(event.clone()), async { host.complete() });
    outcome.unwrap();
    assert!(event.try_timing().unwrap().unwrap().duration() > 4 * MS);
}
