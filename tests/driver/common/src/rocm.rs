//! What AMD's runtime does beyond CUDA's driver, release by release, as its source has it.

use std::collections::{HashMap, HashSet};
use std::ffi::c_void;

use gputick_core::EventOptions;
use gputick_mock::CaptureMode;
use gputick_mock::driver::{CaptureStatus, EventId, StreamId};

use crate::{Age, Handle, Machine, Result, Status, Vendor};

/// A command that is not a marker flushes a batch that has grown past this.
const BATCH_LIMIT: u64 = 1_000;

/// What `hipStreamAddCallback` takes.
pub type Callback = extern "C" fn(Handle, i32, *mut c_void);

#[derive(Debug, Default)]
pub(crate) struct Rocm {
    /// Where each event was last recorded. The runtime keeps a bare pointer.
    last_streams: HashMap<EventId, StreamId>,
    /// The markers of each stream that wait for a flush to be freed.
    batches: HashMap<StreamId, u64>,
    pub(crate) unfenced: HashSet<EventId>,
    /// The records that flushed L2.
    pub(crate) fences: u64,
}

impl Rocm {
    pub(crate) fn unflushed_markers(&self) -> u64 {
        self.batches.values().sum()
    }
}

impl Machine {
    /// Whether this is ROCm 6.3, which leaks markers and trips over an event's last stream.
    fn is_rocm_6(&self) -> bool {
        (self.vendor, self.age) == (Vendor::Hip, Age::Current)
    }

    pub(crate) fn note_record(&self, event: EventId, stream: StreamId) {
        if self.vendor == Vendor::Hip {
            let mut rocm = self.rocm.lock();
            rocm.last_streams.insert(event, stream);
            rocm.fences += u64::from(!rocm.unfenced.contains(&event));
            *rocm.batches.entry(stream).or_default() += u64::from(self.is_rocm_6());
        }
    }

    pub(crate) fn note_launch(&self, stream: StreamId) {
        if let Some(batch) = self
            .rocm
            .lock()
            .batches
            .get_mut(&stream)
            .filter(|it| **it > BATCH_LIMIT)
        {
            *batch = 0;
        }
    }

    /// Frees a stream's markers, and says whether it had any.
    pub(crate) fn flush_batch(&self, stream: StreamId) -> bool {
        self.rocm
            .lock()
            .batches
            .remove(&stream)
            .is_some_and(|markers| markers > 0)
    }

    /// Destroys an event.
    pub fn destroy_event(&self, event: Handle) -> Result<()> {
        let event = event.key()?;
        self.rocm.lock().last_streams.remove(&event);
        self.rocm.lock().unfenced.remove(&event);
        self.driver().destroy_event(event)
    }

    /// Enqueues a callback, which flushes the stream's batch. It is called straight away.
    pub fn add_callback(
        &self,
        stream: Handle,
        callback: Callback,
        data: *mut c_void,
    ) -> Result<()> {
        let id = self.stream(stream)?;
        self.enqueue_marker(id)?;
        self.flush_batch(id);
        callback(stream, 0, data);
        Ok(())
    }

    /// What `hipStreamDestroy` does first. The marker can lie behind another stream's work.
    pub(crate) fn finish_stream(&self, stream: StreamId) -> Result<()> {
        if self.flush_batch(stream) {
            self.enqueue_marker(stream)?;
        }
        self.driver()
            .synchronize_stream(stream, CaptureMode::Relaxed)
    }

    fn enqueue_marker(&self, stream: StreamId) -> Result<()> {
        let driver = self.driver();
        let marker =
            driver.create_event(driver.describe_stream(stream)?.0, EventOptions::default())?;
        let recorded = driver.record(stream, marker);
        driver.destroy_event(marker).and(recorded)
    }

    /// From ROCm 6.2, a query or a stream's wait reads the event's last stream unchecked. This gives
    /// that stream if it has since begun a capture, on a release that minds.
    pub(crate) fn capturing_last_stream(&self, event: EventId) -> Option<StreamId> {
        let stream = self.rocm.lock().last_streams.get(&event).copied();
        let stream = stream.filter(|_| self.age.is_recent())?;
        if self.driver().describe_stream(stream) == Err(Status::INVALID_HANDLE) {
            eprintln!("simulated driver: the event's last stream was destroyed");
            std::process::abort();
        }
        let capturing = self.driver().capture_status(stream) == Ok(CaptureStatus::Active);
        let recorded_before = self.driver().recording(event).is_some();
        (self.is_rocm_6() && capturing && recorded_before).then_some(stream)
    }

    /// Before ROCm 7, a kernel's fault ends the process.
    pub(crate) fn abort_on_fault(&self) {
        if self.vendor == Vendor::Hip && self.age != Age::Newest {
            eprintln!("simulated driver: memory access fault by the GPU");
            std::process::abort();
        }
    }
}
