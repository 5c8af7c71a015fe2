//! What becomes of a dropped queue's driver objects and errors.

use std::sync::mpsc;

use gputick::ErrorKind::{DependencyFailed, DeviceLost, WorkFailed};
use gputick::mock::{Config, Kernel, MockContext};
use gputick::queue::{AsyncError, HostEvent, HostJob, QueueBuilder};
use gputick::{Error, ErrorKind, Event};

use crate::rig::{MS, US, machine, profiling, queue, run};

#[test]
fn finished_events_of_dropped_queues_keep_no_driver_object() {
    let (sim, context) = machine(Config::cuda());
    let before = sim.counts().live_objects();
    let keep_one = |round: u32| {
        let queue = profiling(&context).out_of_order().build().unwrap();
        (0..50).for_each(|_| drop(run(&queue, US, &[])));
        let last = run(&queue, US, &[]);
        let tag = queue.tag("tag").unwrap();
        // It is found finished before the drop, by the drop, or after it.
        match round % 3 {
            0 => tag.wait().unwrap(),
            1 => sim.run_until_idle(),
            _ => {
                drop(queue);
                tag.wait().unwrap();
            }
        }
        last
    };
    let kept: Vec<_> = (0..5_000).map(keep_one).collect();
    assert_eq!(sim.counts().live_objects(), before);
    assert!(kept.iter().all(|event| event.timing().is_ok()));
}

#[test]
fn a_pending_event_of_a_dropped_queue_keeps_only_what_is_in_flight() {
    let (sim, context) = machine(Config::cuda());
    let queue = queue(&context);
    (0..1_000).for_each(|_| drop(run(&queue, MS, &[])));
    queue.wait().unwrap();
    let pending = run(&queue, 1_000 * MS, &[]);
    drop(queue);
    assert!(sim.counts().events.live < 20, "{:?}", sim.counts().events);
    assert!(pending.timing().unwrap().duration() >= 999 * MS);
}

/// A builder, and what gives the kinds of the errors that its handler has had since the last call.
fn with_handler(context: &MockContext) -> (QueueBuilder<MockContext>, impl Fn() -> Vec<ErrorKind>) {
    let (sender, heard) = mpsc::channel();
    let handler = move |failure: AsyncError| sender.send(failure.error.kind()).unwrap();
    let builder = profiling(context).executor(HostJob::run);
    (builder.error_handler(handler), move || {
        heard.try_iter().collect()
    })
}

#[test]
fn the_handler_gets_the_errors_that_nobody_asked_for_when_the_queue_is_dropped() {
    let (sim, context) = machine(Config::cuda());
    let (builder, heard) = with_handler(&context);
    let queue = builder.build().unwrap();
    let fails = || Err(Error::new(WorkFailed, "write"));
    let kept = queue.host_task("task").submit(fails).unwrap();
    let fault = queue.command("fault");
    fault.submit(|it| it.launch(Kernel::Faulting(MS))).unwrap();
    sim.advance(2 * MS);

    assert_eq!(heard(), []);
    drop(queue);
    assert_eq!(heard(), [WorkFailed, DeviceLost]);
    drop(kept);
    assert_eq!(heard(), []);
}

#[test]
fn the_handler_gets_the_errors_that_come_after_the_queue_is_dropped() {
    let (sim, context) = machine(Config::cuda());
    let (builder, heard) = with_handler(&context);
    let (queue, input) = (builder.build().unwrap(), HostEvent::new(&context, "input"));
    let pending = run(&queue, 1_000 * MS, &[]);
    let held = run(&queue, US, &[&input.event()]);
    drop((queue, input));
    assert_eq!(heard(), [DependencyFailed]);

    sim.lose_device(0);
    pending.wait().unwrap_err();
    drop((pending, held));
    assert_eq!(heard(), [DeviceLost]);
}

#[test]
fn a_handler_that_panics_in_a_drop_still_gets_every_error() {
    let (_, context) = machine(Config::cuda());
    let (sender, heard) = mpsc::channel();
    let queue = profiling(&context).error_handler(move |failure| {
        sender.send(failure).unwrap();
        panic!("on purpose");
    });
    let (queue, failed) = (queue.build().unwrap(), HostEvent::new(&context, "").event());
    (0..2).for_each(|_| drop(run(&queue, US, &[&failed])));
    drop(queue);
    assert_eq!(heard.try_iter().count(), 2);
}

#[test]
fn a_finished_event_does_not_keep_later_work_that_nobody_holds() {
    for queues_go_first in [true, false] {
        let (sim, context) = machine(Config::cuda());
        let before = sim.counts().live_objects();
        let unordered = profiling(&context).out_of_order().build().unwrap();
        let queues = [unordered, queue(&context)];
        let finished = queues.each_ref().map(|queue| run(queue, US, &[]));
        Event::wait_all(&finished).unwrap();
        let mut pending = Event::default();
        for queue in queues.iter().cycle().take(100) {
            run(queue, MS, &[]);
            pending = run(queue, MS, &[&pending]);
            queue.tag("tag").unwrap();
        }
        if queues_go_first {
            drop((queues, pending));
        } else {
            drop((pending, queues));
        }
        assert_eq!(sim.counts().live_objects(), before);
        assert!(finished.iter().all(|event| event.timing().is_ok()));
    }
}
