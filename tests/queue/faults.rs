//! Failing driver calls, bad readings and dead devices.

use std::cell::Cell;
use std::error::Error as _;
use std::io;

use gputick::ErrorKind::{DependencyFailed, DeviceLost, InvalidReading, TimedOut, WorkFailed};
use gputick::mock::{Call, Config, Fault, Kernel};
use gputick::queue::{HostEvent, HostJob, Status};
use gputick::{Context, Error, Event, EventOptions, Stream};

use crate::rig::{MS, US, kind, machine, profiling, queue, run, run_known, without_hanging};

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

#[test]
fn a_lost_device_fails_all_its_dependents_in_linear_time_though_their_stream_is_stuck() {
    // Each dependent follows a command of its own, or the dependent before it.
    for (count, is_chain) in [(100, false), (100, true), (320_000, false), (320_000, true)] {
        without_hanging(move || {
            let (sim, context) = machine(Config::cuda());
            let doomed = profiling(&context).out_of_order().build().unwrap();
            let other = queue(&sim.context(1).unwrap());
            let mut dependents: Vec<Event> = Vec::new();
            for _ in 0..count {
                let before = dependents.last().filter(|_| is_chain).cloned();
                let before = before.unwrap_or_else(|| run(&doomed, 100_000 * MS, &[]));
                dependents.push(run(&other, US, &[&before]));
            }
            sim.lose_device(0);

            for dependent in dependents.iter().rev() {
                assert_eq!(kind(dependent.wait_timeout(500 * MS)), DependencyFailed);
            }
            assert_eq!(kind(other.report_errors()), DependencyFailed);
        });
    }
}

#[test]
fn a_lost_device_fails_the_dependents_of_its_adopted_events() {
    let (sim, context) = machine(Config::cuda());
    let (stream, other) = (
        context.create_stream().unwrap(),
        queue(&sim.context(1).unwrap()),
    );
    let native = context.create_event(EventOptions::UNTIMED).unwrap();
    stream.launch(Kernel::Faulting(MS)).unwrap();
    stream.record(&native).unwrap();
    let dependent = run(
        &other,
        US,
        &[&Event::from_native(&context, native).unwrap()],
    );
    assert_eq!(kind(dependent.wait()), DependencyFailed);
}

#[test]
fn a_command_that_is_submitted_after_an_unnoticed_loss_gets_a_failed_event() {
    let (sim, context) = machine(Config::cuda());
    let (doomed, other) = (queue(&context), queue(&sim.context(1).unwrap()));
    let lost = run(&doomed, 1_000 * MS, &[]);
    sim.lose_device(0);
    let kernels = sim.counts().kernels;
    assert_eq!(kind(run(&other, US, &[&lost]).wait()), DependencyFailed);
    assert_eq!(sim.counts().kernels, kernels);
}

#[test]
fn a_closures_own_error_is_kept_as_the_source() {
    let (_, context) = machine(Config::cuda());
    let queue = profiling(&context).executor(HostJob::run).build().unwrap();
    let fail = || Err::<(), _>(io::Error::from(io::ErrorKind::StorageFull));
    let check = |error: &Error| {
        let cause = error.source().and_then(|it| it.downcast_ref::<io::Error>());
        assert_eq!(error.kind(), WorkFailed);
        assert_eq!(cause.map(io::Error::kind), Some(io::ErrorKind::StorageFull));
    };
    let kernel = queue.kernel("now", [1]).error_type();
    check(&kernel.submit(|_, _| fail()).unwrap_err());

    let input = HostEvent::new(&context, "input");
    let event = input.event();
    let held = queue.command("held").after([&event]).error_type();
    let held = held.submit_or_hold(move |_| fail()).unwrap();
    let task = queue.host_task("task").error_type().submit(fail).unwrap();
    let dependent = run(&queue, US, &[&task]);
    input.complete();
    check(&held.wait().unwrap_err());
    check(&task.wait().unwrap_err());
    check(&queue.report_errors().unwrap_err());
    let failed = dependent.wait().unwrap_err();
    check(failed.source().unwrap().downcast_ref().unwrap());
}
