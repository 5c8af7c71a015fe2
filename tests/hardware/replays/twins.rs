use gputick::profiler::{Detail, Value};
use gputick::{Context, Profiler, Result, Sampling, Stream, Track};

use super::{Sum, durations, median_of};
use crate::fixture::{Gpu, PATIENCE, micros, millis};

pub(super) fn profile(gpu: &Gpu, sampling: Sampling) -> Result<(Profiler, Track)> {
    let builder = Profiler::builder(&gpu.context).ignore_environment();
    let profiler = builder.sampling(sampling).seed(1).build()?;
    let track = profiler.track("main", &gpu.stream)?;
    Ok((profiler, track))
}

#[test]
#[ignore = "needs a GPU"]
fn net_times_sum_to_the_bare_replay() -> Result<()> {
    let gpu = Gpu::open()?;
    let (profiler, track) = profile(&gpu, Sampling::All)?;
    let graph = gpu.capture(|| {
        let _span = track.span("all");
        (0..300).try_for_each(|node| gpu.stream.spin(micros(2 + node % 8)))
    })?;
    let executable = graph.instantiate()?;
    let bare = gpu.time(|| Ok(()), || gpu.stream.graphs()?.launch(&*executable))?;
    let mut twin = track.twin("replay", &*graph, Detail::Nodes)?;
    (0..21).try_for_each(|_| twin.launch().map(drop))?;
    let records = profiler.wait(PATIENCE)?.to_vec();

    let [replay, span] = ["replay", "all"].map(|label| median_of(&records, label));
    println!(
        "bare {bare:?}, net {replay:?}, with {:?} of stamps",
        twin.overhead()
    );
    assert_eq!((records.len(), replay), (21 * 302, span));
    assert!(replay.abs_diff(bare) < bare * 3 / 100);
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn a_twin_runs_the_work_once_a_launch_and_follows_updates() -> Result<()> {
    let gpu = Gpu::open()?;
    let (sum, (profiler, track)) = (Sum::new(&gpu)?, profile(&gpu, Sampling::Rate(0.5))?);
    let graph_of =
        |amount, nodes| gpu.capture(|| (0..nodes).try_for_each(|_| sum.add(&gpu.stream, amount)));
    let (mut twin, mut timed_nodes) = (track.twin("replay", &*graph_of(1, 3)?, Detail::Nodes)?, 0);
    for (amount, nodes) in [(1, 3), (100, 3), (10_000, 2)] {
        twin.update(&*graph_of(amount, nodes)?)?;
        for _ in 0..10 {
            timed_nodes += nodes * usize::from(twin.launch()?);
        }
    }
    assert_eq!(sum.read(&gpu)?, 203_030);
    let records = profiler.wait(PATIENCE)?.to_vec();
    let nodes: Vec<_> = records
        .iter()
        .filter(|record| record.parent.is_some())
        .collect();
    assert!((1..80).contains(&timed_nodes) && nodes.len() == timed_nodes);
    assert!(["add", "kernel"].contains(&nodes[0].label()));
    assert_eq!(
        nodes[0].values(),
        [("grid", Value::from("2x1x1")), ("block", "256x1x1".into())]
    );
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn unfinished_names_the_node_that_a_replay_is_in() -> Result<()> {
    let gpu = Gpu::open()?;
    let (sum, (profiler, track)) = (Sum::new(&gpu)?, profile(&gpu, Sampling::All)?);
    let graph = gpu.capture(|| {
        sum.add(&gpu.stream, 1)?;
        let _span = track.span("slow");
        gpu.stream.spin(millis(300))
    })?;
    track.twin("replay", &*graph, Detail::Nodes)?.launch()?;
    let spans = loop {
        let spans = profiler.unfinished(10).spans;
        assert!(!spans.is_empty(), "the replay ended unseen");
        if spans.len() == 3 {
            break spans;
        }
    };
    assert!(spans.iter().all(|span| span.start.is_some()) && spans[1].label() == "slow");
    assert!(["gputick_spin", "kernel"].contains(&spans[2].label()));
    assert!(durations(&profiler.wait(PATIENCE)?, "slow").all(|it| it > millis(299)));
    assert_eq!(gpu.context.domain().device(), &spans[0].track().device);
    Ok(())
}
