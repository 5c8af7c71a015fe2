//! Making and destroying streams.

use std::ffi::c_uint;

use gputick_core::Result;
use gputick_driver::{GpuContext, RawStream, Status, Vendor, relaxed};
use parking_lot::Mutex;

use crate::vendor::Hip;

const NON_BLOCKING: c_uint = 1;

/// The state that the runtime's quirks about streams call for.
#[derive(Debug, Default)]
pub(crate) struct Streams {
    /// Dropped while busy. Destroying one would wait for it.
    dropped: Mutex<Vec<RawStream>>,
}

impl Hip {
    pub(crate) fn new_stream(&self, context: &GpuContext, _for_clock: bool) -> Result<RawStream> {
        // SAFETY: the output is valid.
        let stream = context.create("create a stream", |calls, out| unsafe {
            calls.stream_create(out, NON_BLOCKING)
        })?;
        self.destroy_idle_streams();
        Ok(stream)
    }

    /// # Safety
    /// The stream is ours, and this is its last use.
    pub(crate) unsafe fn drop_stream(&self, stream: RawStream) {
        self.streams.dropped.lock().push(stream);
        self.destroy_idle_streams();
    }

    fn destroy_idle_streams(&self) {
        let mut streams = std::mem::take(&mut *self.streams.dropped.lock());
        // SAFETY: each stream is ours, and leaves the list as it is destroyed.
        streams.retain(|&stream| unsafe {
            let busy = relaxed(self, || self.own().hipStreamQuery(stream)) == Status::NOT_READY;
            if !busy {
                self.clear_last_error(self.calls().stream_destroy(stream));
            }
            busy
        });
        self.streams.dropped.lock().append(&mut streams);
    }
}
