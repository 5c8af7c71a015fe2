//! The gputick backend for AMD GPUs, on the HIP runtime of ROCm 5.2 to 7.
//!
//! Start from [`HipDevice::all`], and attach to a program's stream with [`HipStream::from_raw`].
//!
//! # Quirks
//!
//! This backend has not run on AMD hardware. These come from the runtime's source and its users'
//! reports.
//!
//! | Quirk | What this backend does |
//! |---|---|
//! | Events belong to a device, and there are no contexts to speak of | One clock domain per device |
//! | Creation, and the null and per-thread streams, use the thread's current device | Selects theirs for the call |
//! | A marker flushes caches unless it is made with a flag that ROCm 5.2 rejects | Tries each flag once, and does without those that fail |
//! | `hipEventSynchronize` holds a lock that a query needs | Waits by polling |
//! | A query breaks another thread's graph capture, by some reports in any mode | Asks for elapsed time in its place, and queries only an untimed event, in relaxed mode |
//! | An event recorded into a capture keeps its old time, and a query of it breaks the capture | Notes such a recording and fails with `Capturing`; before recording a `MARKER`, ask `is_capturing` |
//! | Elapsed time locks its two events in the order given | Nothing: two threads must not read one pair in opposite orders at once |
//! | `hipStreamDestroy` waits for the stream | Destroys a busy stream later, when another is made or dropped |
//! | A failed call, on older runtimes even "not ready", becomes the thread's last error | Takes its own failures back out |
//! | On older runtimes any call overwrites the thread's last error | Nothing: call `hipGetLastError` straight after a launch, before its span ends |
//! | The kernels' clock runs at 25 or 100 MHz, and ROCm 5.2 cannot say which | Goes by the architecture there |
//! | A GPU of several dies has an L2 cache on each, and some GPUs a larger cache behind those | `flush_l2` allows for eight dies, and leaves that larger cache warm |
//! | Unloading a module does not wait for its kernels | Nothing: keep a [`Kernel`] until its launches end |
//! | ROCm 5.2's hiprtc crashes when two threads compile at once, as seen with no GPU | Compiles one module at a time; the program's own hiprtc calls must not overlap those |
//! | The runtime cannot list a module's kernels or parameters | Asks ROCm's code object manager |
//! | A forked child, or a process that is exiting, cannot use the runtime | Fails without calling it |

mod abilities;
mod companion;
mod compile;
mod context;
mod device;
mod event;
mod memory;
mod metadata;
mod module;
mod runtime;
mod status;
mod stream;

pub use context::{Entered, HipContext};
pub use device::HipDevice;
pub use event::HipEvent;
pub use gputick_core::backend::kit::LaunchShape;
pub use hip_runtime_sys as sys;
pub use memory::{DeviceBuffer, HostBuffer};
pub use module::{Kernel, Module};
pub use stream::HipStream;
