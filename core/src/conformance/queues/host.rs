//! Host events and host tasks, and the commands that are held for them.

use std::panic;
use std::sync::Arc;

use parking_lot::Mutex;

use super::{LONG, SHORT, both_orders, ensure_sequence, profiling, spin};
use crate::backend::ErrorKind::{DependencyFailed, MustHold, WorkFailed};
use crate::backend::{Context, Error, Result};
use crate::conformance::check::{Check, Outcome, refused};
use crate::conformance::rig::{PATIENCE, Rig};
use crate::queue::{HostEvent, HostJob, Queue, QueueBuilder, Status};

pub(super) fn checks<C: Context>() -> Vec<Check<C>> {
    vec![
        Check::new("host-event", host_event),
        Check::new("host-task", host_task),
        Check::new("host-failure", failure),
    ]
}

/// An executor that runs jobs only when told to, so that no two threads race through virtual time.
#[derive(Clone, Default)]
struct Jobs(Arc<Mutex<Vec<HostJob>>>);

impl Jobs {
    fn build<C: Context>(&self, builder: QueueBuilder<C>) -> Result<Queue<C>> {
        let jobs = self.clone();
        builder.executor(move |job| jobs.0.lock().push(job)).build()
    }

    fn run<C: Context>(&self, rig: &Rig<'_, C>) -> Outcome<()> {
        rig.on_new_thread(|| {
            std::iter::from_fn(|| self.0.lock().pop()).for_each(HostJob::run);
            Ok(())
        })
    }
}

fn host_event<C: Context>(rig: &Rig<'_, C>) -> Outcome {
    let (queue, other) = (profiling(rig.context()).build()?, profiling(rig.context()));
    let other = other.out_of_order().build()?;
    let host = HostEvent::new(rig.context(), "input");
    let input = host.event();
    let held = spin(&queue, SHORT, &[&input])?;
    let successor = spin(&queue, SHORT, &[])?;
    let dependent = spin(&other, SHORT, &[&successor])?;
    let borrowing = queue.command("borrowing").submit(|_| Ok(()));
    refused(borrowing, MustHold, "a borrowing closure behind a held one")?;

    // No stream waits for the host, so unrelated work goes by.
    spin(&other, SHORT, &[])?.wait_timeout(PATIENCE)?;
    let chain = [&input, &held, &successor, &dependent];
    ensure!(
        chain[1..].iter().all(|it| it.status() == Status::Submitted),
        "a command did not wait for its host event"
    );
    rig.on_new_thread(|| {
        host.complete();
        Ok(())
    })?;
    ensure_sequence(rig, &chain)?;
    Ok("commands are held for a host event, and enqueued by whoever completes it".into())
}

fn host_task<C: Context>(rig: &Rig<'_, C>) -> Outcome {
    let jobs = Jobs::default();
    for builder in both_orders(rig.context()) {
        let queue = jobs.build(builder)?;
        let before = spin(&queue, LONG, &[])?;
        let (earlier, seen) = (before.clone(), Arc::new(Mutex::new(None)));
        let note = Arc::clone(&seen);
        let task = queue.host_task("task").after([&before]).submit(move || {
            *note.lock() = Some(earlier.status());
            Ok(())
        })?;
        let after = spin(&queue, SHORT, &[&task])?;
        let tag = queue.tag("end")?;
        jobs.run(rig)?;
        ensure!(
            *seen.lock() == Some(Status::Complete),
            "a host task did not run after the device work before it"
        );
        ensure_sequence(rig, &[&before, &task, &after, &tag])?;
    }
    Ok("a host task is ordered with device work both ways, on one timeline".into())
}

fn failure<C: Context>(rig: &Rig<'_, C>) -> Outcome {
    let (jobs, reported) = (Jobs::default(), Arc::new(Mutex::new(Vec::new())));
    let note = Arc::clone(&reported);
    let builder = profiling(rig.context()).error_handler(move |it| note.lock().push(it.command));
    let queue = jobs.build(builder)?;

    let [failed, dropped] = [(); 2].map(|()| HostEvent::new(rig.context(), "doomed"));
    let panics = || panic::resume_unwind(Box::new("on purpose"));
    let task = queue.host_task("panics").submit(panics)?;
    let causes = [failed.event(), dropped.event(), task];
    let mut dependents = Vec::new();
    for cause in &causes {
        let note = Arc::clone(&reported);
        let dependent = queue.command("dependent").after([cause]);
        dependents.push(dependent.submit_or_hold(move |_| {
            note.lock().push("a dependent that ran".to_owned());
            Ok(())
        })?);
    }
    let unrelated = spin(&queue, SHORT, &[])?;
    jobs.run(rig)?;
    failed.fail(Error::new(WorkFailed, "read the input"));
    drop(dropped);

    for (cause, dependent) in causes.iter().zip(&dependents) {
        refused(cause.wait_timeout(PATIENCE), WorkFailed, "failed host work")?;
        let waited = dependent.wait_timeout(PATIENCE);
        refused(waited, DependencyFailed, "a dependent of failed work")?;
    }
    unrelated.wait_timeout(PATIENCE)?;
    unrelated.wait_and_report()?;
    queue.wait_and_report()?;
    let reported = reported.lock();
    ensure!(
        *reported == ["panics", "dependent", "dependent", "dependent"],
        "the handler heard of {reported:?}"
    );
    Ok("dependents of failed host work fail without running, and each is reported once".into())
}
