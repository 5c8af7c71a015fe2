//! What the conformance suite cannot reach of a queue: captures and forks.

use gputick::queue::{HostEvent, Status};
use gputick::{AnyContext, Context, ErrorKind, Event, Queue, Result, Stream};

use crate::fixture::{Gpu, PATIENCE, kind, micros, millis};
use crate::{child, vendor};

#[test]
#[ignore = "needs a GPU"]
fn a_captured_event_refuses_waits_and_times_and_the_capture_survives() -> Result<()> {
    let gpu = Gpu::open()?;
    let queue = Queue::builder(&gpu.context).on_stream(&gpu.stream);
    let queue = queue.profiling(true).build()?;
    let spin = |after: &Event| {
        let command = queue.command("spin").after([after]);
        command.submit(|stream| stream.spin(micros(10))).unwrap()
    };
    let earlier = spin(&Event::default());
    assert!(vendor::capture(&gpu.stream, || {
        let captured = spin(&spin(&earlier));
        assert_eq!(kind(captured.wait()), ErrorKind::Captured);
        assert_eq!(kind(captured.timing()), ErrorKind::Captured);
        assert_eq!(kind(queue.wait()), ErrorKind::Capturing);
    }));
    assert!(earlier.timing()?.end <= spin(&earlier).timing()?.start);
    queue.wait_and_report()
}

#[test]
#[ignore = "needs a GPU"]
fn a_capture_forks_to_a_second_queue_and_joins_again() -> Result<()> {
    let gpu = Gpu::open()?;
    let other = gpu.context.create_stream()?;
    let on = |stream| {
        Queue::builder(&gpu.context)
            .on_stream(stream)
            .profiling(true)
    };
    let (main, side) = (on(&gpu.stream).build()?, on(&other).build()?);
    let spin = |queue: &Queue<AnyContext>, after: &Event| {
        let command = queue.command("spin").after([after]);
        command.submit(|stream| stream.spin(micros(10)))
    };
    spin(&main, &Event::default())?.wait_timeout(PATIENCE)?;
    let mut first = Event::default();
    assert!(vendor::capture(&gpu.stream, || {
        first = spin(&main, &first).unwrap();
        let branch = spin(&side, &first).unwrap();
        assert!(other.is_capturing().unwrap());
        spin(&main, &branch).unwrap();
    }));
    assert_eq!(kind(spin(&side, &first)), ErrorKind::Captured);
    spin(&side, &Event::default())?.timing().map(drop)
}

#[test]
#[ignore = "needs a GPU"]
fn a_forked_child_can_only_drop_a_queue_and_its_events() -> Result<()> {
    let gpu = Gpu::open()?;
    let queue = Queue::builder(&gpu.context).profiling(true).build()?;
    let running = queue.command("spin").submit(|it| it.spin(millis(5)))?;
    let host = HostEvent::new(&gpu.context, "input");
    let held = queue.barrier_after([&running, &host.event()])?;

    let mut inherited = Some((queue, running, host, held));
    let status = child::in_a_fork(|| {
        let (queue, running, host, held) = inherited.take().unwrap();
        host.complete();
        let refusals = [
            kind(queue.barrier()),
            kind(queue.flush()),
            kind(queue.wait_and_report()),
            kind(running.timing()),
            kind(held.wait()),
        ];
        assert_eq!(refusals, [ErrorKind::Forked; 5]);
        assert_eq!(running.status(), Status::Failed);
    });
    assert_eq!(status, 0);
    let (_, running, host, held) = inherited.unwrap();
    host.complete();
    held.wait_timeout(PATIENCE)?;
    assert!(running.timing()?.end <= held.timing()?.start);
    Ok(())
}
