//! `gputick bench`

mod args;
mod argument;
mod file;
mod histogram;
mod kernel_name;
mod launch;
mod number;
mod report;
mod sweep;

use std::collections::HashMap;
use std::mem::ManuallyDrop;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use gputick::bench::{Baseline, BenchError, Candidate, Comparison, Progress};
use gputick::{AnyContext, Bench, Context, Device, ErrorKind};
use indicatif::{ProgressBar, ProgressStyle};
use itertools::Itertools;

pub(crate) use self::args::Args;
use self::file::KernelFile;
use self::launch::{Entrant, Loader};
use self::report::{Ranking, Report};
use self::sweep::Group;
use crate::output;

/// The exit status of a run that fails the check against its baseline.
const CHECK_FAILED: u8 = 3;
/// Most runs are over before anyone could read a progress bar.
const SHOW_PROGRESS_AFTER: Duration = Duration::from_millis(300);

type Files<'a> = HashMap<&'a Path, KernelFile>;

/// Returns the exit status.
pub(crate) fn run(args: &Args) -> Result<u8> {
    let usage =
        |error| clap::Error::raw(clap::error::ErrorKind::InvalidValue, format!("{error:#}\n"));
    let groups = sweep::expand(args).map_err(usage)?;
    let paths = groups
        .iter()
        .flat_map(|group| &group.requests)
        .map(|request| &*request.file);
    let files = paths
        .unique()
        .map(|path| Ok((path, KernelFile::read(path)?)));
    let files = files.collect::<Result<Files<'_>>>()?;
    let baseline = load_baseline(args)?;

    let device = args.selection.device()?;
    ensure!(
        !device.info().simulated,
        "the mock cannot run kernels; leave out `--backend mock` and GPUTICK_BACKEND"
    );
    if let Some(baseline) = &baseline {
        (baseline.check_device(device.info())).context("this baseline needs --other-device")?;
    }
    let context = device.context()?;

    let mut rankings = Vec::new();
    let ranked = groups.iter().try_for_each(|group| {
        let comparison = rank(args, &context, &files, group)?;
        rankings.push(Ranking {
            size: &group.size,
            comparison,
        });
        anyhow::Ok(())
    });
    let times = || {
        rankings
            .iter()
            .flat_map(|ranking| ranking.comparison.measurements())
    };
    let check = baseline
        .map(|baseline| baseline.check(device.info(), times()))
        .transpose()?;
    // The sizes that were ranked are shown even if a later one failed.
    if !rankings.is_empty() {
        let report = Report {
            device: device.info(),
            tick: context.domain().quirks().tick,
            rankings: &rankings,
            check: check.as_ref(),
        };
        report.print(args)?;
    }
    ranked?;
    if let Some(path) = &args.save {
        Baseline::new(device.info(), times())
            .context("cannot save a baseline")?
            .save(path)?;
    }
    Ok(if check.is_none_or(|check| check.passed()) {
        0
    } else {
        CHECK_FAILED
    })
}

fn load_baseline(args: &Args) -> Result<Option<Baseline>> {
    let Some(path) = &args.baseline else {
        return Ok(None);
    };
    let baseline = Baseline::load(path)?.allow_other_device(args.other_device);
    Ok(Some(match args.tolerance {
        Some(share) => baseline.tolerance(share),
        None => baseline,
    }))
}

fn rank(
    args: &Args,
    context: &AnyContext,
    files: &Files<'_>,
    group: &Group,
) -> Result<Comparison<anyhow::Error>> {
    let mut loader = Loader::new(context);
    let entrants = (group.requests.iter())
        .flat_map(|request| loader.prepare(&files[&*request.file], request))
        .collect_vec();
    loader.notes.iter().for_each(output::note);

    // Freeing modules and buffers would wait for a kernel that hangs. The process's exit does not.
    let in_use = ManuallyDrop::new((loader, entrants));
    let comparison = compare(args, context, &in_use.1, &group.size)?;
    drop(ManuallyDrop::into_inner(in_use));
    Ok(comparison)
}

fn compare(
    args: &Args,
    context: &AnyContext,
    entrants: &[Entrant<'_>],
    size: &str,
) -> Result<Comparison<anyhow::Error>> {
    let candidates = entrants.iter().map(|entrant| {
        let mut candidate = Candidate::new(&entrant.name, |stream| entrant.enqueue(stream));
        if let Some(bytes) = entrant.request.bytes {
            candidate = candidate.bytes(bytes);
        }
        if let Some(flops) = entrant.request.flops {
            candidate = candidate.operations(flops);
        }
        candidate
    });
    let mut bench = Bench::new(context)?
        .mode(args.mode.into())
        // A baseline holds each candidate to its own time, so each needs the full precision.
        .race(!args.no_race && args.save.is_none() && args.baseline.is_none())
        .warm_up(args.warm_up)
        .time_limit(args.time_limit)
        .launch_limit(args.launch_limit)
        .on_progress(progress_bar(output::printable(size)));
    if let Some(share) = args.precision {
        bench = bench.precision(share, Duration::ZERO);
    }

    let first = &entrants[0];
    bench
        .compare(&mut candidates.collect_vec())
        .map_err(|error| match error {
            BenchError::Fatal { index, error } => entrants[index].explain(&error),
            BenchError::Timing(error) if error.kind() != ErrorKind::InvalidArgument => {
                first.explain(&error)
            }
            BenchError::Work(error) if first.name.is_empty() => error,
            BenchError::Work(error) if entrants.len() > 1 => error.context(format!(
                "all {} candidates failed, the first being {}",
                entrants.len(),
                first.name
            )),
            error => anyhow::anyhow!("cannot time {}: {error:#}", first.name),
        })
}

/// Draws on standard error if that is a terminal, and clears itself when dropped.
fn progress_bar(size: String) -> impl FnMut(Progress) {
    let style =
        ProgressStyle::with_template("{bar:30} {prefix} {msg}").expect("the template is valid");
    let bar = ProgressBar::new(1).with_style(style).with_prefix(size);
    move |progress| {
        let Progress {
            samples,
            running,
            elapsed,
            limit,
            ..
        } = progress;
        if elapsed >= SHOW_PROGRESS_AFTER {
            bar.update(|state| {
                state.set_len(limit.as_millis() as u64);
                state.set_pos(elapsed.as_millis() as u64);
            });
            bar.set_message(format!(
                "{running} running, {samples} samples in {elapsed:.1?} of at most {limit:.1?}"
            ));
        }
    }
}
