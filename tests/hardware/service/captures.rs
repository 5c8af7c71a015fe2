use std::thread;

use gputick::{Context, Result, Stream};

use super::{counts, profile, timed_spin};
use crate::fixture::{Gpu, PATIENCE, micros, millis, records};
use crate::graph::Graph;
use crate::vendor;

#[test]
#[ignore = "needs a GPU"]
fn timing_and_collecting_break_none_of_1000_captures_on_another_thread() -> Result<()> {
    let gpu = Gpu::open()?;
    let (profiler, track) = profile(&gpu)?;
    let [captured, stalled] = [gpu.context.create_stream()?, gpu.context.create_stream()?];
    // A stream that stands still is queried, and that is the call which breaks captures.
    let gate = stalled.gate(PATIENCE)?;
    profiler.track("stalled", &stalled)?.span("held").end();

    let survives = || {
        let graph = Graph::capture(&captured, || {
            captured.spin(micros(1)).unwrap();
            thread::sleep(micros(300));
        });
        graph.is_some_and(|graph| graph.nodes() == 1)
    };
    let survivors = thread::scope(|scope| {
        let capturing = scope.spawn(|| (0..1000).filter(|_| survives()).count());
        while !capturing.is_finished() {
            if profiler.counts().pending < 100 {
                timed_spin(&track, &gpu.stream, micros(10))?;
            }
            profiler.collect();
            thread::yield_now();
        }
        Result::<_>::Ok(capturing.join().unwrap())
    })?;
    assert_eq!(survivors, 1000);

    gate.open();
    records(&profiler)?;
    let counts = counts(&profiler);
    assert!(
        counts.delivered > 1 && counts.delivered == counts.begun,
        "{counts}"
    );
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn spans_in_or_across_a_capture_are_skipped_and_one_round_the_replay_is_timed() -> Result<()> {
    let gpu = Gpu::open()?;
    let (profiler, track) = profile(&gpu)?;
    let (entering, mut leaving) = (track.start("into the capture"), None);
    let graph = Graph::capture(&gpu.stream, || {
        entering.end();
        for _ in 0..2 {
            timed_spin(&track, &gpu.stream, millis(1)).unwrap();
        }
        track.timestamp("inside");
        leaving = Some(track.start("out of the capture"));
        assert!(profiler.collect().is_empty());
    });
    leaving.unwrap().end();
    let graph = graph.expect("the capture was broken");
    assert_eq!(graph.nodes(), 2);
    assert!(records(&profiler)?.is_empty());
    assert_eq!(counts(&profiler).skipped, 5);

    let span = track.span("replay");
    graph.replay();
    span.end();
    let replay = records(&profiler)?[0].timing;
    assert!(
        (millis(2)..PATIENCE).contains(&replay.duration()),
        "{replay:?}"
    );
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn a_span_on_the_legacy_stream_spares_the_capture_of_a_blocking_stream() -> Result<()> {
    let gpu = Gpu::open()?;
    let (profiler, _) = profile(&gpu)?;
    let [legacy, blocking] = vendor::default_streams(&gpu.context);
    let track = profiler.track("legacy", &legacy)?;
    assert!(Graph::capture(&blocking, || track.span("beside").end()).is_some());
    assert!(records(&profiler)?.is_empty());
    assert_eq!(counts(&profiler).skipped, 1);
    Ok(())
}
