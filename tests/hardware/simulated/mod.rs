//! What only the simulated driver can show: two GPUs, true times, counts, and faults on demand.
//!
//! These change and count the whole process's state, so `tests/simulated.sh` gives each its own.

mod driver;
mod faults;
mod load;
mod strictness;
mod two_gpus;

pub(crate) use driver::Driver;
use gputick::{AnyContext, Device, Result};

/// Opens one GPU of the backend under test.
fn open(ordinal: u32) -> Result<AnyContext> {
    let backend = gputick::default_device()?.info().backend;
    gputick::device(&format!("{backend}:{ordinal}"))?.context()
}

/// Runs `calls` with `context` current on this thread.
#[cfg_attr(not(any(feature = "cuda", feature = "hip")), expect(unused))]
fn with_current<T>(context: &AnyContext, calls: impl FnOnce() -> T) -> T {
    #[cfg(feature = "cuda")]
    if let Ok(context) = context.native::<gputick::cuda::CudaContext>() {
        let _entered = context.enter().unwrap();
        return calls();
    }
    #[cfg(feature = "hip")]
    if let Ok(context) = context.native::<gputick::hip::HipContext>() {
        let _entered = context.enter().unwrap();
        return calls();
    }
    panic!("this test needs the cuda or the hip backend")
}
