//! A forked child can neither use a queue nor hang on one.

use std::sync::mpsc;

use gputick::ErrorKind::Forked;
use gputick::mock::Config;
use gputick::queue::{HostEvent, Status};

use crate::child::in_a_fork;
use crate::rig::{MS, US, kind, machine, profiling, run};

#[test]
fn a_child_is_refused_and_can_drop_everything_and_the_parent_goes_on() {
    let (_, context) = machine(Config::cuda());
    let (sender, jobs) = mpsc::channel();
    let queue = profiling(&context).out_of_order();
    let queue = queue.executor(move |job| sender.send(job).unwrap());
    let queue = queue
        .error_handler(|_| std::process::abort())
        .build()
        .unwrap();
    let input = HostEvent::new(&context, "input");
    let pending = run(&queue, MS, &[]);
    let held = run(&queue, US, &[&input.event()]);
    pending.add_follow_up(&held).unwrap();
    let (ran, runs) = mpsc::channel();
    queue
        .host_task("task")
        .error_type()
        .submit(move || ran.send(()))
        .unwrap();
    let mut all = Some((queue, input, pending, jobs.recv().unwrap()));

    let status = in_a_fork(|| {
        let (queue, input, pending, job) = all.take().unwrap();
        let refusals = [
            queue.barrier().map(drop),
            queue.wait(),
            queue.flush(),
            queue.report_errors(),
            pending.wait(),
            pending.timing().map(drop),
            held.add_follow_up(&pending),
        ];
        assert_eq!(refusals.map(kind), [Forked; 7]);
        assert_eq!(pending.status(), Status::Failed);
        input.complete();
        job.run();
        assert!(runs.try_recv().is_err());
    });
    assert_eq!(status, 0);

    let (queue, input, pending, job) = all.unwrap();
    input.complete();
    pending.wait().unwrap();
    job.run();
    queue.wait_and_report().unwrap();
    runs.try_recv().unwrap();
}
