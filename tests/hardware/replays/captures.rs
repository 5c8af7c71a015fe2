use gputick::{Context, Profiler, Result, Stream, Track};

use super::{durations, median_of};
use crate::fixture::{Gpu, PATIENCE, micros, millis};
use crate::graph::Graph;

fn stamping(gpu: &Gpu) -> Result<(Profiler, Track)> {
    let builder = Profiler::builder(&gpu.context).ignore_environment();
    let profiler = builder.stamp_graphs(true).build()?;
    let track = profiler.track("main", &gpu.stream)?;
    Ok((profiler, track))
}

/// Spans called "0", "1" and so on, round spins of 10 µs, 20 µs and so on.
fn layers(gpu: &Gpu, track: &Track, count: u64) -> Result<()> {
    (0..count).try_for_each(|layer| {
        let _span = track.span(&layer.to_string());
        gpu.stream.spin(micros(10 * (layer + 1)))
    })
}

#[test]
#[ignore = "needs a GPU"]
fn ten_thousand_replays_in_flight_give_each_span_once_and_in_order() -> Result<()> {
    let gpu = Gpu::open()?;
    let (profiler, track) = stamping(&gpu)?;
    let executable = gpu.capture(|| layers(&gpu, &track, 3))?.instantiate()?;
    let (graphs, mut seen, mut last_end) = (gpu.stream.graphs()?, 0, gputick::Timestamp::ZERO);
    let mut check = || {
        for record in &profiler.collect() {
            let (timing, layer) = (record.timing, seen % 3);
            assert_eq!(
                (record.replay.unwrap().number, record.label()),
                (seen / 3, &*layer.to_string())
            );
            assert!(timing.start >= last_end && timing.duration() >= micros(10 * (layer + 1) - 1));
            (seen, last_end) = (seen + 1, timing.end);
        }
    };
    for replay in 0..10_000 {
        graphs.launch(&*executable)?;
        if replay % 500 == 0 {
            check();
        }
    }
    gpu.stream.synchronize()?;
    check();
    assert_eq!((seen, profiler.counts().begun), (30_000, 30_000));
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn stamps_agree_with_the_events_round_them_within_their_bounds() -> Result<()> {
    let gpu = Gpu::open()?;
    let (profiler, track) = stamping(&gpu)?;
    let graph = gpu.capture(|| {
        let _span = track.span("inside");
        gpu.stream.spin(micros(200))
    })?;
    let (executable, mut records) = (graph.instantiate()?, Vec::new());
    for _ in 0..100 {
        // The host gets ahead, so that the events lie close to the stamps.
        gpu.stream.spin(millis(1))?;
        let span = track.span("outside");
        gpu.stream.graphs()?.launch(&*executable)?;
        span.end();
        gpu.stream.synchronize()?;
        let pair = profiler.wait(PATIENCE)?.to_vec();
        let [inside, outside] = ["inside", "outside"]
            .map(|label| pair.iter().find(|it| it.label() == label).unwrap().timing);
        let slack = inside.uncertainty + outside.uncertainty;
        assert!(
            outside.start <= inside.start + slack && inside.end <= outside.end + slack,
            "{pair:?}"
        );
        records.extend(pair);
    }
    let stamped = records.iter().filter(|record| record.replay.is_some());
    let bound = crate::fixture::median(stamped.map(|record| record.timing.uncertainty).collect());
    let [inside, outside] = ["inside", "outside"].map(|label| median_of(&records, label));
    println!("200 µs read {inside:?} ± {bound:?} by stamps, and {outside:?} by events");
    assert!((micros(199)..micros(206)).contains(&inside) && inside < outside);
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn a_global_capture_that_forks_survives_even_a_profiler_that_is_built_inside_it() -> Result<()> {
    let gpu = Gpu::open()?;
    let (side, mut profiler) = (gpu.context.create_stream()?, None);
    let graph = Graph::capture(&gpu.stream, || {
        let (inside, track) = stamping(&gpu).unwrap();
        let side_track = inside.track("side", &side).unwrap();
        let whole = track.span("whole");
        side.wait_event(&gpu.mark().unwrap()).unwrap();
        let branch = side_track.span("branch");
        side.spin(micros(300)).unwrap();
        branch.end();
        layers(&gpu, &track, 2).unwrap();
        let joined = gpu
            .context
            .create_event(gputick::EventOptions::UNTIMED)
            .unwrap();
        side.record(&joined).unwrap();
        gpu.stream.wait_event(&joined).unwrap();
        whole.end();
        profiler = Some(inside);
    });
    let (graph, profiler) = (graph.expect("the capture survives"), profiler.unwrap());
    // Each replay is of an executable of its own, which is destroyed while it runs.
    (0..20).for_each(|_| graph.replay());
    drop(graph);
    gpu.stream.synchronize()?;
    let records = profiler.wait(PATIENCE)?.to_vec();
    assert_eq!(records.len(), 80, "{}", profiler.counts());
    assert!(
        records
            .iter()
            .all(|record| record.replay.unwrap().may_be_late)
    );
    assert!((micros(299)..micros(320)).contains(&median_of(&records, "whole")));
    assert!((micros(19)..micros(26)).contains(&median_of(&records, "1")));
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn a_span_on_a_forked_stream_may_end_after_the_event_that_joins_it() -> Result<()> {
    let gpu = Gpu::open()?;
    let ((profiler, _), side) = (stamping(&gpu)?, gpu.context.create_stream()?);
    let track = profiler.track("side", &side)?;
    let joined = gpu.context.create_event(gputick::EventOptions::UNTIMED)?;
    let graph = gpu.capture(|| {
        side.wait_event(&gpu.mark()?)?;
        let span = track.span("branch");
        side.spin(micros(50))?;
        side.record(&joined)?;
        span.end();
        gpu.stream.wait_event(&joined)
    })?;
    gpu.stream.graphs()?.launch(&*graph.instantiate()?)?;
    gpu.stream.synchronize()?;
    assert!(median_of(&profiler.wait(PATIENCE)?, "branch") >= micros(49));
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn executables_that_run_at_once_are_never_mixed() -> Result<()> {
    let gpu = Gpu::open()?;
    let (profiler, track) = stamping(&gpu)?;
    let graph = gpu.capture(|| layers(&gpu, &track, 8))?;
    let streams = [
        gpu.context.create_stream()?,
        gpu.context.create_stream()?,
        gpu.stream.clone(),
    ];
    let executables = [
        graph.instantiate()?,
        graph.instantiate()?,
        graph.instantiate()?,
    ];
    for _ in 0..200 {
        for (stream, executable) in streams.iter().zip(&executables) {
            stream.graphs()?.launch(&**executable)?;
        }
    }
    streams.iter().try_for_each(Stream::synchronize)?;
    let (records, counts) = (profiler.wait(PATIENCE)?.to_vec(), profiler.counts());
    println!("{counts}");
    assert_eq!(
        (counts.begun, counts.delivered + counts.failed),
        (4_800, 4_800)
    );
    assert!(counts.failed == 0 || gpu.context.domain().device().backend != "cuda");
    for layer in 0..8 {
        assert!(
            durations(&records, &layer.to_string()).all(|it| it >= micros(10 * (layer + 1) - 1))
        );
    }
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn a_graph_that_outlives_its_profiler_runs_and_disturbs_no_other() -> Result<()> {
    let gpu = Gpu::open()?;
    let stamped_graph = || {
        let (profiler, track) = stamping(&gpu)?;
        Ok::<_, gputick::Error>((
            profiler,
            gpu.capture(|| layers(&gpu, &track, 2))?.instantiate()?,
        ))
    };
    let (_, orphan) = stamped_graph()?;
    let (profiler, executable) = stamped_graph()?;
    for executable in [&orphan, &executable, &orphan] {
        gpu.stream.graphs()?.launch(&**executable)?;
    }
    gpu.stream.synchronize()?;
    assert_eq!((profiler.collect().len(), profiler.counts().begun), (2, 2));
    Ok(())
}
