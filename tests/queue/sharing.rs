//! Starting a command from the end marker of the one before, against giving it its own.

use std::time::Duration;

use gputick::mock::{Call, Config, Delays, MockContext, Simulator};
use gputick::queue::QueueBuilder;
use gputick::{Context, Event, Timing};

use crate::rig::{MS, MockQueue, US, machine, profiling, queue, run};

/// What a marker adds to a busy stream, and two ticks for reading it.
const BUSY_MARKER: Duration = Duration::from_nanos(1_600 + 64);

fn sharing(context: &MockContext) -> QueueBuilder<MockContext> {
    profiling(context).share_boundaries(true)
}

/// Runs a kernel of `first`, then `between`, then one of 10 µs after whatever that returns, all on
/// one hardware queue. Gives the last one's times, with sharing on and off.
fn compare(
    first: Duration,
    between: impl Fn(&Simulator, &MockContext, &MockQueue) -> Event,
) -> [Timing; 2] {
    [true, false].map(|share| {
        let (sim, context) = machine(Config {
            hardware_queues: 1,
            delays: Delays {
                latency_jitter: Duration::ZERO,
                dispatch_jitter: Duration::ZERO,
                ..Delays::H100
            },
            ..Config::cuda()
        });
        let subject = profiling(&context).share_boundaries(share).build().unwrap();
        let other = queue(&context);
        run(&other, US, &[]).wait().unwrap();
        run(&subject, first, &[]);
        let dependency = between(&sim, &context, &other);
        run(&subject, 10 * US, &[&dependency]).timing().unwrap()
    })
}

#[track_caller]
fn assert_alike([shared, own]: [Timing; 2], bound: Duration) {
    let difference = shared.duration().abs_diff(own.duration());
    assert!(difference <= bound, "{difference:?}: {shared:?} {own:?}");
    assert!(!own.shared_start);
}

#[test]
fn back_to_back_commands_share_and_read_the_same() {
    let timings = compare(MS, |_, _, _| Event::default());
    assert!(timings[0].shared_start);
    assert_alike(timings, BUSY_MARKER);
}

/// A marker that completes just after it was seen pending leaves the stream idle until the launch
/// arrives. That is at most what a marker takes on an idle stream: its call, latency and stamp.
#[test]
fn no_idle_gap_adds_more_than_a_marker_takes_on_an_idle_stream() {
    let Config { costs, delays, .. } = Config::cuda();
    let idle_marker = costs.record + delays.latency + BUSY_MARKER;
    let mut shared = 0;
    for gap in (0..300).map(|step| step * US / 4).chain([MS, 1_000 * MS]) {
        let timings = compare(50 * US, |sim, _, _| {
            sim.advance(gap);
            Event::default()
        });
        shared += u32::from(timings[0].shared_start);
        let is_near_the_end = (40 * US..60 * US).contains(&gap);
        let bound = [BUSY_MARKER, idle_marker][usize::from(is_near_the_end)];
        assert_alike(timings, bound);
    }
    assert!((200..240).contains(&shared), "{shared}");
}

#[test]
fn a_dependency_wait_is_not_part_of_a_duration() {
    let timings = compare(100 * US, |sim, _, _| {
        run(&queue(&sim.context(1).unwrap()), MS, &[])
    });
    assert!(!timings[0].shared_start);
    assert_alike(timings, BUSY_MARKER);
}

#[test]
fn by_default_another_librarys_work_is_not_part_of_a_duration() {
    let (_sim, context) = machine(Config {
        hardware_queues: 1,
        ..Config::cuda()
    });
    let (queue, library) = (queue(&context), context.create_stream().unwrap());
    run(&queue, 100 * US, &[]);
    library.launch(5 * MS).unwrap();
    let timing = run(&queue, 10 * US, &[]).timing().unwrap();
    assert!(
        (10 * US..15 * US).contains(&timing.duration()),
        "{timing:?}"
    );
}

#[test]
fn work_on_another_stream_of_a_lone_queue_is_not_part_of_a_duration() {
    let (_sim, context) = machine(Config {
        hardware_queues: 1,
        ..Config::cuda()
    });
    let lone = sharing(&context).out_of_order().build().unwrap();
    let first = run(&lone, MS, &[]);
    let between = run(&lone, MS, &[]);
    let last = run(&lone, 10 * US, &[&first]);
    assert_ne!(between.stream_index(), last.stream_index());
    let timing = last.timing().unwrap();
    assert!(timing.duration() < 20 * US, "{timing:?}");
}

#[test]
fn work_with_no_event_and_borrowed_streams_end_the_sharing() {
    let (_, context) = machine(Config::cuda());
    let own = sharing(&context).build().unwrap();
    run(&own, 100 * US, &[]);
    let unseen = own.command("unseen").discard_event();
    unseen.submit(|stream| stream.launch(MS)).unwrap();
    assert!(run(&own, US, &[]).timing().unwrap().duration() < 10 * US);

    let stream = context.create_stream().unwrap();
    let borrowed = sharing(&context).on_stream(&stream).build().unwrap();
    run(&borrowed, 100 * US, &[]);
    stream.launch(MS).unwrap();
    assert!(run(&borrowed, US, &[]).timing().unwrap().duration() < 10 * US);
}

#[test]
fn a_shared_command_costs_one_record_and_two_readings_and_a_discarded_one_only_its_launch() {
    let (sim, context) = machine(Config::cuda());
    let queue = sharing(&context).build().unwrap();
    let before = sim.counts();
    let events: Vec<_> = (0..1_000).map(|_| run(&queue, US, &[])).collect();
    sim.run_until_idle();
    assert!(events.iter().all(|event| event.timing().is_ok()));
    let calls = |call| sim.counts().calls(call) - before.calls(call);
    assert!(calls(Call::Record) < 1_020, "{}", calls(Call::Record));
    assert!(calls(Call::Elapsed) < 3_000, "{}", calls(Call::Elapsed));

    let before = sim.counts().total_calls();
    for _ in 0..1_000 {
        let unseen = queue.command("unseen").discard_event();
        unseen.submit(|stream| stream.launch(US)).unwrap();
    }
    assert_eq!(sim.counts().total_calls() - before, 1_000);
}
