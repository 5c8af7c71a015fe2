use std::thread;

use gputick_core::{Context, ErrorKind, Result, Stream, TimingEvent};
use gputick_mock::CaptureMode::{Global, Relaxed, ThreadLocal};
use gputick_mock::{Config, Status};

use crate::{kind, mark, micros, open};

#[test]
fn captured_work_runs_only_when_it_is_replayed() -> Result<()> {
    let (simulator, context, stream) = open(Config::ideal());
    let branch = context.create_stream()?;
    stream.begin_capture(Global)?;
    assert_eq!(stream.launch(micros(1))?.interval(), None);
    branch.wait_event(&mark(&stream)?)?;
    assert!(stream.is_capturing()? && branch.is_capturing()?);
    branch.launch(micros(2))?;
    stream.wait_event(&mark(&branch)?)?;
    let graph = stream.end_capture()?;
    assert!(!branch.is_capturing()?);
    assert_eq!(
        (
            graph.kernels().len(),
            graph.records(),
            simulator.counts().kernels
        ),
        (2, 2, 0)
    );

    let replayed = stream.replay(&graph)?;
    assert_eq!(replayed[1].end() - replayed[0].start(), micros(3));
    Ok(())
}

#[test]
fn a_raw_query_breaks_a_capture_as_the_two_modes_say() -> Result<()> {
    // The capture's mode, the caller's, and whether it breaks on the same thread and on another.
    for (capture, caller, expected) in [
        (Global, Global, [true, true]),
        (Global, ThreadLocal, [true, false]),
        (ThreadLocal, Global, [true, false]),
        (Global, Relaxed, [false, false]),
        (Relaxed, Global, [false, false]),
    ] {
        let (simulator, context, stream) = open(Config::ideal());
        let event = mark(&context.create_stream()?)?;
        let query = || simulator.driver().query_event(event.raw(), caller);
        for (elsewhere, breaks) in [false, true].into_iter().zip(expected) {
            stream.begin_capture(capture)?;
            let outcome = if elsewhere {
                thread::scope(|scope| scope.spawn(query).join().unwrap())
            } else {
                query()
            };
            assert_eq!(outcome.err(), breaks.then_some(Status::CAPTURE_UNSUPPORTED));
            assert_eq!(
                stream.end_capture().is_err(),
                breaks,
                "{capture:?}, {caller:?}"
            );
        }
    }
    Ok(())
}

#[test]
fn the_backend_breaks_no_capture_unless_relaxed_mode_is_unsafe() -> Result<()> {
    for relaxed_mode_is_safe in [true, false] {
        let (simulator, context, stream) = open(Config {
            relaxed_mode_is_safe,
            ..Config::ideal()
        });
        let outside = mark(&context.create_stream()?)?;
        stream.begin_capture(Global)?;
        let inside = mark(&stream)?;
        outside.elapsed_since(&outside)?;
        let refused = [
            inside.query().map(drop),
            inside.wait(),
            stream.synchronize(),
        ];
        assert_eq!(refused.map(kind), [ErrorKind::Capturing; 3]);
        assert_eq!(simulator.broken_captures(), 0);

        assert_eq!(outside.query().is_ok(), relaxed_mode_is_safe);
        assert_eq!(stream.end_capture().is_ok(), relaxed_mode_is_safe);
        assert_eq!(kind(inside.query()), ErrorKind::InvalidArgument);
    }
    Ok(())
}

#[test]
fn the_null_stream_and_an_outside_event_break_a_capture() -> Result<()> {
    let (simulator, context, other) = open(Config::cuda());
    let (stream, null) = (context.create_blocking_stream()?, context.null_stream());
    let outside = mark(&other)?;
    let mistakes: [&dyn Fn() -> Result<()>; 3] = [
        &|| mark(&null).map(drop),
        &|| stream.wait_event(&outside),
        &|| context.synchronize(),
    ];
    for mistake in mistakes {
        stream.begin_capture(Relaxed)?;
        assert!(null.is_capturing()?);
        stream.launch(micros(1))?;
        assert_eq!(kind(mistake()), ErrorKind::Capturing);
        assert_eq!(kind(stream.launch(micros(1))), ErrorKind::Capturing);
        assert_eq!(kind(stream.end_capture()), ErrorKind::Capturing);
    }
    assert_eq!(simulator.broken_captures(), 3);
    Ok(())
}
