//! Allocations, live objects and stack depth, over long runs.

use allocation_counter::measure;
use gputick::mock::Config;
use gputick::queue::{HostEvent, HostJob};
use gputick::{ErrorKind, Event, Queue};

use crate::rig::{MS, US, kind, machine, profiling, queue, run};

#[test]
fn submitting_and_reading_allocate_nothing_once_warm() {
    let (_, context) = machine(Config::cuda());
    let plain = Queue::builder(&context).build().unwrap();
    let unordered = profiling(&context).out_of_order().build().unwrap();
    let queues = [queue(&context), unordered, plain];
    let mut events = Vec::with_capacity(300);
    let mut batch = || {
        for queue in &queues {
            for _ in 0..100 {
                let after = events.last().cloned().unwrap_or_default();
                events.push(run(queue, US, &[&after]));
            }
            queue.tag("tag").unwrap().timing().unwrap();
        }
        Event::wait_all(&events).unwrap();
        events.clear();
    };
    (0..400).for_each(|_| batch());
    assert_eq!(measure(|| (0..100).for_each(|_| batch())).count_total, 0);
}

#[test]
fn a_chain_of_a_million_events_that_nobody_reads_takes_constant_memory() {
    let (sim, context) = machine(Config::cuda());
    let queues = [queue(&context), queue(&sim.context(1).unwrap())];
    let mut last = Event::default();
    let mut extend = |links| {
        for queue in queues.iter().cycle().take(links) {
            last = run(queue, US, &[&last]);
            sim.advance(5 * US);
        }
    };
    extend(100_000);
    let growth = measure(|| extend(900_000));
    assert!(growth.bytes_max < 4_096, "{growth:?}");
    assert!(sim.counts().events.live < 600);
    drop((queues, context));
    last.timing().unwrap();
    drop(last);
    assert_eq!(sim.counts().live_objects(), 0);
}

#[test]
fn a_long_pending_chain_is_read_or_dropped_without_recursion_or_waiting() {
    for read in [true, false] {
        let (sim, context) = machine(Config::cuda());
        let queues = [queue(&context), queue(&context)];
        let mut last = run(&queues[0], 10_000 * MS, &[]);
        for queue in queues.iter().cycle().take(100_000) {
            last = run(queue, US, &[&last]);
        }
        if read {
            last.timing().unwrap();
        }
        let before = sim.now();
        drop((queues, last, context));
        assert!(sim.now() - before < 100 * MS);
        assert_eq!(sim.counts().live_objects(), 0);
    }
}

#[test]
fn a_long_held_chain_is_released_or_failed_without_recursion() {
    for complete in [true, false] {
        let (sim, context) = machine(Config::ideal());
        let inline = || profiling(&context).executor(HostJob::run).build().unwrap();
        let queues = [inline(), inline()];
        let host = HostEvent::new(&context, "start");
        let mut last = host.event();
        for queue in queues.iter().cycle().take(30_000) {
            let task = queue.host_task("task").after([&last]).submit(|| Ok(()));
            last = run(queue, US, &[&task.unwrap()]);
        }
        drop(queues);
        complete.then(|| host.complete());
        match last.wait() {
            Ok(()) => assert_eq!(sim.counts().kernels, 30_000),
            Err(error) => assert!(!complete && error.to_string().len() < 300, "{error}"),
        }
        drop((last, context));
        assert_eq!(sim.counts().live_objects(), 0);
    }
}

#[test]
fn past_the_pending_limit_submissions_are_refused_until_there_is_room() {
    let (sim, context) = machine(Config::cuda());
    let queue = profiling(&context).pending_limit(100).build().unwrap();
    let submit = || queue.command("slow").submit_or_hold(|it| it.launch(MS));
    let accepted = (0..1_000).take_while(|_| submit().is_ok()).count();
    assert!((50..=228).contains(&accepted), "{accepted}");
    assert_eq!(kind(submit()), ErrorKind::LimitReached);
    assert_eq!(sim.counts().kernels, accepted as u64);
    sim.run_until_idle();

    let host = HostEvent::new(&context, "start");
    run(&queue, US, &[&host.event()]);
    assert_eq!((0..1_000).take_while(|_| submit().is_ok()).count(), 99);
}
