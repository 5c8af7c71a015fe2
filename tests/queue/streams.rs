//! Which stream a command goes to.

use gputick::ErrorKind::{InvalidArgument, WrongThread};
use gputick::mock::Config;
use gputick::{Context, Queue};

use crate::rig::{MS, US, kind, machine, profiling, run, run_known};

#[test]
fn an_out_of_order_queue_makes_streams_only_for_work_that_can_overlap() {
    let (sim, context) = machine(Config::cuda());
    let queue = profiling(&context).out_of_order_over(3).build().unwrap();
    let before = sim.counts().streams.created;
    let made = || sim.counts().streams.created - before;

    run(&queue, US, &[]).wait().unwrap();
    let first = run(&queue, MS, &[]);
    let (_, chained) = run_known(&queue, MS, &[&first]);
    assert_eq!(made(), 1);

    let (beside, work) = run_known(&queue, MS, &[]);
    assert!(work.end() < chained.end());
    assert_eq!((made(), beside.stream_index()), (2, Some(1)));
    (0..10).for_each(|_| drop(run(&queue, MS, &[])));
    assert_eq!(made(), 3);
}

#[test]
fn a_stream_that_is_made_after_a_tag_waits_for_it() {
    for timed in [true, false] {
        let (_, context) = machine(Config::cuda());
        let queue = Queue::builder(&context).out_of_order().profiling(timed);
        let queue = queue.build().unwrap();
        let (_, first) = run_known(&queue, MS, &[]);
        queue.tag("tag").unwrap();
        let (later, work) = run_known(&queue, US, &[]);
        assert_eq!(later.stream_index(), Some(2));
        assert!(first.end() <= work.start());
    }
}

#[test]
fn a_wait_on_a_borrowed_stream_covers_the_programs_own_work() {
    let (sim, context) = machine(Config::cuda());
    let stream = context.create_stream().unwrap();
    let queue = profiling(&context).on_stream(&stream).build().unwrap();
    for _ in 0..2 {
        let work = stream.launch(MS).unwrap();
        queue.wait().unwrap();
        assert!(work.end() <= sim.now());
    }
}

#[test]
fn a_per_thread_stream_is_refused_on_other_threads() {
    let (_, context) = machine(Config::cuda());
    let queue = profiling(&context).on_stream(&context.per_thread_stream());
    let queue = queue.build().unwrap();
    let event = run(&queue, US, &[]);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            assert_eq!(kind(queue.barrier()), WrongThread);
            event.timing().unwrap();
        });
    });
}

#[test]
fn impossible_settings_are_refused() {
    let (_, context) = machine(Config::cuda());
    for streams in [0, 129, usize::MAX] {
        let built = profiling(&context).out_of_order_over(streams).build();
        assert_eq!(kind(built), InvalidArgument);
    }
    let built = profiling(&context).pending_limit(0).build();
    assert_eq!(kind(built), InvalidArgument);
}
