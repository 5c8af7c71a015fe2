//! Held commands, host tasks, and calls from inside either.

use std::sync::mpsc;

use gputick::ErrorKind::{DependencyFailed, Nested, NoExecutor, TimedOut, WorkFailed};
use gputick::mock::Config;
use gputick::queue::{HostEvent, HostJob, Status};
use gputick::{Error, Event, Result};

use crate::rig::{MS, US, kind, machine, profiling, queue, run, without_hanging};

#[test]
fn a_held_command_has_its_submit_time_and_puts_nothing_on_the_device() {
    let (sim, context) = machine(Config::cuda());
    let (queue, host) = (queue(&context), HostEvent::new(&context, "input"));
    let (now, calls) = (sim.now(), sim.counts().total_calls());
    let held = run(&queue, US, &[&host.event()]);
    assert_eq!(sim.counts().total_calls(), calls);
    assert_eq!(held.submit_time(), Ok(now));
    assert_eq!(kind(queue.wait_timeout(10 * MS)), TimedOut);

    drop(queue);
    host.complete();
    assert!(held.timing().unwrap().queue_delay() >= 10 * MS);
}

#[test]
fn one_failed_dependency_fails_a_command_while_another_is_unfinished() {
    let (_, context) = machine(Config::cuda());
    let queue = queue(&context);
    let [never, failing] = [(); 2].map(|()| HostEvent::new(&context, "disk"));
    let held = run(&queue, US, &[&never.event(), &failing.event()]);
    let successor = run(&queue, US, &[]);
    failing.fail(Error::new(WorkFailed, "read the file"));

    let error = held.wait().unwrap_err();
    assert_eq!(error.kind(), DependencyFailed);
    assert!(error.to_string().contains("\"disk\" failed (cannot read"));
    successor.timing().unwrap();
}

#[test]
fn a_held_closure_that_fails_or_panics_is_reported_once_even_with_no_event() {
    let (_, context) = machine(Config::cuda());
    let (queue, host) = (queue(&context), HostEvent::new(&context, "input"));
    let input = host.event();
    let panics = queue.command("panics").after([&input]);
    let panics = panics.submit_or_hold::<()>(|_| panic!("out of {}", "ink"));
    let fails = queue.command("fails").discard_event();
    let fail = Error::new(WorkFailed, "launch");
    let error = fail.clone();
    fails.submit_or_hold::<()>(|_| Err(error)).unwrap();
    let successor = run(&queue, US, &[]);
    host.complete();

    successor.timing().unwrap();
    let panicked = panics.unwrap().wait().unwrap_err();
    assert!(panicked.to_string().contains("out of ink"));
    let reports = [(); 3].map(|()| queue.wait_and_report());
    assert_eq!(reports, [Err(panicked), Err(fail), Ok(())]);
}

#[test]
fn a_closure_may_use_events_and_complete_one_that_its_own_queue_holds_a_command_for() {
    let (_, context) = machine(Config::cuda());
    let queue = profiling(&context).out_of_order().build().unwrap();
    let host = HostEvent::new(&context, "input");
    let (earlier, held) = (run(&queue, MS, &[]), run(&queue, US, &[&host.event()]));
    let inside = queue.command("inside").submit(|_| {
        assert_eq!(kind(queue.barrier()), Nested);
        assert_eq!(kind(queue.wait()), Nested);
        host.complete();
        assert_eq!(kind(held.wait()), Nested);
        earlier.timing()
    });
    inside.unwrap();
    held.timing().unwrap();
}

#[test]
fn a_task_may_submit_and_wait_but_not_for_its_own_queue() {
    let (_, context) = machine(Config::cuda());
    let own = profiling(&context).executor(HostJob::run).build().unwrap();
    let (inner, other) = (own.clone(), queue(&context));
    let task = own.host_task("task").submit(move || {
        assert_eq!(kind(inner.wait()), Nested);
        let host = HostEvent::new(other.context(), "input");
        let held = run(&other, US, &[&host.event()]);
        host.complete();
        held.wait_timeout(MS)
    });
    task.unwrap().wait().unwrap();
}

#[test]
fn a_task_may_not_wait_for_itself_or_for_what_its_queue_holds_behind_it() {
    let (_sim, context) = machine(Config::cuda());
    for in_order in [true, false] {
        let builder = profiling(&context).executor(HostJob::run);
        let queue = if in_order {
            builder
        } else {
            builder.out_of_order()
        };
        let queue = queue.build().unwrap();
        let input = HostEvent::new(&context, "input");
        let (sender, awaited) = mpsc::channel::<Event>();
        let waits = move || {
            for event in awaited {
                assert_eq!(kind(event.wait_timeout(MS)), Nested);
            }
            Ok(())
        };
        let kernel = run(&queue, US, &[]);
        let task = queue
            .host_task("print")
            .after([&input.event()])
            .submit(waits)
            .unwrap();
        kernel.add_follow_up(&task).unwrap();
        sender.send(task.clone()).unwrap();
        sender.send(kernel).unwrap();
        if in_order {
            sender.send(run(&queue, US, &[])).unwrap();
        }
        drop(sender);
        input.complete();
        task.wait().unwrap();
    }
}

#[test]
fn a_closure_may_read_the_times_of_an_event_whose_follow_up_is_on_the_host() {
    let (_sim, context) = machine(Config::cuda());
    let queue = profiling(&context).build().unwrap();
    let (kernel, print) = (run(&queue, MS, &[]), HostEvent::new(&context, "print"));
    kernel.add_follow_up(&print.event()).unwrap();
    queue.command("reads").submit(|_| kernel.timing()).unwrap();
}

#[test]
fn a_task_is_submitted_then_running_then_complete() -> Result<()> {
    let (sim, context) = machine(Config::cuda());
    let ((sender, jobs), (to_task, own_event)) = (mpsc::channel(), mpsc::channel());
    let queue = profiling(&context).executor(move |job| sender.send(job).unwrap());
    let task = queue.build()?.host_task("task").submit(move || {
        let event: Event = own_event.recv().unwrap();
        assert_eq!(event.status(), Status::Running);
        assert_eq!(event.try_start_time()?, Some(sim.now()));
        sim.advance(MS);
        Ok(())
    })?;
    assert_eq!(task.status(), Status::Submitted);
    to_task.send(task.clone()).unwrap();
    jobs.recv().unwrap().run();
    assert_eq!(task.timing()?.duration(), MS);
    Ok(())
}

#[test]
fn a_task_that_no_executor_runs_fails_and_holds_nothing_up() {
    let (_, context) = machine(Config::cuda());
    let refused = queue(&context).host_task("task").submit(|| Ok(()));
    assert_eq!(kind(refused), NoExecutor);

    let executors: [fn(HostJob); 2] = [drop, |_| panic!("the pool has shut down")];
    for executor in executors {
        let queue = profiling(&context).executor(executor).build().unwrap();
        let task = queue.host_task("task").submit(|| Ok(())).unwrap();
        assert_eq!(kind(task.wait()), WorkFailed);
        run(&queue, US, &[]).timing().unwrap();
    }
}

#[test]
fn errors_past_the_limit_are_counted() {
    let (_, context) = machine(Config::ideal());
    let (sender, heard) = mpsc::channel();
    let queue = profiling(&context).error_handler(move |it| sender.send(it).unwrap());
    let queue = queue.build().unwrap();
    let failed = HostEvent::new(&context, "dropped").event();
    (0..65_536 + 7).for_each(|_| drop(run(&queue, US, &[&failed])));
    queue.report_errors().unwrap();
    let last = heard.try_iter().nth(65_536).unwrap();
    assert_eq!(last.error.detail(), Some("7 more commands failed"));
}

#[test]
fn a_task_may_not_wait_for_anything_that_is_held_until_it_ends_however_indirectly() {
    without_hanging(|| {
        let (_, context) = machine(Config::cuda());
        let own = profiling(&context).out_of_order().executor(HostJob::run);
        let (own, other) = (own.build().unwrap(), queue(&context));
        let [start, unrelated] = [(); 2].map(|()| HostEvent::new(&context, "input"));
        let (sender, received) = mpsc::channel::<(Vec<Event>, Event)>();
        let others = other.clone();
        let waits = move || {
            let (behind, beside) = received.recv().unwrap();
            for event in behind {
                assert_eq!(kind(event.wait()), Nested, "{event:?}");
            }
            assert_eq!(kind(others.wait()), Nested);
            assert_eq!(kind(beside.wait_timeout(MS)), TimedOut);
            Ok(())
        };
        let gate = start.event();
        let task = own.host_task("task").after([&gate]).submit(waits).unwrap();
        let beside = run(&own, US, &[&unrelated.event()]);
        let dependent = run(&own, US, &[&task]);
        let tag = own.tag("tag").unwrap();
        let after_tag = run(&own, US, &[]);
        let elsewhere = run(&other, US, &[&after_tag]);
        let next_there = run(&other, US, &[]);
        assert_eq!(kind(tag.wait_timeout(MS)), TimedOut);
        let behind = vec![dependent, tag, after_tag, elsewhere, next_there];
        sender.send((behind, beside)).unwrap();

        start.complete();
        task.wait().unwrap();
        unrelated.complete();
        other.wait().unwrap();
    });
}
