use std::ffi::c_void;
use std::slice;

use gputick_core::Result;
use gputick_core::backend::kit::{CopyFence, check_allocation};
use hip_runtime_sys::hipStream_t;

use crate::status::Status;
use crate::{HipContext, HipEvent, HipStream, runtime};

/// Memory from the runtime, and the call that gives it back.
#[derive(Debug)]
pub(crate) struct Allocation {
    pub(crate) start: *mut c_void,
    bytes: usize,
    free: Option<unsafe fn(*mut c_void) -> Status>,
    context: HipContext,
}

// SAFETY: any thread may use and free the memory, and only `&mut` methods touch it from the host.
unsafe impl Send for Allocation {}
// SAFETY: as above.
unsafe impl Sync for Allocation {}

impl Allocation {
    pub(crate) fn on_device(context: &HipContext, bytes: usize) -> Result<Self> {
        // SAFETY: the output is valid.
        let allocate = |out| unsafe { runtime::hipMalloc(out, bytes) };
        Self::new(
            context,
            bytes,
            "allocate device memory",
            allocate,
            runtime::hipFree,
        )
    }

    /// Pinned and zeroed memory.
    pub(crate) fn on_host(context: &HipContext, bytes: usize, flags: u32) -> Result<Self> {
        // SAFETY: the output is valid.
        let allocate = |out| unsafe { runtime::hipHostMalloc(out, bytes, flags) };
        let pinned = Self::new(
            context,
            bytes,
            "pin host memory",
            allocate,
            runtime::hipHostFree,
        )?;
        // SAFETY: the allocation is that long.
        unsafe { pinned.start.cast::<u8>().write_bytes(0, bytes) };
        Ok(pinned)
    }

    /// Leaves the memory allocated for the life of the process.
    pub(crate) fn leak(&mut self) -> *mut c_void {
        self.free = None;
        self.start
    }

    fn new(
        context: &HipContext,
        bytes: usize,
        operation: &'static str,
        allocate: impl FnOnce(*mut *mut c_void) -> Status,
        free: unsafe fn(*mut c_void) -> Status,
    ) -> Result<Self> {
        check_allocation(bytes)?;
        let start = context.create(operation, allocate);
        Ok(Self {
            start: start.map_err(|error| error.with_detail(format!("{bytes} bytes")))?,
            bytes,
            free: Some(free),
            context: context.clone(),
        })
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        if let Some(free) = self.free {
            // SAFETY: the memory is ours, and the runtime waits for the device before it frees it.
            let free = || unsafe { free(self.start) };
            self.context.call_relaxed("free memory", free).ok();
        }
    }
}

/// Device memory. Dropping it waits for the device.
#[derive(Debug)]
pub struct DeviceBuffer(Allocation);

impl DeviceBuffer {
    /// Allocates `bytes` of unspecified content.
    ///
    /// # Errors
    /// For zero bytes, or more than the device has free.
    pub fn new(context: &HipContext, bytes: usize) -> Result<Self> {
        Allocation::on_device(context, bytes).map(Self)
    }

    /// The address to hand to a kernel.
    pub fn address(&self) -> u64 {
        self.0.start.expose_provenance() as u64
    }
}

/// Pinned host memory, which the device copies without the host's help. Dropping it waits for the
/// device.
#[derive(Debug)]
pub struct HostBuffer {
    memory: Allocation,
    fence: CopyFence<HipEvent>,
}

type CopyCall = unsafe fn(*mut c_void, *mut c_void, usize, hipStream_t) -> Status;

impl HostBuffer {
    /// Allocates `bytes` of zeros.
    ///
    /// # Errors
    /// For zero bytes, or more than can be pinned.
    pub fn new(context: &HipContext, bytes: usize) -> Result<Self> {
        Ok(Self {
            memory: Allocation::on_host(context, bytes, 0)?,
            fence: CopyFence::new(context)?,
        })
    }

    /// **Blocks** until the buffer's copies have completed, and gives its bytes.
    ///
    /// # Errors
    /// When a copy or the device failed.
    pub fn contents(&mut self) -> Result<&mut [u8]> {
        self.fence.wait()?;
        // SAFETY: the memory is initialized, no copy is using it, and none can start while it is lent.
        Ok(unsafe { slice::from_raw_parts_mut(self.memory.start.cast(), self.memory.bytes) })
    }

    /// Enqueues a copy of the whole buffer to `device`.
    ///
    /// # Errors
    /// Those of [`CopyFence::enqueue`].
    pub fn upload(&mut self, stream: &HipStream, device: &DeviceBuffer) -> Result<()> {
        let ends = [device.0.start, self.memory.start];
        self.copy(stream, device, runtime::hipMemcpyHtoDAsync, ends)
    }

    /// Enqueues a copy of `device` over the whole buffer.
    ///
    /// # Errors
    /// Those of [`CopyFence::enqueue`].
    pub fn download(&mut self, stream: &HipStream, device: &DeviceBuffer) -> Result<()> {
        let ends = [self.memory.start, device.0.start];
        self.copy(stream, device, runtime::hipMemcpyDtoHAsync, ends)
    }

    fn copy(
        &mut self,
        stream: &HipStream,
        device: &DeviceBuffer,
        call: CopyCall,
        [to, from]: [*mut c_void; 2],
    ) -> Result<()> {
        let bytes = self.memory.bytes;
        // SAFETY: both buffers are that long, and the fence keeps the host out of this one.
        let call = || unsafe { call(to, from, bytes, stream.as_raw()) };
        let enqueue = || stream.context().call("copy a buffer", call);
        self.fence
            .enqueue(stream, bytes, (device.0.bytes, &device.0.context), enqueue)
    }
}
