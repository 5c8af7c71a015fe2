//! Streams and events. Both vendors give the flags here the same values.

use std::ffi::{c_int, c_uint};

use gputick_core::EventOptions;
use gputick_mock::driver::{CaptureStatus, ContextId, Reading, StreamId};

use crate::thread::capture_mode;
use crate::{Age, Handle, Machine, Out, Result, Status, Vendor, put};

const LEGACY: Handle = Handle(1);
const PER_THREAD: Handle = Handle(2);
const NON_BLOCKING: c_uint = 1;

const BLOCKING_SYNC: c_uint = 1;
const DISABLE_TIMING: c_uint = 2;
/// HIP's alone, and newer than ROCm 5.2.
const DISABLE_SYSTEM_FENCE: c_uint = 0x2000_0000;

impl Machine {
    /// The stream that a handle names on the calling thread.
    pub(crate) fn stream(&self, stream: Handle) -> Result<StreamId> {
        match stream {
            Handle::NULL | LEGACY => self.driver().null_stream(self.current()?),
            PER_THREAD => self.driver().per_thread_stream(self.current()?),
            created => created.key(),
        }
    }

    /// Creates a stream in the current context.
    pub fn create_stream(&self, out: Out<'_, Handle>, flags: c_uint) -> Result<()> {
        if out.is_none() || flags & !NON_BLOCKING != 0 {
            return Err(Status::INVALID_VALUE);
        }
        let stream = self
            .driver()
            .create_stream(self.current()?, flags != NON_BLOCKING)?;
        put(out, Handle::of(stream))
    }

    /// Creates a stream of the highest priority in the current context.
    pub fn create_priority_stream(&self, out: Out<'_, Handle>) -> Result<()> {
        put(
            out,
            Handle::of(self.driver().create_priority_stream(self.current()?)?),
        )
    }

    /// Destroys a stream. HIP waits for it first.
    pub fn destroy_stream(&self, stream: Handle) -> Result<()> {
        let stream = stream.key()?;
        if self.vendor == Vendor::Hip {
            // A stream whose work failed is destroyed all the same.
            let _ = self.finish_stream(stream);
        }
        self.driver().destroy_stream(stream)
    }

    /// The context of a stream.
    pub fn stream_context(&self, stream: Handle) -> Result<ContextId> {
        Ok(self.driver().describe_stream(self.stream(stream)?)?.0)
    }

    /// The flags that a stream was made with.
    pub fn stream_flags(&self, stream: Handle) -> Result<c_uint> {
        let (_, blocking) = self.driver().describe_stream(self.stream(stream)?)?;
        Ok(if blocking { 0 } else { NON_BLOCKING })
    }

    /// Succeeds if a stream is done.
    pub fn query_stream(&self, stream: Handle) -> Result<()> {
        self.driver()
            .query_stream(self.stream(stream)?, capture_mode())
    }

    /// Blocks until a stream is done.
    pub fn synchronize_stream(&self, stream: Handle) -> Result<()> {
        let stream = self.stream(stream)?;
        self.flush_batch(stream);
        self.driver().synchronize_stream(stream, capture_mode())
    }

    /// Makes a stream wait for an event.
    pub fn wait_event(&self, stream: Handle, event: Handle, flags: c_uint) -> Result<()> {
        if flags != 0 {
            return Err(Status::INVALID_VALUE);
        }
        if self.capturing_last_stream(event.key()?).is_some() {
            return Err(Status::CAPTURE_ISOLATION);
        }
        self.driver().wait_event(self.stream(stream)?, event.key()?)
    }

    /// Whether a stream is capturing.
    pub fn capture_status(&self, stream: Handle) -> Result<c_int> {
        Ok(match self.driver().capture_status(self.stream(stream)?)? {
            CaptureStatus::None => 0,
            CaptureStatus::Active => 1,
            CaptureStatus::Broken => 2,
        })
    }

    /// Creates an event in the current context.
    pub fn create_event(&self, out: Out<'_, Handle>, flags: c_uint) -> Result<()> {
        let known = match (self.vendor, self.age) {
            (Vendor::Hip, Age::Newest | Age::Current) => {
                BLOCKING_SYNC | DISABLE_TIMING | DISABLE_SYSTEM_FENCE
            }
            _ => BLOCKING_SYNC | DISABLE_TIMING,
        };
        if out.is_none() || flags & !known != 0 {
            return Err(Status::INVALID_VALUE);
        }
        let options = EventOptions {
            timing: flags & DISABLE_TIMING == 0,
            blocking_wait: flags & BLOCKING_SYNC != 0,
            fence: flags & DISABLE_SYSTEM_FENCE == 0,
        };
        let event = self.driver().create_event(self.current()?, options)?;
        if !options.fence {
            self.rocm.lock().unfenced.insert(event);
        }
        put(out, Handle::of(event))
    }

    /// Records an event.
    pub fn record(&self, event: Handle, stream: Handle) -> Result<()> {
        let (event, stream) = (event.key()?, self.stream(stream)?);
        self.driver().record(stream, event)?;
        self.note_record(event, stream);
        Ok(())
    }

    /// Succeeds if an event is complete.
    pub fn query_event(&self, event: Handle) -> Result<()> {
        if let Some(stream) = self.capturing_last_stream(event.key()?) {
            // This breaks the capture, in any mode.
            return self.driver().query_stream(stream, capture_mode());
        }
        self.driver().query_event(event.key()?, capture_mode())
    }

    /// Blocks until an event is complete.
    pub fn synchronize_event(&self, event: Handle) -> Result<()> {
        self.driver()
            .synchronize_event(event.key()?, capture_mode())
    }

    /// The milliseconds between two events.
    pub fn elapsed(&self, start: Handle, end: Handle) -> Result<f32> {
        Ok(match self.driver().elapsed(start.key()?, end.key()?)? {
            Reading::Millis(millis) => millis,
            Reading::Nanos(nanos) => nanos as f32 / 1e6,
        })
    }
}
