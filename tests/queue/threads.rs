//! Many threads at once, with a real executor.

use std::sync::{Mutex, mpsc};
use std::thread;
use std::time::Duration;

use fastrand::Rng;
use gputick::mock::{Call, Config, Fault, Time};
use gputick::queue::{HostEvent, HostJob, Status};
use gputick::{Event, Result};

use crate::rig::{MS, MockQueue, US, machine, profiling, run};

/// Submits commands that depend on what any thread has submitted. Gives each with its dependency.
fn churn(queues: &[MockQueue], recent: &Mutex<Event>, seed: u64) -> Result<Vec<[Event; 2]>> {
    let mut rng = Rng::with_seed(seed);
    let step = |_| {
        let queue = &queues[rng.usize(..queues.len())];
        let after = recent.lock().unwrap().clone();
        let host = HostEvent::new(queue.context(), "host");
        let event = match rng.u8(..8) {
            0 => queue.host_task("task").after([&after]).submit(|| Ok(()))?,
            1 => queue.barrier_after([&after])?,
            2 => run(queue, US, &[&after, &host.event()]),
            _ => run(queue, US, &[&after]),
        };
        *recent.lock().unwrap() = event.clone();
        host.complete();
        match rng.u8(..40) {
            0 => queue.wait()?,
            1 => after.wait()?,
            2..10 => drop((event.status(), event.wait_list())),
            _ => {}
        }
        Ok([after, event])
    };
    (0..1_500).map(step).collect()
}

#[test]
fn queues_that_depend_on_each_other_from_many_threads_keep_their_order() {
    let (sim, context) = machine(Config::cuda());
    let (sender, jobs) = mpsc::channel();
    let executor = thread::spawn(move || jobs.into_iter().for_each(HostJob::run));
    let queues = [
        profiling(&context),
        profiling(&context).out_of_order(),
        profiling(&sim.context(1).unwrap()),
    ]
    .map(|builder| {
        let sender = sender.clone();
        let builder = builder.executor(move |job| sender.send(job).unwrap());
        builder.build().unwrap()
    });
    let recent = Mutex::new(run(&queues[0], US, &[]));
    thread::scope(|scope| {
        for seed in 0..4 {
            let (queues, recent) = (&queues, &recent);
            scope.spawn(move || {
                for [earlier, later] in churn(queues, recent, seed).unwrap() {
                    let later = later.timing().unwrap();
                    assert!(earlier.timing().unwrap().end <= later.start);
                }
            });
        }
    });
    drop((queues, recent, sender, context));
    executor.join().unwrap();
    assert_eq!(sim.counts().live_objects(), 0);
}

#[test]
fn a_held_command_may_be_read_back_the_moment_that_it_is_enqueued() {
    let (sim, context) = machine(Config {
        time: Time::Real,
        ..Config::ideal()
    });
    // Each marker is complete before its record returns, and the readers wait for it meanwhile.
    sim.inject(Fault::pause_after(2 * MS).on(Call::Record).forever());
    let queue = profiling(&context).profiling(false).build().unwrap();
    let input = HostEvent::new(&context, "input");
    let last = (0..200).fold(input.event(), |before, _| run(&queue, US, &[&before]));

    let (sender, finished) = mpsc::channel();
    let (end, reader) = (last.clone(), queue.clone());
    thread::spawn(move || {
        while end.status() != Status::Complete {
            reader.report_errors().unwrap();
        }
        sender.send(())
    });
    thread::spawn(move || input.complete());
    finished.recv_timeout(Duration::from_secs(60)).unwrap();
    last.wait().unwrap();
}

#[test]
fn a_borrowing_closure_is_accepted_as_soon_as_a_task_is_seen_finished() {
    let (_, context) = machine(Config::ideal());
    let (sender, jobs) = mpsc::channel();
    thread::spawn(move || jobs.into_iter().for_each(HostJob::run));
    let queue = profiling(&context).executor(move |job| sender.send(job).unwrap());
    let queue = queue.build().unwrap();
    for _ in 0..500 {
        let task = queue.host_task("task").submit(|| Ok(())).unwrap();
        task.wait().unwrap();
        queue.command("next").submit(|it| it.launch(US)).unwrap();
    }
}
