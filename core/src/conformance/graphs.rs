//! The optional ability to time work inside graphs.

use std::sync::Arc;
use std::time::Duration;

use super::check::{Check, Outcome, optional};
use super::rig::{HOLD, Rig, all_records, between, ensure_within, profiler_for};
use crate::backend::graph::{Graph, NodeKind, StampForm};
use crate::backend::{Context, Result, Stream};
use crate::clock::Clock;
use crate::profiler::{Detail, Profiler, Record};

/// The kernels of each graph. They differ, so that one cannot pass for another.
const KERNELS: [Duration; 3] = [
    Duration::from_micros(50),
    Duration::from_micros(400),
    Duration::from_micros(150),
];
const REPLAYS: usize = 20;

pub(super) fn checks<C: Context>() -> Vec<Check<C>> {
    vec![
        Check::new("graph-capture", capture_and_replay),
        Check::new("graph-owner", owner),
        Check::new("graph-stamps", stamps),
        Check::new("graph-twin", twin).diagnostic(),
    ]
}

/// Captures `work`, which may spin. The capture is ended even if that fails.
fn capture(stream: &impl Stream, work: impl FnOnce() -> Outcome<()>) -> Outcome<Box<dyn Graph>> {
    let graphs = optional(stream.graphs())?;
    // The first spin loads its kernel, which a capture may not allow.
    optional(stream.spin(Duration::ZERO))?;
    graphs.begin_capture()?;
    let outcome = work();
    let graph = graphs.end_capture();
    outcome?;
    Ok(graph?)
}

fn spin_each(stream: &impl Stream) -> Outcome<()> {
    Ok(KERNELS.iter().try_for_each(|&length| stream.spin(length))?)
}

fn capture_and_replay<C: Context>(rig: &Rig<'_, C>) -> Outcome {
    let stream = rig.stream()?;
    let graphs = optional(stream.graphs())?;
    let is_capturing = || Result::<_>::Ok([stream.is_capturing()?, graphs.capture()?.is_some()]);
    let graph = capture(&stream, || {
        ensure!(is_capturing()? == [true; 2], "a capture does not show");
        spin_each(&stream)
    })?;
    ensure!(
        is_capturing()? == [false; 2],
        "an ended capture still shows"
    );

    let copy = graph.duplicate()?;
    for nodes in [graph.nodes()?, copy.nodes()?] {
        let kernels = (nodes.iter()).filter(|node| matches!(node.kind, NodeKind::Kernel { .. }));
        let edges: usize = nodes.iter().map(|node| node.inputs.len()).sum();
        let (kernels, others) = (kernels.count(), nodes.len());
        ensure!(
            (kernels, others, edges) == (3, 3, 2),
            "a chain of 3 kernels has {others} nodes, {kernels} kernels and {edges} edges"
        );
    }

    let executable = copy.instantiate()?;
    drop((graph, copy));
    let before = rig.mark(&stream)?;
    graphs.launch(&*executable)?;
    graphs.launch(&*executable)?;
    drop(executable);
    let took = between(&before, &rig.mark_done(&stream)?)?;
    let work = 2 * KERNELS.iter().sum::<Duration>();
    ensure!(
        took >= rig.at_least(work),
        "two replays with {work:?} of work took {took:?}"
    );
    Ok("a captured graph is listed, copied and replayed, and a replay outlives it".into())
}

/// Stamps write to memory that their graph owns, so an owner that goes early mixes two graphs up.
fn owner<C: Context>(rig: &Rig<'_, C>) -> Outcome {
    let stream = rig.stream()?;
    let graph = capture(&stream, || Ok(stream.spin(HOLD / 10)?))?;
    let owner = Arc::new(());
    graph.keep(Arc::clone(&owner) as _)?;
    let executable = graph.duplicate()?.instantiate()?;
    drop(graph);
    stream.graphs()?.launch(&*executable)?;
    stream.synchronize()?;
    ensure!(
        Arc::strong_count(&owner) > 1,
        "a graph let its owner go while an executable of its copy was alive"
    );
    Ok("a graph's owner lives as long as its executables".into())
}

fn stamps<C: Context>(rig: &Rig<'_, C>) -> Outcome {
    let stream = rig.stream()?;
    let graphs = optional(stream.graphs())?;
    let builder = Profiler::builder(rig.context()).ignore_environment();
    let profiler = builder.stamp_graphs(true).build()?;
    let track = profiler.track("conformance", &stream)?;
    let graph = capture(&stream, || {
        for length in KERNELS {
            let _span = track.span("kernel");
            stream.spin(length)?;
        }
        Ok(())
    })?;
    let executable = graph.instantiate()?;

    let (before, all) = (rig.now(), track.span("all"));
    (0..REPLAYS).try_for_each(|_| graphs.launch(&*executable))?;
    all.end();
    stream.synchronize()?;
    let after = rig.now();

    let (spans, all): (Vec<_>, Vec<_>) =
        (all_records(&profiler)?.into_iter()).partition(|record| record.replay.is_some());
    ensure_replays(rig, spans.iter())?;
    for Record { timing, .. } in &spans {
        ensure!(
            timing.start + timing.uncertainty >= before && timing.end <= after + timing.uncertainty,
            "a stamp lies outside the time in which the host saw it run: {timing:?}"
        );
        let around = all[0].timing;
        let slack = timing.uncertainty + around.uncertainty;
        ensure!(
            timing.start + slack >= around.start && timing.end <= around.end + slack,
            "a stamp lies outside the events round its launch: {timing:?}, {around:?}"
        );
    }
    Ok(format!(
        "spans in a capture give a record for each of {REPLAYS} replays, which agrees with events"
    ))
}

fn twin<C: Context>(rig: &Rig<'_, C>) -> Outcome {
    let (profiler, stream) = (profiler_for(rig.context())?, rig.stream()?);
    let track = profiler.track("conformance", &stream)?;
    let graph = capture(&stream, || spin_each(&stream))?;
    let mut twin = track.twin("replay", &*graph, Detail::Nodes)?;

    let before = rig.now();
    (0..REPLAYS).try_for_each(|_| twin.launch().map(drop))?;
    stream.synchronize()?;
    let after = rig.now();

    let records = all_records(&profiler)?;
    for record in &records {
        ensure_within(&record.timing, before, after)?;
    }
    ensure_replays(rig, records.iter().filter(|it| it.label() != "replay"))?;
    let clock = Clock::of(rig.context())?;
    let stamp = clock.stamps()?.cost(&clock, StampForm::Plain)?;
    let bound = records[records.len() / 2].timing.uncertainty;
    Ok(format!(
        "each kernel of a graph is timed, by stamps that cost {stamp:.1?} and are placed within \
         {bound:.1?}"
    ))
}

/// Checks that `records` are each kernel of each replay, once and in order.
fn ensure_replays<'a, C: Context>(
    rig: &Rig<'_, C>,
    records: impl Iterator<Item = &'a Record>,
) -> Outcome<()> {
    let mut records: Vec<_> = records.collect();
    ensure!(
        records.len() == REPLAYS * KERNELS.len(),
        "{REPLAYS} replays of {} kernels gave {} records",
        KERNELS.len(),
        records.len()
    );
    records.sort_by_key(|record| record.timing.start);
    for (index, (record, &length)) in records.iter().zip(KERNELS.iter().cycle()).enumerate() {
        let number = record.replay.map(|replay| replay.number as usize);
        ensure!(
            number == Some(index / KERNELS.len()),
            "the records of two replays are mixed"
        );
        // A stamp's cost is taken off, and that is only a median.
        let read = record.timing.duration();
        ensure!(
            read >= rig.at_least(length * 9 / 10),
            "a kernel of {length:?} in a graph read {read:?}"
        );
    }
    Ok(())
}
