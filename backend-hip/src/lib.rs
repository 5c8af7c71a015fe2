//! The gputick backend for AMD GPUs, on the HIP runtime of ROCm 5.2 and later.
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
//! | A marker flushes L2 unless it is made with a flag that ROCm 5.2 rejects | Uses the flag where it can, on every event that nobody waits for |
//! | Event times are converted to the host's clock, afresh every 62.5 ms and up to 4 µs off | Declares that as jitter, which widens every bound, and that they follow the host's slew |
//! | `hipEventSynchronize` holds a lock that a query needs | Waits by polling |
//! | A query reads the event's last stream, even if destroyed, and breaks its capture in any mode | Gives every event timing, and asks for elapsed time instead. Only a program's own untimed event is queried |
//! | A stream's wait reads that stream too, and until 7.2.1 fails while it captures | Leaves out a wait for a completed event. One for a pending event fails with `Capturing`, and breaks nothing |
//! | From 6.3, markers are freed only when a launch or a wait flushes their stream | Flushes with a callback: the clock's stream every 512 markers, and any other about every 16,000 |
//! | Streams of one priority share four hardware queues | Gives the clock's stream the highest priority, so that it takes none of the program's usual four |
//! | An event recorded into a capture keeps its old time, and a query of it breaks the capture | Notes such a recording and fails with `Capturing`; before recording a `MARKER`, ask `is_capturing` |
//! | Elapsed time locks its two events in the order given | Nothing: two threads must not read one pair in opposite orders at once |
//! | `hipStreamDestroy` waits for the stream, and for a flush | Flushes first, and destroys a busy stream later, when another is made or dropped |
//! | Before ROCm 7 a kernel's fault aborts the process; from 7 it fails calls on every device | Reports `DeviceLost` where the process lives |
//! | Starting the runtime sets up every visible GPU | Nothing: narrow `HIP_VISIBLE_DEVICES` |
//! | A failed call, on older runtimes even "not ready", becomes the thread's last error | Takes its own failures back out, though an error that one replaced is gone |
//! | On older runtimes any call overwrites the thread's last error | Nothing: call `hipGetLastError` straight after a launch, before its span ends |
//! | The kernels' clock runs at 25 or 100 MHz, and ROCm 5.2 cannot say which | Goes by the architecture there |
//! | A GPU of several dies has an L2 cache on each, and some GPUs a larger cache behind those | `flush_l2` allows for eight dies, and leaves that larger cache warm |
//! | Unloading a module does not wait for its kernels | Nothing: keep a [`Kernel`] until its launches end |
//! | ROCm 5.2's hiprtc crashes when two threads compile at once, as seen with no GPU | Compiles one module at a time; the program's own hiprtc calls must not overlap those |
//! | ROCm 6.3's hiprtc needs developers' files to find the architecture itself | Names the architecture |
//! | The runtime cannot list a module's kernels or parameters | Reads them from the code object |
//! | Before 6.2, destroying a graph's executable does not let its replays finish | Times work in graphs only from 6.2 |
//! | A forked child, or a process that is exiting, cannot use the runtime | Fails without calling it |

mod compile;
mod graph;
mod kernels;
mod libraries;
mod metadata;
mod streams;
mod table;
mod vendor;

use gputick_core::Result;
pub use gputick_driver::{
    DeviceBuffer, Entered, GpuGraph, HostBuffer, Kernel, LaunchShape, Module,
};
#[cfg(feature = "linked")]
pub use hip_runtime_sys as sys;

/// The types of the runtime's handles: hip-runtime-sys's if it is built in, and otherwise plain
/// pointers. Code that converts them with `cast` compiles either way.
#[allow(non_camel_case_types, reason = "the names are AMD's")]
pub mod raw {
    cfg_if::cfg_if! {
        if #[cfg(feature = "linked")] {
            pub use hip_runtime_sys::{hipEvent_t, hipStream_t};
        } else {
            /// An event.
            pub type hipEvent_t = *mut std::ffi::c_void;
            /// A stream.
            pub type hipStream_t = *mut std::ffi::c_void;
        }
    }
}

gputick_driver::handles! {
    /// An AMD GPU.
    ///
    /// ```
    /// use gputick_core::{Device, ErrorKind};
    ///
    /// match gputick_hip::HipDevice::all() {
    ///     Ok(devices) => println!("the first is {}", devices[0].info().name),
    ///     Err(error) if error.kind() == ErrorKind::NoDevice => println!("running on the CPU"),
    ///     Err(error) => eprintln!("{error}"),
    /// }
    /// ```
    device HipDevice;
    /// An opened device. All contexts on one device share one clock.
    context HipContext;
    /// A HIP stream. Clones name the same stream.
    stream HipStream as raw::hipStream_t;
    /// A HIP event.
    event HipEvent as raw::hipEvent_t;
}

impl HipDevice {
    /// Lists the devices that this process can see. Starting the runtime sets up every one of them.
    ///
    /// # Errors
    /// [`NoDevice`](gputick_core::ErrorKind::NoDevice) if there is none or no runtime, or a runtime error.
    pub fn all() -> Result<Vec<Self>> {
        let devices = gputick_driver::GpuDevice::all("AMD", vendor::Hip::get("list HIP devices"))?;
        Ok(devices.into_iter().map(Self).collect())
    }
}
