//! What only the simulated driver can show: two GPUs, true times, counts, and faults on demand.
//!
//! These change and count the whole process's state, so `tests/simulated.sh` gives each its own.

mod driver;
mod faults;
mod load;
mod rocm;
mod strictness;
mod two_gpus;

pub(crate) use driver::Driver;
use gputick::{AnyContext, Device, Result};

/// Opens one GPU of the backend under test.
fn open(ordinal: u32) -> Result<AnyContext> {
    let backend = gputick::default_device()?.info().backend;
    gputick::device(&format!("{backend}:{ordinal}"))?.context()
}
