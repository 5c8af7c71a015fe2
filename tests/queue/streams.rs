//! Which stream a command goes to.

use gputick::ErrorKind::{InvalidArgument, WrongThread};
use gputick::mock::Config;
use gputick::queue::QueueBuilder;
use gputick::{Context, EventOptions, Queue};

use crate::rig::{MS, US, kind, machine, profiling, run, run_known};
use crate::spy::SpyContext;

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
    let [one, other] = [(); 2].map(|()| context.create_stream().unwrap());
    let in_order = profiling(&context).on_stream(&one).on_stream(&other);
    assert_eq!(kind(in_order.build()), InvalidArgument);
    let built = profiling(&context).pending_limit(0).build();
    assert_eq!(kind(built), InvalidArgument);
}

#[test]
fn an_out_of_order_queue_runs_over_all_of_the_programs_streams_and_no_others() {
    let (sim, context) = machine(Config::cuda());
    let streams = [(); 3].map(|()| context.create_stream().unwrap());
    let builder = profiling(&context).out_of_order();
    let builder = streams.iter().fold(builder, QueueBuilder::on_stream);
    let queue = builder.build().unwrap();
    let created = sim.counts().streams.created;

    let commands = [(); 3].map(|()| run_known(&queue, MS, &[]));
    let indices = commands.each_ref().map(|(event, _)| event.stream_index());
    assert_eq!(indices, [Some(0), Some(1), Some(2)]);
    assert!(commands[2].1.start() < commands[0].1.end());
    assert_eq!(run(&queue, MS, &[&commands[1].0]).stream_index(), Some(1));

    for stream in &streams {
        let own = stream.launch(10 * MS).unwrap();
        let tag = queue.tag("tag").unwrap().timing().unwrap();
        assert!(own.end() <= tag.end + tag.uncertainty);
    }
    assert_eq!(sim.counts().streams.created, created);
}

#[test]
fn only_the_marker_that_is_waited_for_flushes_the_devices_caches() {
    let context = SpyContext(machine(Config::hip()).1);
    let stream = context.create_stream().unwrap();
    let queue = Queue::builder(&context).profiling(true).on_stream(&stream);
    let queue = queue.build().unwrap();
    // Enough of them that events are used again.
    for _ in 0..10 {
        let event = queue.command("kernel").submit(|it| it.mock.launch(US));
        event.unwrap().timing().unwrap();
    }
    let each = [EventOptions::MARKER, EventOptions::TIMED];
    assert_eq!(*stream.recorded.lock().unwrap(), each.repeat(10));
}
