use std::sync::Arc;
use std::time::Duration;

use gputick::compute::DeviceBuffer;
use gputick::mock::{Config, MockContext, MockEvent, MockStream, Simulator};
use gputick::{
    AnyContext, AnyDevice, AnyStream, Clock, Context, Device, ErrorKind, EventOptions, Profiler,
    Result, Stream, TimingEvent,
};

use crate::foreign::{Immediate, Stamp};

#[test]
fn erased_and_concrete_handles_mix_and_share_a_clock() -> Result<()> {
    let concrete = Simulator::new(Config::cuda()).context(0)?;
    let erased = AnyContext::new(concrete.clone());
    assert!(Arc::ptr_eq(&Clock::of(&concrete)?, &Clock::of(&erased)?));

    let start = erased.create_event(EventOptions::TIMED)?;
    let end = concrete.create_event(EventOptions::TIMED)?;
    let stream = concrete.create_stream()?;
    stream.record(&start)?;
    let stream = AnyStream::new(stream);
    stream.spin(Duration::from_millis(1))?;
    stream.record(&end)?;
    end.wait()?;
    let forward = end.elapsed_since(&start)?.as_nanos();
    assert!(forward >= 1_000_000);
    assert_eq!(start.elapsed_since(&end)?.as_nanos(), -forward);
    Ok(())
}

#[test]
fn the_way_down_finds_the_wrapped_type_however_often_it_was_wrapped() -> Result<()> {
    let mock = AnyContext::new(AnyContext::new(gputick::device("mock")?.context()?));
    mock.native::<MockContext>()?;
    mock.create_stream()?.native::<MockStream>()?;
    mock.create_event(EventOptions::TIMED)?
        .native::<MockEvent>()?;
    assert_eq!(
        mock.native::<Immediate>().unwrap_err().kind(),
        ErrorKind::WrongBackend
    );

    let device = AnyDevice::new(AnyDevice::new(Immediate::new()));
    device.native::<Immediate>()?;
    let foreign = device.context()?;
    foreign.native::<Immediate>()?;
    foreign.create_stream()?.native::<Immediate>()?;
    foreign
        .create_event(EventOptions::TIMED)?
        .native::<Stamp>()?;
    Ok(())
}

#[test]
fn a_foreign_backend_times_spans_and_keeps_its_own_answers() -> Result<()> {
    let context = AnyContext::new(Immediate::new());
    let stream = context.create_stream()?;
    assert!(stream.is_per_thread());
    assert_eq!(
        stream.flush_l2().unwrap_err().kind(),
        ErrorKind::Unsupported
    );
    assert_eq!(
        DeviceBuffer::new(&context, 1).unwrap_err().kind(),
        ErrorKind::Unsupported
    );

    let profiler = Profiler::new(&context)?;
    let track = profiler.track("main", &stream)?;
    let span = track.span("nap");
    std::thread::sleep(Duration::from_millis(1));
    span.end();
    let records = profiler.wait(Duration::from_secs(5))?;
    assert!(records[0].timing.duration() >= Duration::from_millis(1));
    Ok(())
}

#[test]
fn objects_of_two_backends_do_not_mix() -> Result<()> {
    let contexts = [
        gputick::device("mock")?.context()?,
        AnyContext::new(Immediate::new()),
    ];
    for (ours, theirs) in [(&contexts[0], &contexts[1]), (&contexts[1], &contexts[0])] {
        let stream = ours.create_stream()?;
        let own = ours.create_event(EventOptions::TIMED)?;
        let alien = theirs.create_event(EventOptions::TIMED)?;
        let outcomes = [
            stream.record(&alien),
            stream.wait_event(&alien),
            own.elapsed_since(&alien).map(drop),
        ];
        assert_eq!(
            outcomes.map(|outcome| outcome.unwrap_err().kind()),
            [ErrorKind::WrongBackend; 3]
        );
    }
    Ok(())
}
