use std::thread;

use gputick::{Context, Device, ErrorKind, EventOptions, Result, Stream, TimingEvent};

use crate::fixture::{Gpu, PATIENCE, at_least, at_once, kind, millis};
use crate::vendor;

#[test]
#[ignore = "needs a GPU"]
fn a_device_describes_itself() -> Result<()> {
    let device = gputick::default_device()?;
    let info = device.info();
    println!("{info:?}");
    assert!(!info.name.is_empty() && !info.simulated);
    assert!(
        info.pci_address
            .as_ref()
            .is_some_and(|address| address.contains(':'))
    );
    assert!(info.driver_version.is_some() && info.device_version.is_some());
    assert!(
        gputick::devices()?
            .iter()
            .any(|listed| listed.info() == info)
    );
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn an_event_is_not_ready_until_the_stream_reaches_it_each_time() -> Result<()> {
    let gpu = Gpu::open()?;
    let start = gpu.mark()?;
    let sleeping = EventOptions {
        blocking_wait: true,
        ..EventOptions::TIMED
    };
    for options in [EventOptions::TIMED, EventOptions::MARKER, sleeping] {
        let end = gpu.context.create_event(options)?;
        assert_eq!(kind(end.query()), ErrorKind::NeverRecorded);
        for _ in 0..2 {
            let gate = gpu.stream.gate(PATIENCE)?;
            gpu.stream.record(&end)?;
            assert!(!end.query()?);
            assert_eq!(kind(end.elapsed_since(&end)), ErrorKind::NotReady);
            assert_eq!(kind(end.elapsed_since(&start)), ErrorKind::NotReady);
            assert_eq!(kind(start.elapsed_since(&end)), ErrorKind::NotReady);

            gate.open();
            end.wait()?;
            assert!(end.query()?);
            assert_eq!(end.elapsed_since(&end)?.as_nanos(), 0);
            assert!(end.elapsed_since(&start)?.as_nanos() > 0);
            assert!(start.elapsed_since(&end)?.as_nanos() < 0);
        }
    }
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn a_stream_waits_for_an_untimed_event_that_is_already_dropped() -> Result<()> {
    let gpu = Gpu::open()?;
    let other = gpu.context.create_stream()?;
    let done = gpu.context.create_event(EventOptions::UNTIMED)?;
    let start = gpu.mark()?;
    start.wait()?;
    other.spin(millis(20))?;
    other.record(&done)?;
    assert_eq!(kind(done.elapsed_since(&start)), ErrorKind::TimingOff);
    gpu.stream.wait_event(&done)?;
    drop(done);
    let end = gpu.mark()?;
    end.wait()?;
    assert!(end.elapsed_since(&start)?.to_duration()? >= at_least(millis(20)));
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn dropping_handles_does_not_wait_and_their_work_still_runs() -> Result<()> {
    let gpu = Gpu::open()?;
    let context = gputick::default_device()?.context()?;
    let stream = context.create_stream()?;
    let [dropped, kept] = [&context, &gpu.context].map(|on| on.create_event(EventOptions::TIMED));
    let (dropped, kept) = (dropped?, kept?);
    let gate = stream.gate(PATIENCE)?;
    stream.spin(millis(200))?;
    stream.record(&dropped)?;
    stream.record(&kept)?;
    at_once(|| drop((gate, dropped, stream, context)));
    assert!(!kept.query()?);
    kept.wait()
}

#[test]
#[ignore = "needs a GPU"]
fn every_kind_of_stream_works_on_a_fresh_thread_and_leaves_it_as_it_was() -> Result<()> {
    let Gpu {
        context, stream, ..
    } = &Gpu::open()?;
    let [legacy, per_thread] = vendor::default_streams(context);
    assert!(per_thread.is_per_thread() && !legacy.is_per_thread() && !stream.is_per_thread());
    let exercise = |stream: &gputick::AnyStream| {
        let before = vendor::current(context);
        let start = context.create_event(EventOptions::TIMED)?;
        let end = context.create_event(EventOptions::TIMED)?;
        assert!(!stream.is_capturing()?);
        stream.record(&start)?;
        stream.wait_event(&start)?;
        stream.spin(millis(1))?;
        stream.record(&end)?;
        stream.synchronize()?;
        assert!(end.query()?);
        assert!(end.elapsed_since(&start)?.to_duration()? >= at_least(millis(1)));
        drop((start, end));
        assert_eq!(vendor::current(context), before);
        Ok(())
    };
    [stream, &legacy, &per_thread]
        .into_iter()
        .try_for_each(|stream| {
            thread::scope(|scope| scope.spawn(|| exercise(stream)).join().unwrap())
        })
}

#[test]
#[ignore = "needs a GPU"]
fn our_streams_have_no_order_with_the_legacy_stream() -> Result<()> {
    let gpu = Gpu::open()?;
    let [legacy, _] = vendor::default_streams(&gpu.context);
    legacy.spin(millis(200))?;
    at_once(|| gpu.mark()?.wait())?;
    legacy.synchronize()
}
