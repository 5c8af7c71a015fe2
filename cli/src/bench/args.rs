//! The options of `gputick bench`.

use std::path::PathBuf;
use std::time::Duration;

use gputick::bench::Mode;

use super::number;
use super::sweep::Variable;
use crate::select::Selection;

const HELP: &str = "\
Arguments, one --arg for each of the kernel's parameters, in order:
  u32:1000  f32:1.5  a scalar: i8, i16, i32, i64, u8, u16, u32, u64, f32 or f64
  buf:64MiB          a buffer of non-zero data, which reads as ordinary floats of any width
  zeros:4KiB         a buffer of zeros, for indices and counters
  hex:0100000002     the bytes of any other value, such as a struct
  null               a null pointer

Variables: in a file's name and in the options of a launch, {n} stands for a value of --size or
--vary. {4*n} multiplies, and {n/256} divides and rounds up.

Examples:
  gputick bench add.ptx --grid 4096 --block 256 --arg buf:4MiB --arg u32:1048576
  gputick bench add.ptx --size n=1e4,1e6 --vary threads=64,256,1024 \\
      --grid '{n/threads}' --block '{threads}' --arg 'buf:{4*n}' --arg 'u32:{n}'";

const LAUNCH: &str = "Launch";
const SWEEP: &str = "Sweep";
const SAMPLING: &str = "Sampling";
const BASELINE: &str = "Baseline";

#[derive(Debug, clap::Args)]
#[command(after_help = HELP)]
#[allow(clippy::struct_excessive_bools, reason = "each is a flag")]
pub(crate) struct Args {
    /// PTX, a cubin or a fatbin; on HIP, a code object or HIP C++. Several are compared
    #[arg(value_name = "FILE", required = true)]
    pub(super) files: Vec<PathBuf>,
    #[command(flatten)]
    pub(super) selection: Selection,
    /// Print JSON
    #[arg(long)]
    pub(super) json: bool,
    /// Print CSV
    #[arg(long, conflicts_with = "json")]
    pub(super) csv: bool,

    /// The kernel, by its name in the source or its symbol. Repeat this to compare several
    #[arg(long = "kernel", value_name = "NAME", help_heading = LAUNCH)]
    pub(super) kernels: Vec<String>,
    /// Blocks in the grid. Repeat this and --block to compare launch shapes
    #[arg(long = "grid", value_name = "X[,Y,Z]", required = true, help_heading = LAUNCH)]
    pub(super) grids: Vec<String>,
    /// Threads in a block
    #[arg(long = "block", value_name = "X[,Y,Z]", required = true, help_heading = LAUNCH)]
    pub(super) blocks: Vec<String>,
    /// The kernel's next argument; see below
    #[arg(long = "arg", value_name = "TYPE:VALUE", help_heading = LAUNCH)]
    pub(super) arguments: Vec<String>,
    /// Dynamic shared memory of a block, as in 48KiB
    #[arg(long, value_name = "SIZE", default_value = "0", help_heading = LAUNCH)]
    pub(super) shared: String,
    /// The bytes that a launch reads and writes, for a figure in GB/s
    #[arg(long, value_name = "SIZE", help_heading = LAUNCH)]
    pub(super) bytes: Option<String>,
    /// The operations that a launch does, for a figure in FLOP/s
    #[arg(long, value_name = "COUNT", help_heading = LAUNCH)]
    pub(super) flops: Option<String>,

    /// A variable whose values compete in one ranking, as in tile=8,16,32
    #[arg(long, value_name = "NAME=A,B", value_parser = Variable::parse, help_heading = SWEEP)]
    pub(super) vary: Vec<Variable>,
    /// A variable whose values each get a ranking of their own, as in n=1024,4096
    #[arg(long, value_name = "NAME=A,B", value_parser = Variable::parse, help_heading = SWEEP)]
    pub(super) size: Vec<Variable>,
    /// Time every candidate to the full precision, also those that have clearly lost
    #[arg(long, help_heading = SWEEP)]
    pub(super) no_race: bool,

    /// The state in which each sample finds the device
    #[arg(long, value_enum, default_value = "warm", help_heading = SAMPLING)]
    pub(super) mode: ModeName,
    /// Stop when the interval is within this many percent, in place of 1% or 50 ns
    #[arg(long, value_name = "PERCENT", value_parser = number::percent, help_heading = SAMPLING)]
    pub(super) precision: Option<f64>,
    /// Run the kernels untimed for this long first
    #[arg(long, value_name = "TIME", default_value = "2ms", value_parser = humantime::parse_duration, help_heading = SAMPLING)]
    pub(super) warm_up: Duration,
    /// Stop sampling after this long for each candidate, precise or not
    #[arg(long, value_name = "TIME", default_value = "2s", value_parser = humantime::parse_duration, help_heading = SAMPLING)]
    pub(super) time_limit: Duration,
    /// Give up if a launch takes longer than this
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = humantime::parse_duration, help_heading = SAMPLING)]
    pub(super) launch_limit: Duration,

    /// Save the results as a baseline
    #[arg(long, value_name = "FILE", conflicts_with = "baseline", help_heading = BASELINE)]
    pub(super) save: Option<PathBuf>,
    /// Check the results against a saved baseline, and exit with 3 if any is slower or missing
    #[arg(long, value_name = "FILE", help_heading = BASELINE)]
    pub(super) baseline: Option<PathBuf>,
    /// Count a time as the same within this many percent, in place of 3%, or within 300 ns
    #[arg(long, value_name = "PERCENT", value_parser = number::percent, requires = "baseline", help_heading = BASELINE)]
    pub(super) tolerance: Option<f64>,
    /// Accept a baseline from another kind of device
    #[arg(long, requires = "baseline", help_heading = BASELINE)]
    pub(super) other_device: bool,
}

impl Args {
    pub(super) fn uses_baseline(&self) -> bool {
        self.save.is_some() || self.baseline.is_some()
    }
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub(super) enum ModeName {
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
