//! Making, flushing and destroying streams.
//!
//! From ROCm 6.3 a marker stays in its stream's *batch* until that is flushed. Launches flush it now
//! and then, but markers never do. Waiting for the stream would; a callback does it with no wait.

use std::ffi::{c_int, c_uint, c_void};
use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};

use gputick_core::Result;
use gputick_driver::{GpuContext, GpuStream, RawStream, Status, Vendor, relaxed};

use crate::vendor::Hip;

const NON_BLOCKING: c_uint = 1;
const HIGH_PRIORITY: c_int = -1;
const PROBES_IN_A_BATCH: u32 = 512;
/// A callback holds its stream for a moment, so other streams get one seldom. The number is prime,
/// so that streams which take turns all get theirs.
const MARKERS_IN_A_BATCH: u32 = 16_381;
/// ROCm 6.3 to 7.2.
const KEEPS_MARKERS: Range<c_int> = 60_300_000..70_300_000;
/// How long a drop polls for its own flush, which on a free hardware queue takes far less.
const FLUSH_PATIENCE: Duration = Duration::from_micros(200);

impl Hip {
    /// Each priority has four hardware queues. At the program's own priority, the clock's stream
    /// would push two of the program's onto one.
    pub(crate) fn new_stream(&self, context: &GpuContext, for_clock: bool) -> Result<RawStream> {
        self.destroy_idle_streams();
        let priority = if for_clock { HIGH_PRIORITY } else { 0 };
        // SAFETY: the output is valid.
        context.create("create a stream", |_, out| unsafe {
            self.own()
                .hipStreamCreateWithPriority(out, NON_BLOCKING, priority)
        })
    }

    /// Counts a marker, and now and then flushes its stream, which may never have a launch.
    pub(crate) fn bound_batch(&self, stream: &GpuStream) -> Result<()> {
        // One count for all, since a program can attach to the same stream many times.
        static MARKERS: AtomicU32 = AtomicU32::new(0);

        let is_due = if let Some(probes) = stream.count_probe() {
            probes % PROBES_IN_A_BATCH == PROBES_IN_A_BATCH - 1
        } else {
            KEEPS_MARKERS.contains(&self.version)
                && MARKERS.fetch_add(1, Relaxed) % MARKERS_IN_A_BATCH == MARKERS_IN_A_BATCH - 1
                && !stream.is_capturing()?
        };
        if is_due {
            // SAFETY: the stream is live.
            stream.call("free markers", |_, raw| unsafe { self.flush(raw) })?;
        }
        Ok(())
    }

    /// Destroys a stream if that will not wait, and otherwise leaves it for later. With an
    /// unflushed batch even an idle stream would wait, for whatever shares its hardware queue.
    ///
    /// # Safety
    /// The stream is ours, and this is its last use.
    pub(crate) unsafe fn drop_stream(&self, stream: RawStream) {
        // SAFETY: the stream is live.
        unsafe {
            let was_busy = self.is_busy(stream);
            self.flush(stream);
            let deadline = Instant::now() + FLUSH_PATIENCE;
            while !was_busy && self.is_busy(stream) && Instant::now() < deadline {
                std::thread::yield_now();
            }
        }
        self.dropped_streams.lock().push(stream);
        self.destroy_idle_streams();
    }

    fn destroy_idle_streams(&self) {
        let mut streams = std::mem::take(&mut *self.dropped_streams.lock());
        // SAFETY: each stream is ours, and leaves the list as it is destroyed.
        streams.retain(|&stream| unsafe {
            let busy = self.is_busy(stream);
            if !busy {
                self.clear_last_error(self.calls().stream_destroy(stream));
            }
            busy
        });
        self.dropped_streams.lock().append(&mut streams);
    }

    /// # Safety
    /// The stream is live.
    unsafe fn is_busy(&self, stream: RawStream) -> bool {
        // SAFETY: the caller's promise is the same.
        relaxed(self, || unsafe { self.own().hipStreamQuery(stream) }) == Status::NOT_READY
    }

    /// # Safety
    /// The stream is live.
    unsafe fn flush(&self, stream: RawStream) -> Status {
        extern "C" fn nothing(_: RawStream, _: Status, _: *mut c_void) {}

        if self.own().hipStreamAddCallback.is_none() {
            return Status::SUCCESS;
        }
        // SAFETY: the caller vouches for the stream.
        relaxed(self, || unsafe {
            self.own()
                .hipStreamAddCallback(stream, nothing, std::ptr::null_mut(), 0)
        })
    }
}
