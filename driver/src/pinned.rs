//! Host memory that the device can reach.
//!
//! The pages are ours, and only registered with the driver. Memory that the driver allocates goes
//! with its context, which a program can destroy or reset while we still hold a reference.

use std::ffi::c_uint;
use std::mem::ManuallyDrop;
use std::slice;
use std::sync::atomic::AtomicU64;

use gputick_core::backend::Process;
use gputick_core::{Error, ErrorKind, Result};
use memmap2::{MmapMut, MmapRaw};

use crate::memory::check_not_empty;
use crate::{Calls, GpuContext};

const PIN: &str = "pin host memory";
const MAPPED: c_uint = 2;

/// Zeroed pages that are registered with a context. Unless they are unpinned, they stay for good.
#[derive(Debug)]
pub(crate) struct Pinned(ManuallyDrop<MmapRaw>);

impl Pinned {
    pub(crate) fn new(context: &GpuContext, bytes: usize) -> Result<Self> {
        check_not_empty(bytes)?;
        let pages = MmapMut::map_anon(bytes).map(MmapRaw::from);
        let pages =
            pages.map_err(|cause| Error::new(ErrorKind::OutOfMemory, PIN).with_source(cause));
        let pinned = pages.and_then(|pages| {
            // SAFETY: the pages are that long, and are unmapped only once they are unregistered.
            context.run(PIN, |calls| unsafe {
                calls.host_register(pages.as_mut_ptr().cast(), bytes, MAPPED)
            })?;
            Ok(Self(ManuallyDrop::new(pages)))
        });
        pinned.map_err(|error| error.with_detail(format!("{bytes} bytes")))
    }

    pub(crate) fn start<T>(&self) -> *mut T {
        self.0.as_mut_ptr().cast()
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    /// Frees the pages, unless the driver may still hold them. This may wait for the device.
    ///
    /// # Safety
    /// They were pinned in `context`, and neither the host nor the device uses them again.
    pub(crate) unsafe fn unpin(&mut self, context: &GpuContext) {
        // SAFETY: the caller's promise is the same.
        unsafe {
            let unregister = |calls: &Calls| calls.host_unregister(self.start());
            if context.run("unpin host memory", unregister).is_ok() {
                ManuallyDrop::drop(&mut self.0);
            }
        }
    }
}

/// Words of host memory that kernels can read and write while they run.
///
/// They stay valid for the life of the process, even if their context is destroyed.
#[derive(Debug)]
pub(crate) struct MappedWords {
    pages: Pinned,
    device_address: u64,
    process: Process,
}

impl MappedWords {
    /// Maps `count` zeroed words into `context`. They are never freed, since that would wait for
    /// the device.
    pub(crate) fn for_good(context: &GpuContext, count: usize) -> Result<Self> {
        let pages = Pinned::new(context, count.saturating_mul(size_of::<AtomicU64>()))?;
        // SAFETY: the pages are mapped, and the output is valid.
        let device_address = context.create(PIN, |calls, out| unsafe {
            calls.host_device_address(out, pages.start(), 0)
        })?;
        Ok(Self {
            pages,
            device_address,
            process: Process::current(),
        })
    }

    /// The words. This makes no driver call. A forked child either lacks them or shares them.
    pub(crate) fn words(&self) -> Result<&[AtomicU64]> {
        self.process.check("read mapped memory")?;
        let count = self.pages.len() / size_of::<AtomicU64>();
        // SAFETY: the pages are that long, aligned and initialized, and are never unpinned.
        Ok(unsafe { slice::from_raw_parts(self.pages.start(), count) })
    }

    /// The address of the first word, to hand to a kernel.
    pub(crate) fn device_address(&self) -> u64 {
        self.device_address
    }
}
