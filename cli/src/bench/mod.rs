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

use std::collections::{HashMap, HashSet};
use std::fs;
use std::mem::ManuallyDrop;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context as _, Result, anyhow, ensure};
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
/// The progress bar is drawn this often, so it moves during a long launch too.
const REDRAW: Duration = Duration::from_millis(100);

type Files<'a> = HashMap<&'a Path, KernelFile>;
/// One size's ranking, or why it has none although the device still works.
type Ranked = Result<Comparison<anyhow::Error>>;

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
    if let Some(Ok(target)) = args.save.as_ref().map(fs::canonicalize) {
        let is_target = |path| fs::canonicalize(path).is_ok_and(|path| path == target);
        ensure!(
            !files.keys().any(is_target),
            "--save would replace the kernel's file {}",
            target.display()
        );
    }

    let device = args.selection.device()?;
    ensure!(
        !device.info().simulated,
        "the mock cannot run kernels; leave out `--backend mock` and GPUTICK_BACKEND"
    );
    if let Some(baseline) = &baseline {
        (baseline.check_device(device.info())).context("this baseline needs --other-device")?;
    }
    let context = device.context()?;

    let (mut rankings, mut errors, mut notes) = (Vec::new(), Vec::new(), HashSet::new());
    for group in &groups {
        let size = &group.size;
        let mut run = || rank(args, &context, &files, group, &mut notes);
        let ranked = if args.uses_baseline() {
            middle_of_three(run)
        } else {
            run()
        };
        match ranked {
            Ok(Ok(comparison)) => rankings.push(Ranking { size, comparison }),
            Ok(Err(no_winner)) => errors.push(no_winner),
            Err(fatal) => {
                errors.push(fatal);
                break;
            }
        }
    }
    let times = || {
        rankings
            .iter()
            .flat_map(|ranking| ranking.comparison.measurements())
    };
    let check = baseline.map(|baseline| baseline.check(device.info(), times()));
    // The sizes that were ranked are shown even if another failed, or the check cannot be made.
    if !rankings.is_empty() {
        let report = Report {
            device: device.info(),
            tick: context.domain().quirks().tick,
            rankings: &rankings,
            check: check.iter().flatten().next(),
        };
        report.print(args)?;
    }
    if !errors.is_empty() {
        errors.iter().for_each(output::error);
        return Ok(1);
    }
    let check = check.transpose()?;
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

/// A whole run of a short kernel can be off by more than a baseline's tolerance, however tight its
/// interval. So this takes three, and keeps the one whose times have the middle geometric mean.
fn middle_of_three(mut run: impl FnMut() -> Result<Ranked>) -> Result<Ranked> {
    let level = |run: &Comparison<_>| -> f64 {
        let nanos = run.measurements().map(|time| time.net.as_nanos() as f64);
        nanos.map(f64::ln_1p).sum()
    };
    let mut runs = Vec::new();
    for _ in 0..3 {
        match run()? {
            Ok(comparison) => runs.push(comparison),
            no_winner => return Ok(no_winner),
        }
    }
    runs.sort_by(|ours, theirs| level(ours).total_cmp(&level(theirs)));
    Ok(Ok(runs.swap_remove(1)))
}

/// Loads and times one size. `notes` are those that the user has been given.
fn rank(
    args: &Args,
    context: &AnyContext,
    files: &Files<'_>,
    group: &Group,
    notes: &mut HashSet<String>,
) -> Result<Ranked> {
    let mut loader = Loader::new(context);
    let entrants = (group.requests.iter())
        .flat_map(|request| loader.prepare(&files[&*request.file], request))
        .collect_vec();
    for note in &loader.notes {
        if notes.insert(note.clone()) {
            output::note(note);
        }
    }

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
) -> Result<Ranked> {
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
        .race(!args.no_race && !args.uses_baseline())
        .warm_up(args.warm_up)
        .time_limit(args.time_limit)
        .launch_limit(args.launch_limit)
        .on_progress(progress_bar(output::printable(size)));
    if let Some(share) = args.precision {
        bench = bench.precision(share, Duration::ZERO);
    }

    let first = &entrants[0];
    Ok(match bench.compare(&mut candidates.collect_vec()) {
        Ok(comparison) => Ok(comparison),
        Err(BenchError::Fatal { index, error }) => return Err(entrants[index].explain(&error)),
        Err(BenchError::Timing(error)) if error.kind() != ErrorKind::InvalidArgument => {
            return Err(first.explain(&error));
        }
        Err(BenchError::Work(error)) if first.name.is_empty() => Err(error),
        Err(BenchError::Work(error)) if entrants.len() > 1 => Err(error.context(format!(
            "all {} candidates failed, the first being {}",
            entrants.len(),
            first.name
        ))),
        Err(error) => Err(anyhow!("cannot time {}: {error:#}", first.name)),
    })
}

/// Draws on standard error if that is a terminal, and clears itself when dropped.
fn progress_bar(size: String) -> impl FnMut(Progress) {
    let style = ProgressStyle::with_template("{bar:20} {elapsed} {prefix} {wide_msg}");
    let bar = ProgressBar::new(1).with_style(style.expect("the template is valid"));
    let bar = bar.with_prefix(size).with_message("warming up");
    bar.enable_steady_tick(REDRAW);
    move |progress| {
        let (running, samples, limit) = (progress.running, progress.samples, progress.limit);
        bar.set_length(limit.as_millis() as u64);
        bar.set_position(progress.elapsed.as_millis() as u64);
        bar.set_message(format!(
            "{running} running, {samples} samples, at most {limit:.1?}"
        ));
    }
}

#[cfg(test)]
mod tests {
    use gputick::Stream;
    use gputick::mock::{Config, MockStream, Simulator};

    use super::*;

    #[test]
    fn one_run_that_is_off_does_not_reach_a_baseline() -> Result<()> {
        let mut bench = Bench::new(&Simulator::new(Config::ideal()).context(0)?)?;
        for mut lengths in [vec![9, 3, 3], vec![3, 1, 3], vec![3, 9, 1]] {
            let kept = middle_of_three(|| {
                let length = Duration::from_micros(lengths.remove(0));
                let spin = |stream: &MockStream| anyhow::Ok(stream.spin(length)?);
                let comparison = bench.compare(&mut [Candidate::new("", spin)]);
                Ok(comparison.map_err(|error| anyhow!("{error}")))
            })??;
            assert_eq!(kept.measurement(0).unwrap().net, Duration::from_micros(3));
        }
        Ok(())
    }
}
