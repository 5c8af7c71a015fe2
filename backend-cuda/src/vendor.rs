//! What CUDA does its own way.

use std::ffi::{CStr, c_int, c_uint};
use std::ptr;
use std::sync::OnceLock;
use std::time::Duration;

use gputick_core::backend::{ProcessLocal, Quirks};
use gputick_core::{Error, ErrorKind, EventOptions, Result};
use gputick_driver::{
    Calls, Description, GpuContext, GpuDevice, GpuEvent, GraphVendor, Library, Owner, RawContext,
    RawEvent, RawStream, Status, Vendor, output, relaxed, start_once,
};

use crate::table::{OwnCalls, Table};

const ATTACH: &str = "attach to a CUDA context";

const L2_CACHE_SIZE: c_int = 38;
const COMPUTE_CAPABILITY_MAJOR: c_int = 75;
const COMPUTE_CAPABILITY_MINOR: c_int = 76;
const STREAM_NON_BLOCKING: c_uint = 1;
const EVENT_BLOCKING_SYNC: c_uint = 1;
const EVENT_DISABLE_TIMING: c_uint = 2;

/// The started driver.
#[derive(Debug)]
pub(crate) struct Cuda {
    table: Table,
    version: c_int,
}

impl Cuda {
    /// Starts the driver, which touches no GPU. Every way into this backend passes here first.
    pub(crate) fn get(operation: &'static str) -> Result<&'static Self> {
        static CUDA: OnceLock<ProcessLocal<Cuda>> = OnceLock::new();

        start_once(&CUDA, operation, || {
            // SAFETY: NVIDIA's library starts nothing until it is called.
            let library = unsafe { Library::find("libcuda", &["libcuda.so.1".into()]) }?;
            let mut cuda = Self {
                table: Table::new(&library)?,
                version: 0,
            };
            // SAFETY: the output is valid.
            unsafe {
                cuda.own().cuInit(0).check(&cuda, operation)?;
                cuda.version = output(&cuda, operation, |out| cuda.calls().version(out))?;
            }
            cuda.table.add_optional(&library, cuda.version);
            Ok(cuda)
        })
    }

    pub(crate) fn own(&self) -> &OwnCalls {
        &self.table.own
    }

    /// # Safety
    /// `raw` is null, or as [`GpuContext::borrow`] asks.
    pub(crate) unsafe fn borrow_context(
        raw: RawContext,
        owner: Option<Owner>,
    ) -> Result<GpuContext> {
        if raw.0.is_null() {
            return Err(Error::new(ErrorKind::InvalidArgument, ATTACH).with_detail("it is null"));
        }
        let cuda = Self::get(ATTACH)?;
        // SAFETY: the caller vouches for the context, and the output is valid.
        unsafe {
            cuda.own().cuCtxPushCurrent_v2(raw).check(cuda, ATTACH)?;
            let device = output(cuda, ATTACH, |out| cuda.own().cuCtxGetDevice(out));
            cuda.leave(0);
            GpuContext::borrow(GpuDevice::new(cuda, device?)?, raw, owner)
        }
    }

    /// Querying an event that was recorded into a capture breaks that capture, in any mode.
    fn unless_captured(&self, event: &GpuEvent, call: impl FnOnce() -> Status) -> Status {
        match event.status_by_elapsed_time() {
            Status::CAPTURED_EVENT => Status::CAPTURED_EVENT,
            _ => relaxed(self, call),
        }
    }
}

// SAFETY: the table gives each call its function in NVIDIA's header.
unsafe impl Vendor for Cuda {
    fn backend(&self) -> &'static str {
        "cuda"
    }

    fn calls(&self) -> &Calls {
        &self.table.shared
    }

    fn status_name(&self, status: Status) -> &'static str {
        // Polling meets this one all the time, so the driver is not asked.
        if status == Status::NOT_READY {
            return "CUDA_ERROR_NOT_READY";
        }
        let mut name = ptr::null();
        // SAFETY: the output is valid, and gets null or a static string.
        let name = unsafe {
            self.own().cuGetErrorName(status, &raw mut name);
            (!name.is_null()).then(|| CStr::from_ptr(name).to_str().ok())
        };
        name.flatten()
            .unwrap_or("a status that the driver does not name")
    }

    fn cause(&self, status: Status) -> Option<&'static str> {
        Some(match status.0 {
            34 => "libcuda is the toolkit's stub",
            46 => "the GPU is in exclusive use, or its compute mode forbids use",
            102 => "the GPU has no licence",
            802 => "the system is not ready, as when the fabric manager is down",
            803 | 804 => "libcuda does not match the kernel's driver",
            805 => "MPS's control daemon or server cannot be reached",
            806 => "a call to the MPS server failed",
            807 => "the MPS server is not ready for new clients",
            808 | 809 => "the MPS server has no room for another client",
            _ => return None,
        })
    }

    fn describe(&self, device: c_int) -> Result<Description> {
        let major = GpuDevice::attribute(self, device, COMPUTE_CAPABILITY_MAJOR)?;
        let minor = GpuDevice::attribute(self, device, COMPUTE_CAPABILITY_MINOR)?;
        Ok(Description {
            driver_version: (self.version / 1_000, self.version % 1_000 / 10),
            generation: (major, minor),
            quirks: Quirks::new(Duration::from_nanos(if major >= 9 { 32 } else { 1_024 })),
        })
    }

    fn cache_bytes(&self, device: &GpuDevice) -> Result<usize> {
        Ok(GpuDevice::attribute(self, device.as_raw(), L2_CACHE_SIZE)? as usize)
    }

    fn ticks_per_second(&self, _: &GpuDevice) -> Result<u64> {
        Ok(1_000_000_000)
    }

    fn open(&self, device: &GpuDevice) -> Result<RawContext> {
        output(self, "open a CUDA context", |out| {
            // SAFETY: the output is valid.
            relaxed(self, || unsafe {
                self.own().cuDevicePrimaryCtxRetain(out, device.as_raw())
            })
        })
    }

    fn context_id(&self, context: RawContext, operation: &'static str) -> Result<Option<u64>> {
        // SAFETY: the output is valid, and the driver answers for a destroyed context with an error.
        let ask = |out| unsafe { self.own().cuCtxGetId(context, out) };
        let has_ids = self.own().cuCtxGetId.is_some();
        has_ids.then(|| output(self, operation, ask)).transpose()
    }

    fn enter(&self, context: &GpuContext, operation: &'static str) -> Result<Option<c_int>> {
        // SAFETY: the output is valid, and the context is live.
        unsafe {
            if output(self, operation, |out| self.own().cuCtxGetCurrent(out))? == context.as_raw() {
                return Ok(None);
            }
            self.own()
                .cuCtxPushCurrent_v2(context.as_raw())
                .check(self, operation)?;
        }
        // The driver's own stack remembers what to go back to.
        Ok(Some(0))
    }

    fn leave(&self, _: c_int) {
        let mut popped = RawContext::default();
        // SAFETY: the output is valid, and this is the thread that pushed.
        unsafe { self.own().cuCtxPopCurrent_v2(&raw mut popped) };
    }

    unsafe fn stream_context(&'static self, stream: RawStream) -> Result<GpuContext> {
        let mut green = ptr::null_mut();
        // SAFETY: the caller vouches for the stream and its context, and the outputs are valid.
        unsafe {
            let mut ask = |out| match self.own().cuStreamGetCtx_v2(stream, out, &raw mut green) {
                Status::NOT_SUPPORTED => self.own().cuStreamGetCtx(stream, out),
                status => status,
            };
            let raw = output(self, "attach to a stream", |out| relaxed(self, || ask(out)));
            Self::borrow_context(raw?, None)
        }
    }

    fn create_stream(&self, context: &GpuContext, _: bool) -> Result<RawStream> {
        // SAFETY: the output is valid.
        context.create("create a stream", |_, out| unsafe {
            self.own().cuStreamCreate(out, STREAM_NON_BLOCKING)
        })
    }

    unsafe fn destroy_stream(&self, stream: RawStream) {
        // SAFETY: the caller's promise is the same.
        unsafe { self.calls().stream_destroy(stream) };
    }

    fn create_event(&self, context: &GpuContext, options: EventOptions) -> Result<RawEvent> {
        let flag = |wanted, flag| if wanted { flag } else { 0 };
        let flags = flag(!options.timing, EVENT_DISABLE_TIMING)
            | flag(options.blocking_wait, EVENT_BLOCKING_SYNC);
        // SAFETY: the output is valid.
        context.create("create an event", |calls, out| unsafe {
            calls.event_create(out, flags)
        })
    }

    fn query_event(&self, event: &GpuEvent) -> Status {
        // SAFETY: the event is live.
        self.unless_captured(event, || unsafe {
            self.calls().event_query(event.as_raw())
        })
    }

    fn wait_for_event(&self, event: &GpuEvent) -> Status {
        // SAFETY: the event is live.
        self.unless_captured(event, || unsafe {
            self.own().cuEventSynchronize(event.as_raw())
        })
    }

    fn ability_source(&self) -> &'static str {
        include_str!("abilities.ptx")
    }

    fn graphs(&self) -> Option<&dyn GraphVendor> {
        self.own().cuGraphAddKernelNode_v2.is_some().then_some(self)
    }
}
