use std::ffi::c_void;
use std::{ptr, slice};

use cust::sys::CUdeviceptr;
use gputick_core::Result;
use gputick_core::backend::kit::{CopyFence, check_allocation};

use crate::status::Status;
use crate::{CudaContext, CudaEvent, CudaStream, driver};

const COPY: &str = "copy a buffer";
const FREE: &str = "free memory";

/// Device memory. Dropping it waits for the device.
#[derive(Debug)]
pub struct DeviceBuffer {
    address: CUdeviceptr,
    bytes: usize,
    context: CudaContext,
}

impl DeviceBuffer {
    /// Allocates `bytes` of unspecified content.
    ///
    /// # Errors
    /// For zero bytes, or more than the device has free.
    pub fn new(context: &CudaContext, bytes: usize) -> Result<Self> {
        Ok(Self {
            address: allocate_device(context, bytes)?,
            bytes,
            context: context.clone(),
        })
    }

    /// The address to hand to a kernel.
    pub fn address(&self) -> u64 {
        self.address
    }
}

impl Drop for DeviceBuffer {
    fn drop(&mut self) {
        // SAFETY: the memory is ours, and the driver lets work that uses it finish first.
        let free = || unsafe { driver::cuMemFree_v2(self.address) }.check(FREE);
        self.context.run(FREE, free).ok();
    }
}

/// Pinned host memory, which the device copies without the host's help. Dropping it waits for the
/// device.
#[derive(Debug)]
pub struct HostBuffer {
    memory: *mut c_void,
    bytes: usize,
    fence: CopyFence<CudaEvent>,
    context: CudaContext,
}

// SAFETY: the buffer owns its memory, which any thread may use and free.
unsafe impl Send for HostBuffer {}
// SAFETY: every use of the memory takes `&mut self`.
unsafe impl Sync for HostBuffer {}

impl HostBuffer {
    /// Allocates `bytes` of zeros.
    ///
    /// # Errors
    /// For zero bytes, or more than can be pinned.
    pub fn new(context: &CudaContext, bytes: usize) -> Result<Self> {
        Ok(Self {
            fence: CopyFence::new(context)?,
            memory: allocate_host(context, bytes, 0)?,
            bytes,
            context: context.clone(),
        })
    }

    /// **Blocks** until the buffer's copies have completed, and gives its bytes.
    ///
    /// # Errors
    /// When a copy or the device failed.
    pub fn contents(&mut self) -> Result<&mut [u8]> {
        self.fence.wait()?;
        // SAFETY: the memory is initialized, no copy is using it, and none can start while it is lent.
        Ok(unsafe { slice::from_raw_parts_mut(self.memory.cast(), self.bytes) })
    }

    /// Enqueues a copy of the whole buffer to `device`.
    ///
    /// # Errors
    /// Those of [`CopyFence::enqueue`].
    pub fn upload(&mut self, stream: &CudaStream, device: &DeviceBuffer) -> Result<()> {
        // SAFETY: `copy` sees that both buffers are that long, and keeps the host out of this one.
        self.copy(stream, device, |host, bytes| unsafe {
            driver::cuMemcpyHtoDAsync_v2(device.address, host, bytes, stream.as_raw())
        })
    }

    /// Enqueues a copy of `device` over the whole buffer.
    ///
    /// # Errors
    /// Those of [`CopyFence::enqueue`].
    pub fn download(&mut self, stream: &CudaStream, device: &DeviceBuffer) -> Result<()> {
        // SAFETY: `copy` sees that both buffers are that long, and keeps the host out of this one.
        self.copy(stream, device, |host, bytes| unsafe {
            driver::cuMemcpyDtoHAsync_v2(host, device.address, bytes, stream.as_raw())
        })
    }

    fn copy(
        &mut self,
        stream: &CudaStream,
        device: &DeviceBuffer,
        call: impl FnOnce(*mut c_void, usize) -> Status,
    ) -> Result<()> {
        self.fence
            .enqueue(stream, self.bytes, (device.bytes, &device.context), || {
                let _entered = self.context.enter_to(COPY)?;
                call(self.memory, self.bytes).check(COPY)
            })
    }
}

impl Drop for HostBuffer {
    fn drop(&mut self) {
        // Memory that a copy may still be using is left to the context.
        if self.fence.wait().is_ok() {
            // SAFETY: the memory is ours, and nothing is using it.
            let free = || unsafe { driver::cuMemFreeHost(self.memory) }.check(FREE);
            self.context.run(FREE, free).ok();
        }
    }
}

pub(crate) fn allocate_device(context: &CudaContext, bytes: usize) -> Result<CUdeviceptr> {
    check_allocation(bytes)?;
    // SAFETY: the output is valid.
    let allocate = |out| unsafe { driver::cuMemAlloc_v2(out, bytes) };
    let address = context.create(0, "allocate device memory", allocate);
    address.map_err(|error| error.with_detail(format!("{bytes} bytes")))
}

/// Pinned and zeroed memory.
pub(crate) fn allocate_host(
    context: &CudaContext,
    bytes: usize,
    flags: u32,
) -> Result<*mut c_void> {
    check_allocation(bytes)?;
    // SAFETY: the output is valid.
    let allocate = |out| unsafe { driver::cuMemHostAlloc(out, bytes, flags) };
    let memory = context.create(ptr::null_mut(), "pin host memory", allocate);
    let memory = memory.map_err(|error| error.with_detail(format!("{bytes} bytes")))?;
    // SAFETY: the allocation is that long.
    unsafe { memory.cast::<u8>().write_bytes(0, bytes) };
    Ok(memory)
}
