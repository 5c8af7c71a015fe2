use std::ffi::c_int;
use std::fmt::Debug;
use std::sync::OnceLock;

use gputick_core::backend::ProcessLocal;
use gputick_core::{EventOptions, Result};

use crate::{
    Calls, Description, GpuContext, GpuDevice, GpuEvent, GpuStream, GraphVendor, ModuleVendor,
    RawContext, RawEvent, RawStream, Status,
};

/// A started driver: its calls, and all that it does differently from the other vendor's.
///
/// Only this crate and the backend can reach it, and they give it only its own handles.
///
/// # Safety
/// The calls have the meanings that [`Calls`] gives them, and each method does what it says.
pub unsafe trait Vendor: ModuleVendor + Debug + Send + Sync + 'static {
    /// The name by which the backend is selected.
    fn backend(&self) -> &'static str;

    /// The shared part of the backend's table.
    fn calls(&self) -> &Calls;

    /// The vendor's name for a status.
    fn status_name(&self, status: Status) -> &'static str;

    /// What lies behind a status, where its name would leave a user guessing.
    fn cause(&self, status: Status) -> Option<&'static str>;

    /// Takes a failure of ours out of the thread's last error, on a driver that keeps one.
    fn clear_last_error(&self, _status: Status) {}

    /// Describes a device without touching it.
    fn describe(&self, device: c_int) -> Result<Description>;

    /// The size of the cache that [`Stream::flush_l2`](gputick_core::Stream::flush_l2) must evict.
    fn cache_bytes(&self, device: &GpuDevice) -> Result<usize>;

    /// The rate of the clock that kernels read.
    fn ticks_per_second(&self, device: &GpuDevice) -> Result<u64>;

    /// Opens the context that the process shares on a device. It stays open for good.
    fn open(&self, device: &GpuDevice) -> Result<RawContext>;

    /// A number that no other context has had, from a driver that gives one. It fails for a context
    /// that was destroyed.
    fn context_id(&self, _context: RawContext, _operation: &'static str) -> Result<Option<u64>> {
        Ok(None)
    }

    /// Makes a context current on this thread. Unless it already was, the result is for
    /// [`leave`](Self::leave).
    fn enter(&self, context: &GpuContext, operation: &'static str) -> Result<Option<c_int>>;

    /// Undoes [`enter`](Self::enter), on the same thread.
    fn leave(&self, entered: c_int);

    /// The context of a stream.
    ///
    /// # Safety
    /// `stream` is live, and is not a default stream.
    unsafe fn stream_context(&'static self, stream: RawStream) -> Result<GpuContext>;

    /// Creates a stream with no implicit ordering. `for_clock` says that only probes will use it.
    fn create_stream(&self, context: &GpuContext, for_clock: bool) -> Result<RawStream>;

    /// Destroys a stream, now or later, without waiting for its work.
    ///
    /// # Safety
    /// The stream is ours, and this is its last use.
    unsafe fn destroy_stream(&self, stream: RawStream);

    /// Creates an event.
    fn create_event(&self, context: &GpuContext, options: EventOptions) -> Result<RawEvent>;

    /// Does what must come before `event` is recorded on `stream`.
    fn before_record(&self, _stream: &GpuStream, _event: &GpuEvent) -> Result<()> {
        Ok(())
    }

    /// Whether making a stream wait for `event` can and should be left out.
    fn skips_wait_for(&self, _event: &GpuEvent) -> bool {
        false
    }

    /// Success once a recorded event has completed, and "not ready" before. It breaks no capture.
    fn query_event(&self, event: &GpuEvent) -> Status;

    /// **Blocks** until a recorded event has completed. It breaks no capture.
    fn wait_for_event(&self, event: &GpuEvent) -> Status;

    /// The source of the kernels behind `spin`, `gate` and `flush_l2`, which are:
    ///
    /// | Kernel, whose parameters are all `u64` | Does |
    /// |---|---|
    /// | `gputick_spin(ticks)` | Runs for that long. |
    /// | `gputick_gate(slot, ticket, ticks)` | Runs until the `u64` at `slot` is at least `ticket`. If that takes longer than `ticks`, it stores `ticket` in the next `u64` and ends. |
    /// | `gputick_flush(address)` | Thread `i` reads the `i`th 16 bytes. Writing would leave dirty lines, and the next kernel would pay for their write-back. |
    fn ability_source(&self) -> &'static str;

    /// Its part in timing graphs, on a driver that has the calls.
    fn graphs(&self) -> Option<&dyn GraphVendor> {
        None
    }
}

/// The driver in a backend's `slot`, which `start` starts unless it has. A failure is not remembered,
/// since the program may yet load the library itself. Threads that race may each call `start`.
///
/// # Errors
/// Those of `start`, or [`Forked`](gputick_core::ErrorKind::Forked) if a parent process started it.
pub fn start_once<V>(
    slot: &'static OnceLock<ProcessLocal<V>>,
    operation: &'static str,
    start: impl FnOnce() -> Result<V>,
) -> Result<&'static V> {
    if let Some(started) = slot.get() {
        return started.get(operation);
    }
    let started = ProcessLocal::new(start()?);
    slot.get_or_init(|| started).get(operation)
}
