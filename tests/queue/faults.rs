//! Failing driver calls, bad readings and dead devices.

use std::cell::Cell;

use gputick::ErrorKind::{DependencyFailed, DeviceLost, InvalidReading, TimedOut};
use gputick::mock::{Call, Config, Fault, Kernel};
use gputick::queue::Status;

use crate::rig::{MS, US, kind, machine, profiling, queue, run, run_known};

#[test]
fn whichever_call_fails_work_runs_once_if_accepted_and_nothing_completes_early_or_leaks() {
    for (config, nth) in [Config::cuda(), Config::batching()]
        .iter()
        .flat_map(|config| (1..150).map(move |nth| (config, nth)))
    {
        let (sim, context) = machine(config.clone());
        let unordered = profiling(&context).out_of_order().build().unwrap();
        let queues = [queue(&context), unordered];
        sim.inject(Fault::error().nth(nth));
        let mut accepted = Vec::new();
        for queue in [0, 0, 1, 1, 0, 1].map(|index| &queues[index]) {
            let work = Cell::new(None);
            let after = accepted.last().map(|(event, _)| event);
            let command = queue.command("kernel").after(after);
            let submitted = command.submit(|it| it.launch(20 * US).map(|it| work.set(Some(it))));
            match (submitted, work.take()) {
                (Ok(event), Some(work)) => accepted.push((event, work)),
                (Ok(event), None) => assert_eq!(kind(event.wait()), DependencyFailed),
                (Err(_), work) => assert!(work.is_none(), "refused work ran, at call {nth}"),
            }
        }
        assert_eq!(sim.counts().kernels, accepted.len() as u64);
        for (event, work) in accepted {
            match event.wait_timeout(500 * MS) {
                Ok(()) => assert!(work.end() <= sim.now(), "early, at call {nth}"),
                Err(error) => assert_ne!(error.kind(), TimedOut, "at call {nth}"),
            }
        }
        assert_eq!(sim.faults_struck(), 1);
        for queue in queues {
            run(&queue, US, &[]).timing().unwrap();
        }
        drop(context);
        assert_eq!(sim.counts().live_objects(), 0);
    }
}

#[test]
fn a_marker_that_cannot_be_recorded_costs_only_the_times() {
    for nth in [1, 2] {
        let (sim, context) = machine(Config::cuda());
        let queue = queue(&context);
        sim.inject(Fault::error().on(Call::Record).nth(nth));
        let (event, work) = run_known(&queue, MS, &[]);
        event.wait().unwrap();
        assert!(work.end() <= sim.now() && event.timing().is_err());
        queue.wait_and_report().unwrap();
    }
}

#[test]
fn an_impossible_reading_leaves_the_event_complete_with_no_times() {
    for millis in [f32::NAN, -1.0, 1e9] {
        let (sim, context) = machine(Config::cuda());
        let queue = queue(&context);
        let event = run(&queue, 100 * US, &[]);
        event.start_time().unwrap();
        sim.inject(Fault::reading(millis));
        assert_eq!(kind(event.timing()), InvalidReading);
        assert_eq!(event.status(), Status::Complete);
        run(&queue, US, &[&event]).timing().unwrap();
    }
}

#[test]
fn a_faulting_kernel_fails_its_event_and_its_dependents_on_other_devices() {
    for timed in [true, false] {
        let (sim, context) = machine(Config::cuda());
        let doomed = profiling(&context).profiling(timed).build().unwrap();
        let other = queue(&sim.context(1).unwrap());
        let fault = doomed.command("fault");
        let fault = fault.submit(|it| it.launch(Kernel::Faulting(MS))).unwrap();
        let dependent = run(&other, US, &[&fault]);
        let indirect = run(&other, US, &[&dependent]);

        assert_eq!(kind(indirect.wait()), DependencyFailed);
        assert_eq!(kind(fault.wait()), DeviceLost);
        assert_eq!(kind(doomed.wait()), DeviceLost);
        assert_eq!(kind(doomed.report_errors()), DeviceLost);
        doomed.report_errors().unwrap();

        let kernels = sim.counts().kernels;
        assert_eq!(kind(run(&other, US, &[&fault]).wait()), DependencyFailed);
        assert_eq!(sim.counts().kernels, kernels);
        run(&other, US, &[]).timing().unwrap();
    }
}

#[test]
fn a_barrier_that_fails_early_does_not_undo_the_one_before_it() {
    let (sim, context) = machine(Config::cuda());
    let doomed = queue(&sim.context(1).unwrap());
    let subject = profiling(&context).out_of_order().build().unwrap();
    let fault = doomed.command("fault");
    let fault = fault.submit(|it| it.launch(Kernel::Faulting(MS))).unwrap();
    // Its stream finds the failure at once, and fails the barrier behind the long kernel with it.
    let dependent = run(&subject, US, &[&fault]);
    let (long, truth) = run_known(&subject, 50 * MS, &[&dependent]);
    let barriers = [subject.barrier(), subject.barrier_after([&long])];
    assert_eq!(kind(barriers[1].as_ref().unwrap().wait()), DependencyFailed);

    let (later, started) = run_known(&subject, US, &[]);
    later.wait().unwrap();
    sim.run_until_idle();
    assert!(started.start() >= truth.end());
}

#[test]
fn a_command_that_fails_early_does_not_end_a_wait_for_the_work_before_it() {
    let (sim, context) = machine(Config::cuda());
    let (doomed, other) = (queue(&context), queue(&sim.context(1).unwrap()));
    let fault = doomed.command("fault");
    let fault = fault.submit(|it| it.launch(Kernel::Faulting(MS))).unwrap();
    let dependent = run(&other, US, &[&fault]);
    let (_, unrelated) = run_known(&other, 50 * MS, &[]);
    run(&other, US, &[&dependent]);
    other.wait().unwrap();
    assert!(unrelated.end() <= sim.now());
}
