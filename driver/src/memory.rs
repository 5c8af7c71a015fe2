use std::slice;

use gputick_core::{Error, ErrorKind, EventOptions, Result};

use crate::pinned::Pinned;
use crate::{Calls, GpuContext, GpuEvent, GpuStream, OnGpu, RawStream, Status};

/// Device memory. Dropping it waits for the device.
#[derive(Debug)]
pub struct DeviceBuffer {
    address: u64,
    bytes: usize,
    context: GpuContext,
}

impl DeviceBuffer {
    /// Allocates `bytes` of unspecified content.
    ///
    /// # Errors
    /// For zero bytes, more than the device has free, or a context that is not a GPU's.
    pub fn new(context: &impl OnGpu<GpuContext>, bytes: usize) -> Result<Self> {
        let context = context.on_gpu()?.clone();
        Ok(Self {
            address: allocate(&context, bytes)?,
            bytes,
            context,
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
        self.context
            .run("free memory", |calls| unsafe { calls.free(self.address) })
            .ok();
    }
}

/// Pinned host memory, which the device copies without the host's help. Dropping it waits for its
/// copies, and may wait for the device.
#[derive(Debug)]
pub struct HostBuffer {
    pages: Pinned,
    last_copy: GpuEvent,
    copying: bool,
}

impl HostBuffer {
    /// Allocates `bytes` of zeros.
    ///
    /// # Errors
    /// For zero bytes, more than can be pinned, or a context that is not a GPU's.
    pub fn new(context: &impl OnGpu<GpuContext>, bytes: usize) -> Result<Self> {
        let context = context.on_gpu()?;
        Ok(Self {
            last_copy: GpuEvent::create(context, EventOptions::UNTIMED)?,
            pages: Pinned::new(context, bytes)?,
            copying: false,
        })
    }

    /// **Blocks** until the buffer's copies have completed, and gives its bytes.
    ///
    /// # Errors
    /// When a copy or the device failed, or in a forked child.
    pub fn contents(&mut self) -> Result<&mut [u8]> {
        self.last_copy
            .context()
            .domain()
            .check_process("use a buffer")?;
        if self.copying {
            self.last_copy.wait()?;
            self.copying = false;
        }
        // SAFETY: the memory is initialized, no copy is using it, and none can start while it is lent.
        Ok(unsafe { slice::from_raw_parts_mut(self.pages.start(), self.pages.len()) })
    }

    /// Enqueues a copy of the whole buffer to `device`.
    ///
    /// # Errors
    /// [`InvalidArgument`](ErrorKind::InvalidArgument) if the buffers' lengths differ,
    /// [`WrongContext`](ErrorKind::WrongContext), [`Capturing`](ErrorKind::Capturing) since a graph
    /// could repeat the copy at any time, or a driver error.
    pub fn upload(&mut self, stream: &impl OnGpu<GpuStream>, device: &DeviceBuffer) -> Result<()> {
        let host = self.pages.start();
        // SAFETY: `copy` sees that both buffers are that long, and keeps the host out of this one.
        self.copy(stream.on_gpu()?, device, |calls, stream| unsafe {
            calls.upload(device.address, host, device.bytes, stream)
        })
    }

    /// Enqueues a copy of `device` over the whole buffer.
    ///
    /// # Errors
    /// As for [`upload`](Self::upload).
    pub fn download(
        &mut self,
        stream: &impl OnGpu<GpuStream>,
        device: &DeviceBuffer,
    ) -> Result<()> {
        let host = self.pages.start();
        // SAFETY: `copy` sees that both buffers are that long, and keeps the host out of this one.
        self.copy(stream.on_gpu()?, device, |calls, stream| unsafe {
            calls.download(host, device.address, device.bytes, stream)
        })
    }

    /// Enqueues `call` behind the buffer's earlier copies.
    fn copy(
        &mut self,
        stream: &GpuStream,
        device: &DeviceBuffer,
        call: impl FnOnce(&Calls, RawStream) -> Status,
    ) -> Result<()> {
        const OPERATION: &str = "copy a buffer";
        let (context, bytes) = (self.last_copy.context(), self.pages.len());
        if bytes != device.bytes {
            let detail = format!(
                "the host buffer has {bytes} bytes and the device buffer {}",
                device.bytes
            );
            return Err(Error::new(ErrorKind::InvalidArgument, OPERATION).with_detail(detail));
        }
        context.check_same(stream.context(), OPERATION)?;
        context.check_same(&device.context, OPERATION)?;
        if stream.is_capturing()? {
            return Err(Error::new(ErrorKind::Capturing, OPERATION));
        }
        if self.copying {
            stream.wait_event(&self.last_copy)?;
        }
        context.run(OPERATION, |calls| call(calls, stream.as_raw()))?;
        // If the record fails, so does every later wait, and the host stays out for good.
        self.copying = true;
        stream.record(&self.last_copy)
    }
}

impl Drop for HostBuffer {
    fn drop(&mut self) {
        // Memory that a copy may still be using is left alone.
        if self.contents().is_ok() {
            // SAFETY: every copy has completed, and this is the last use.
            unsafe { self.pages.unpin(self.last_copy.context()) };
        }
    }
}

/// Device memory that stays until it is freed, or its context goes.
pub(crate) fn allocate(context: &GpuContext, bytes: usize) -> Result<u64> {
    check_not_empty(bytes)?;
    // SAFETY: the output is valid.
    let address = context.create("allocate device memory", |calls, out| unsafe {
        calls.allocate(out, bytes)
    });
    address.map_err(|error| error.with_detail(format!("{bytes} bytes")))
}

/// Refuses an empty buffer, on which drivers disagree.
pub(crate) fn check_not_empty(bytes: usize) -> Result<()> {
    if bytes == 0 {
        return Err(Error::new(ErrorKind::InvalidArgument, "allocate memory")
            .with_detail("a buffer needs at least one byte"));
    }
    Ok(())
}
