//! `gputick bench`

mod argument;
mod file;
mod launch;
mod report;
mod size;

use std::mem::ManuallyDrop;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use gputick::bench::{Candidate, Measurement, Mode, Progress};
use gputick::compute::LaunchShape;
use gputick::{AnyContext, Bench, Context, Device};
use indicatif::{ProgressBar, ProgressStyle};

use self::argument::Argument;
use self::file::KernelFile;
use self::launch::Launch;
use crate::output;
use crate::select::Selection;

/// Most runs are over before anyone could read a progress bar.
const SHOW_PROGRESS_AFTER: Duration = Duration::from_millis(300);

#[derive(Debug, clap::Args)]
#[command(after_help = argument::HELP)]
pub(crate) struct Args {
    /// PTX, a cubin or a fatbin; on HIP, a code object or HIP C++
    file: PathBuf,
    /// The kernel, if the file has several
    #[arg(long, value_name = "NAME")]
    kernel: Option<String>,
    /// Blocks in the grid
    #[arg(long, value_name = "X[,Y,Z]", value_parser = size::dimensions)]
    grid: [u32; 3],
    /// Threads in a block
    #[arg(long, value_name = "X[,Y,Z]", value_parser = size::dimensions)]
    block: [u32; 3],
    /// The kernel's next argument; see below
    #[arg(long = "arg", value_name = "TYPE:VALUE", value_parser = Argument::parse)]
    arguments: Vec<Argument>,
    /// Dynamic shared memory of a block, as in 48KiB
    #[arg(long, value_name = "SIZE", default_value = "0", value_parser = size::bytes::<u32>)]
    shared: u32,
    /// The state in which each sample finds the device
    #[arg(long, value_enum, default_value = "warm")]
    mode: ModeName,
    /// The bytes that a launch reads and writes, for a figure in GB/s
    #[arg(long, value_name = "SIZE", value_parser = size::bytes::<u64>)]
    bytes: Option<u64>,
    /// The operations that a launch does, for a figure in FLOP/s
    #[arg(long, value_name = "COUNT")]
    flops: Option<u64>,
    /// Stop when the interval is within this many percent, in place of 1% or 50 ns
    #[arg(long, value_name = "PERCENT", value_parser = size::percent)]
    precision: Option<f64>,
    /// Run the kernel untimed for this long first
    #[arg(long, value_name = "TIME", default_value = "2ms", value_parser = humantime::parse_duration)]
    warm_up: Duration,
    /// Stop sampling after this long, precise or not
    #[arg(long, value_name = "TIME", default_value = "2s", value_parser = humantime::parse_duration)]
    time_limit: Duration,
    /// Give up if the first launches take longer than this
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = humantime::parse_duration)]
    launch_limit: Duration,
    #[command(flatten)]
    selection: Selection,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum ModeName {
    /// With the caches as the launch before left them
    Warm,
    /// After an untimed flush of the L2 cache
    Cold,
    /// Several launches with nothing between them
    BackToBack,
}

impl From<ModeName> for Mode {
    fn from(name: ModeName) -> Self {
        match name {
            ModeName::Warm => Self::Warm,
            ModeName::Cold => Self::Cold,
            ModeName::BackToBack => Self::BackToBack,
        }
    }
}

pub(crate) fn run(args: &Args) -> Result<()> {
    let file = KernelFile::read(&args.file)?;
    let device = args.selection.device()?;
    ensure!(
        !device.info().simulated,
        "the mock cannot run kernels; leave out `--backend mock` and GPUTICK_BACKEND"
    );
    let context = device.context()?;
    let shape = LaunchShape {
        grid: args.grid,
        block: args.block,
        shared_bytes: args.shared,
    };
    let launch = Launch::prepare(
        &context,
        &file,
        args.kernel.as_deref(),
        shape,
        &args.arguments,
    )?;
    // Freeing its memory would wait for a kernel that hangs. The process's exit does not.
    let launch = ManuallyDrop::new(launch);
    let measurement = measure(args, &context, &launch)
        .map_err(|error| launch.explain(&error))
        .with_context(|| format!("cannot time {}", launch.name))?;
    drop(ManuallyDrop::into_inner(launch));

    if args.json {
        output::print_json(
            device.info(),
            report::Json::new(device.info(), &measurement),
        )
    } else {
        output::print(output::heading([device.info()]))?;
        let histogram = report::histogram(&measurement, context.domain().quirks().tick);
        output::print(format_args!("{measurement}\n\n{histogram}"))
    }
}

fn measure(args: &Args, context: &AnyContext, launch: &Launch) -> gputick::Result<Measurement> {
    let mut candidate = Candidate::new(&launch.name, |stream| launch.enqueue(stream));
    if let Some(bytes) = args.bytes {
        candidate = candidate.bytes(bytes);
    }
    if let Some(flops) = args.flops {
        candidate = candidate.operations(flops);
    }
    let mut bench = Bench::new(context)?
        .mode(args.mode.into())
        .warm_up(args.warm_up)
        .time_limit(args.time_limit)
        .launch_limit(args.launch_limit)
        .on_progress(progress_bar());
    if let Some(share) = args.precision {
        bench = bench.precision(share, Duration::ZERO);
    }
    Ok(bench.measure(&mut candidate)?)
}

/// Draws on standard error if that is a terminal, and clears itself when dropped.
fn progress_bar() -> impl FnMut(Progress) {
    let style = ProgressStyle::with_template("{bar:30} {msg}").expect("the template is valid");
    let bar = ProgressBar::new(1).with_style(style);
    move |progress| {
        let Progress {
            samples,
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
                "{samples} samples in {elapsed:.1?} of at most {limit:?}"
            ));
        }
    }
}
