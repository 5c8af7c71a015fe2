//! A backend whose commands stay on the host until they are flushed.

use gputick::mock::{Call, Config};
use gputick::queue::Status;

use crate::rig::{MS, US, machine, queue, run, run_known};

#[test]
fn a_dependency_flushes_its_queue_once() {
    let (sim, context) = machine(Config::batching());
    let (source, sink) = (queue(&context), queue(&context));
    let (first, work) = run_known(&source, US, &[]);
    let second = run(&source, US, &[&first]);
    assert_eq!(work.interval(), None);

    let before = sim.counts().calls(Call::Flush);
    run(&sink, US, &[&first, &second]);
    let (_, dependent) = run_known(&sink, US, &[&second]);
    assert_eq!(sim.counts().calls(Call::Flush) - before, 1);
    assert!(work.interval().is_some() && dependent.interval().is_none());
    sink.flush().unwrap();
    assert!(work.end() <= dependent.start());
}

#[test]
fn polling_alone_makes_progress() {
    let (sim, context) = machine(Config::batching());
    let event = run(&queue(&context), US, &[]);
    assert_eq!(event.status(), Status::Submitted);
    sim.advance(MS);
    assert_eq!(event.status(), Status::Complete);
}

#[test]
fn a_program_that_never_flushes_does_not_pile_markers_up() {
    let (sim, context) = machine(Config::batching());
    let queue = queue(&context);
    for _ in 0..20_000 {
        run(&queue, US / 10, &[]);
    }
    assert!(sim.counts().events.live < 3_000);
}

#[test]
fn a_backend_that_does_not_batch_is_never_flushed() {
    let (sim, context) = machine(Config::no_host_tie());
    let (source, sink) = (queue(&context), queue(&context));
    run(&sink, US, &[&run(&source, US, &[])]).wait().unwrap();
    sink.flush().unwrap();
    assert_eq!(sim.counts().calls(Call::Flush), 0);
}
