//! Polls and timeouts, while another thread is stuck in the middle of a submission.

use std::sync::mpsc;
use std::thread;

use gputick::ErrorKind::TimedOut;
use gputick::mock::Config;
use gputick::queue::{HostEvent, HostJob, Status};
use gputick::{Context, Event, Queue};

use crate::rig::{MS, US, kind, machine, profiling, run, without_hanging};
use crate::spy::SpyContext;

type Stall = Box<dyn FnOnce() + Send>;

/// Runs `checks` while `submit` is stuck in the stall that it is given.
fn while_stuck(submit: impl FnOnce(Stall) + Send, checks: impl FnOnce()) {
    let ((arrive, arrived), (resume, resumed)) = (mpsc::channel(), mpsc::channel::<()>());
    thread::scope(|scope| {
        scope.spawn(move || {
            submit(Box::new(move || {
                arrive.send(()).unwrap();
                resumed.recv().unwrap_err();
            }));
        });
        arrived.recv().unwrap();
        checks();
        drop(resume);
    });
}

/// Asks a queue and its unfinished `event` everything that must not wait for a submission.
fn ask_everything<C: Context>(queue: &Queue<C>, event: &Event) {
    assert_ne!(event.status(), Status::Complete);
    assert_eq!(event.try_timing(), Ok(None));
    assert_eq!(event.wait_list(), []);
    assert!(event.native(queue.context()).unwrap().is_some());
    assert_eq!(kind(event.wait_timeout(10 * MS)), TimedOut);
    assert_eq!(kind(queue.wait_timeout(10 * MS)), TimedOut);
    queue.flush().unwrap();
    queue.report_errors().unwrap();
    drop(queue.clone());
    event.timing().unwrap();
}

#[test]
fn a_slow_closure_holds_up_no_poll_and_no_timeout_whether_it_was_held_or_not() {
    for (config, is_held) in [(Config::cuda(), false), (Config::batching(), true)] {
        without_hanging(move || {
            let (_, context) = machine(config);
            let queue = profiling(&context).build().unwrap();
            let earlier = run(&queue, 1_000 * MS, &[]);
            let submit = |stall: Stall| {
                let input = HostEvent::new(&context, "input");
                let after = is_held.then(|| input.event());
                let slow = queue.command("slow").after(&after);
                slow.submit_or_hold(|_| {
                    stall();
                    Ok(())
                })
                .unwrap();
                input.complete();
            };
            while_stuck(submit, || ask_everything(&queue, &earlier));
            queue.wait().unwrap();
        });
    }
}

#[test]
fn a_stream_that_blocks_in_the_driver_holds_up_no_poll_of_its_own_or_of_a_dependency() {
    for has_dependency in [false, true] {
        without_hanging(move || {
            let context = SpyContext(machine(Config::cuda()).1);
            let stream = context.create_stream().unwrap();
            let builder = || Queue::builder(&context).profiling(true);
            let full = builder().on_stream(&stream).build().unwrap();
            let healthy = builder().build().unwrap();
            let launch = |queue: &Queue<SpyContext>, after: Option<&Event>| {
                let command = queue.command("kernel").after(after);
                command.submit(|it| it.mock.launch(1_000 * MS)).unwrap()
            };
            let polled = if has_dependency { &healthy } else { &full };
            let earlier = launch(polled, None);
            let submit = |stall: Stall| {
                stream.stall_next(stall);
                launch(&full, has_dependency.then_some(&earlier));
            };
            while_stuck(submit, || {
                ask_everything(polled, &earlier);
                launch(&healthy, None).timing().unwrap();
            });
        });
    }
}

#[test]
fn a_slow_closure_leaves_the_other_streams_and_the_host_tasks_of_its_queue_free() {
    without_hanging(|| {
        let (_, context) = machine(Config::cuda());
        let queue = profiling(&context).out_of_order().executor(HostJob::run);
        let queue = queue.build().unwrap();
        let submit = |stall: Stall| {
            queue
                .command("slow")
                .submit(|_| {
                    stall();
                    Ok(())
                })
                .unwrap();
        };
        while_stuck(submit, || {
            let input = HostEvent::new(&context, "input");
            let mut last = run(&queue, US, &[&input.event()]);
            for _ in 0..10 {
                (0..5).for_each(|_| drop(run(&queue, MS, &[])));
                last = queue
                    .host_task("task")
                    .after([&last])
                    .submit(|| Ok(()))
                    .unwrap();
            }
            input.complete();
            last.wait().unwrap();
        });
    });
}
