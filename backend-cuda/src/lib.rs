//! The gputick backend for NVIDIA GPUs, on the CUDA driver.
//!
//! Start from [`CudaDevice::all`], or attach to what the program has: `CudaStream::from_cust`,
//! `CudaStream::from_cudarc`, or [`CudaStream::from_raw`].
//!
//! # Quirks
//!
//! | Quirk | What this backend does |
//! |---|---|
//! | Events of different contexts cannot be subtracted | One clock domain per context |
//! | A query or a wait breaks another thread's graph capture | Makes them in relaxed capture mode |
//! | The legacy and per-thread streams belong to the current context | Makes theirs current for the call |
//! | Releasing a primary context for the last time waits, and drops its work | Keeps it for the life of the process |
//! | Unloading a module or freeing memory waits for the device | Keeps what its own kernels need for the life of the context |
//! | The clock steps by 32 ns from compute capability 9, by up to 1,024 ns before | Declares that as the tick |
//! | `cuEventElapsedTime` is slow, and its successor needs CUDA 12.8 | Uses the successor where the driver has it |
//! | A destroyed context's handles crash once another context is made | Checks the context's id before a drop or a query, and before every call on a raw handle's |
//! | Loading a module waits for the device, and so does the occasional new stream | Nothing: make streams, and use an ability once, before the device is busy |
//! | A green context's stream takes the primary context's events | Counts it as the primary context's, from CUDA 12.5 |
//! | A graph that allocates cannot be copied, or lose an edge | Refuses the copy, and leaves the edge |
//! | Programmatic edges need compute capability 9 and CUDA 12.3 | Gives stamps such edges where it can |
//! | Under confidential computing, event times are unreliable and can be negative | Nothing: core refuses impossible readings, and `gputick doctor` fails |
//! | A forked child cannot use the driver | Fails with `Forked`, without calling it |
//!
//! The backend has run on an H100 and an H200, with driver 580.
//!
//! Making a capturing stream wait for an event from outside its capture breaks that capture. Ask
//! [`Stream::is_capturing`](gputick_core::Stream::is_capturing) first.

mod attach;
mod graph;
mod kernels;
mod table;
mod vendor;

pub use attach::{CudaContext, CudaDevice, CudaEvent, CudaStream};
#[cfg(feature = "cudarc")]
pub use cudarc;
#[cfg(feature = "linked")]
pub use cust;
pub use gputick_driver::{
    DeviceBuffer, Entered, GpuGraph, HostBuffer, Kernel, LaunchShape, Module,
};

/// The types of the driver's handles: cust's if it is built in, and otherwise plain pointers. Code
/// that converts them with `cast` compiles either way.
pub mod raw {
    cfg_if::cfg_if! {
        if #[cfg(feature = "linked")] {
            pub use cust::sys::{CUcontext, CUevent, CUstream};
        } else {
            /// A context.
            pub type CUcontext = *mut std::ffi::c_void;
            /// An event.
            pub type CUevent = *mut std::ffi::c_void;
            /// A stream.
            pub type CUstream = *mut std::ffi::c_void;
        }
    }
}
