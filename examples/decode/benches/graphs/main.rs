//! What it costs to time the inside of a CUDA graph, and how true the times are: gputick's stamps,
//! beside external event nodes and CUPTI.
//!
//! `cargo bench -p gputick-decode-example --features cuda`

#[path = "../../../../benches/support/cupti.rs"]
mod cupti;
#[path = "../../src/model.rs"]
#[allow(dead_code, reason = "only the example reads the tokens")]
mod model;
#[path = "../../../../benches/support/report.rs"]
mod report;
mod rig;

use gputick::profiler::Detail;
use gputick::{Device, Sampling};

use self::cupti::Cupti;
use self::model::{LAYERS, Result};
use self::report::{Report, median, quantile};
use self::rig::{CHAIN, Cost, Replayer, Rig, Work};

const REPLAYS: usize = 30;

fn main() -> Result {
    let gpu = gputick::cuda::CudaDevice::all()?.remove(0);
    let (mut report, mut rig) = (Report::new(&gpu.info().name), Rig::new()?);
    if report.section("spin chain: a marker after each of 200 kernels of 2 µs") {
        marker_costs(&mut report, &mut rig, Work::Spins)?;
    }
    if rig.has_dependent_launches
        && report.section("dependent launches: 200 of 20 µs, half of it overlapped")
    {
        marker_costs(&mut report, &mut rig, Work::DependentSpins)?;
    }
    if report.section("layers: a marker on each layer of a decode step, in every replay") {
        marker_costs(&mut report, &mut rig, Work::Decode)?;
    }
    // This goes last, since CUPTI stays attached and slows later launches.
    if report.section("kernels: every kernel of a decode step, by name") {
        kernels(&mut report, &mut rig)?;
    }
    report.finish();
    Ok(())
}

fn percent_over(time: f64, bare: f64) -> f64 {
    100.0 * (time / bare - 1.0)
}

/// The cost of a bare replay, and of one with a marker on each part: by event nodes, by stamps in the
/// capture, and by a twin.
fn marked(rig: &mut Rig, work: Work, detail: Detail) -> Result<(Cost, [(&'static str, Cost); 3])> {
    let replayers = [
        rig.bare(work)?,
        rig.events(work)?,
        rig.stamps(work)?,
        rig.twin(work, detail, Sampling::All)?,
    ];
    let [bare, events, stamps, twin] = rig.costs(replayers)?;
    Ok((
        bare,
        [
            ("event nodes", events),
            ("stamps in the capture", stamps),
            ("twin", twin),
        ],
    ))
}

fn marker_costs(report: &mut Report, rig: &mut Rig, work: Work) -> Result {
    let (parts, detail) = match work {
        Work::Decode => (LAYERS, Detail::Spans),
        Work::Spins | Work::DependentSpins => (CHAIN, Detail::Nodes),
    };
    let (bare, methods) = marked(rig, work, detail)?;
    let (_, events) = methods[0];
    report.row(
        "bare",
        &[
            ("µs a replay", bare.device / 1e3, None),
            ("µs of host", bare.host / 1e3, None),
        ],
    );
    for (index, (name, cost)) in methods.into_iter().enumerate() {
        let (added, target) = (cost.device - bare.device, |most| {
            (index > 0).then_some(most)
        });
        let most_slowdown = target(6.0).filter(|_| matches!(work, Work::DependentSpins));
        report.row(
            name,
            &[
                (
                    "% slower",
                    percent_over(cost.device, bare.device),
                    most_slowdown,
                ),
                ("µs a marker", added / 1e3 / (parts + 1) as f64, None),
                (
                    "of event nodes'",
                    added / (events.device - bare.device),
                    target(0.4),
                ),
                ("µs more host", (cost.host - bare.host) / 1e3, target(3.0)),
            ],
        );
    }
    Ok(())
}

fn kernels(report: &mut Report, rig: &mut Rig) -> Result {
    let twin = |rig: &mut Rig, sampling| rig.twin(Work::Decode, Detail::Nodes, sampling);
    let replayers = [rig.bare(Work::Decode)?, twin(rig, Sampling::All)?];
    let [bare, every] = rig.costs(replayers)?;
    let cells = |cost: Cost, host_target| {
        [
            ("% slower", percent_over(cost.device, bare.device), None),
            ("µs more host", (cost.host - bare.host) / 1e3, host_target),
        ]
    };

    let mut every_replay = twin(rig, Sampling::All)?;
    rig.time(&mut every_replay, REPLAYS)?;
    let mut records = every_replay.read_back()?;
    records.retain(|record| record.value("grid").is_some());
    records.sort_by_key(|record| (record.timing.start, record.timing.end));
    let ours = by_kernel(
        &records
            .iter()
            .map(|record| record.timing.duration().as_nanos() as f64)
            .collect::<Vec<_>>(),
    );
    report.row(
        "bare",
        &[
            ("µs a replay", bare.device / 1e3, None),
            ("kernels", ours.len() as f64, None),
        ],
    );
    report.row("twin, every replay", &cells(every, Some(3.0)));
    let sampled = twin(rig, Sampling::Rate(0.02))?;
    one_in_fifty(report, rig, sampled)?;

    let cupti = Cupti::load()?;
    cupti.start();
    let mut traced = rig.bare(Work::Decode)?;
    let theirs = cupti.kernel_times(|| rig.time(&mut traced, REPLAYS).map(drop))?;
    let replayers = [traced];
    let [traced] = rig.costs(replayers)?;
    cupti.flush();
    cupti.stop();
    report.row("CUPTI, every replay", &cells(traced, None));

    // The first is the spin that goes ahead of the replays.
    let theirs = by_kernel(&theirs[1..]);
    if ours.len() != theirs.len() {
        return Err(format!(
            "gputick saw {} kernels, and CUPTI {}",
            ours.len(),
            theirs.len()
        )
        .into());
    }
    let errors: Vec<_> = ours
        .iter()
        .zip(&theirs)
        .map(|(ours, theirs)| (ours - theirs) / 1e3)
        .collect();
    let sizes: Vec<_> = errors.iter().map(|error| error.abs()).collect();
    report.row(
        "a kernel's net time, less CUPTI's",
        &[
            ("µs for 9 in 10", quantile(&sizes, 0.9), Some(0.6)),
            ("µs at 5%", quantile(&errors, 0.05), None),
            ("µs at 50%", median(&errors), None),
            ("µs at 95%", quantile(&errors, 0.95), None),
        ],
    );
    for (name, times, target) in [
        ("sum of gputick's kernels", ours, Some(3.0)),
        ("sum of CUPTI's", theirs, None),
    ] {
        let sum = times.iter().sum();
        report.row(
            name,
            &[
                ("µs", sum / 1e3, None),
                (
                    "% from the bare replay",
                    percent_over(sum, bare.device).abs(),
                    target,
                ),
            ],
        );
    }
    Ok(())
}

/// The median time of each kernel, from the times of all kernels in [`REPLAYS`] replays and one more.
fn by_kernel(times: &[f64]) -> Vec<f64> {
    let count = times.len() / (REPLAYS + 1);
    let of_kernel = |kernel| {
        times[kernel..]
            .iter()
            .step_by(count)
            .copied()
            .collect::<Vec<_>>()
    };
    (0..count)
        .map(|kernel| median(&of_kernel(kernel)))
        .collect()
}

/// Long runs of sampled and bare replays, in turns.
fn one_in_fifty(report: &mut Report, rig: &mut Rig, mut sampled: Replayer) -> Result {
    const TURNS: usize = 20;
    const RUN: usize = 100;
    let mut bare = rig.bare(Work::Decode)?;
    let (mut ours, mut theirs, mut timed) = (0.0, 0.0, 0);
    for _ in 0..TURNS {
        theirs += rig.time(&mut bare, RUN)?.device;
        ours += rig.time(&mut sampled, RUN)?.device;
        timed += sampled
            .read_back()?
            .iter()
            .filter(|record| record.label() == "replay")
            .count();
    }
    // So few replays are timed that their share strays by a third, and the slowdown with it.
    let (slower, share) = (
        percent_over(ours, theirs),
        timed as f64 / (TURNS * (RUN + 1)) as f64,
    );
    report.row(
        "twin, one replay in 50",
        &[
            ("% slower", slower, None),
            ("% of replays timed", 100.0 * share, None),
            ("% slower, scaled to 2%", slower * 0.02 / share, Some(0.35)),
        ],
    );
    Ok(())
}
