//! Device and pinned memory, both of which are the host's heap, so valgrind sees all misuse of them.
//!
//! Bytes move when a copy or a kernel is enqueued, not when it runs. A program that orders its work
//! rightly cannot tell.

use std::alloc::{self, Layout};
use std::collections::BTreeMap;
use std::ptr::{self, NonNull};
use std::sync::Arc;
use std::time::Duration;

use gputick_mock::Kernel;
use gputick_mock::driver::ContextId;

use crate::{Handle, Machine, NodeKind, Out, Result, Status, put};

const CAPACITY: usize = 4 << 30;
const PAGE: usize = 4096;
const COPY_BYTES_PER_NANO: u64 = 25;

#[derive(Debug)]
pub(crate) struct Block {
    start: NonNull<u8>,
    layout: Layout,
    context: ContextId,
    /// The program's own memory, which it has only registered.
    registered: bool,
}

// SAFETY: a block only owns its memory. Ordering the uses of it is the program's duty, as on a GPU.
unsafe impl Send for Block {}
// SAFETY: as above.
unsafe impl Sync for Block {}

impl Drop for Block {
    fn drop(&mut self) {
        if !self.registered {
            // SAFETY: the memory was allocated with this layout.
            unsafe { alloc::dealloc(self.start.as_ptr(), self.layout) };
        }
    }
}

/// Bytes that are known to lie inside one allocation, which they keep alive.
pub(crate) struct Region {
    block: Arc<Block>,
    offset: usize,
}

impl Region {
    pub(crate) fn start<T>(&self) -> *mut T {
        self.block.start.as_ptr().wrapping_add(self.offset).cast()
    }
}

/// The live allocations, by address.
#[derive(Debug, Default)]
pub(crate) struct Heap(BTreeMap<u64, Arc<Block>>);

impl Heap {
    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    pub(crate) fn free_all(&mut self, context: ContextId) {
        self.0.retain(|_, block| block.context != context);
    }
}

impl Machine {
    /// Allocates memory of unspecified content in the current context.
    pub fn allocate(&self, out: Out<'_, u64>, bytes: usize) -> Result<()> {
        let context = self.current_outside_capture()?;
        if out.is_none() || bytes == 0 {
            return Err(Status::INVALID_VALUE);
        }
        let mut heap = self.heap.lock();
        let used: usize = heap.0.values().map(|block| block.layout.size()).sum();
        let layout = Layout::from_size_align(bytes, PAGE).ok();
        let layout = layout
            .filter(|_| bytes <= CAPACITY.saturating_sub(used))
            .ok_or(Status::OUT_OF_MEMORY)?;
        // SAFETY: the size is not zero.
        let start = NonNull::new(unsafe { alloc::alloc(layout) }).ok_or(Status::OUT_OF_MEMORY)?;
        let address = start.as_ptr().expose_provenance() as u64;
        heap.0.insert(
            address,
            Arc::new(Block {
                start,
                layout,
                context,
                registered: false,
            }),
        );
        put(out, address)
    }

    /// Lets the device reach the program's own memory, until that is [freed](Self::free).
    ///
    /// # Safety
    /// The memory is that long, and lives until then.
    pub unsafe fn register(&self, start: *mut u8, bytes: usize) -> Result<()> {
        let layout = Layout::from_size_align(bytes, PAGE)
            .ok()
            .filter(|_| bytes <= CAPACITY);
        let block = Block {
            start: NonNull::new(start).ok_or(Status::INVALID_VALUE)?,
            layout: layout.ok_or(Status::OUT_OF_MEMORY)?,
            context: self.current_outside_capture()?,
            registered: true,
        };
        self.heap
            .lock()
            .0
            .insert(start.expose_provenance() as u64, Arc::new(block));
        Ok(())
    }

    /// Waits for the device, and frees memory.
    pub fn free(&self, address: u64) -> Result<()> {
        self.driver()
            .wait_until_idle(self.current_outside_capture()?)?;
        let block = self.heap.lock().0.remove(&address);
        block.map(drop).ok_or(Status::INVALID_VALUE)
    }

    /// The device's address for pinned memory, which is the host's.
    pub fn device_pointer(&self, out: Out<'_, u64>, address: u64) -> Result<()> {
        self.region(address, 1)?;
        put(out, address)
    }

    /// Enqueues a copy from the host.
    ///
    /// # Safety
    /// `from` can be read for `bytes`.
    pub unsafe fn upload(
        &self,
        to: u64,
        from: *const u8,
        bytes: usize,
        stream: Handle,
    ) -> Result<()> {
        let to = self.region(to, bytes)?;
        self.spend_copying(bytes, stream)?;
        // SAFETY: the region is that long, and the caller vouches for the other end.
        unsafe { ptr::copy(from, to.start(), bytes) };
        Ok(())
    }

    /// Enqueues a copy to the host.
    ///
    /// # Safety
    /// `to` can be written for `bytes`.
    pub unsafe fn download(
        &self,
        to: *mut u8,
        from: u64,
        bytes: usize,
        stream: Handle,
    ) -> Result<()> {
        let from = self.region(from, bytes)?;
        self.spend_copying(bytes, stream)?;
        // SAFETY: the region is that long, and the caller vouches for the other end.
        unsafe { ptr::copy(from.start(), to, bytes) };
        Ok(())
    }

    /// Enqueues a fill of device memory.
    pub fn fill(&self, address: u64, byte: u8, bytes: usize, stream: Handle) -> Result<()> {
        let region = self.region(address, bytes)?;
        self.spend_copying(bytes, stream)?;
        // SAFETY: the region is that long.
        unsafe { region.start::<u8>().write_bytes(byte, bytes) };
        Ok(())
    }

    pub(crate) fn region(&self, address: u64, bytes: usize) -> Result<Region> {
        let heap = self.heap.lock();
        let (start, block) = heap
            .0
            .range(..=address)
            .next_back()
            .ok_or(Status::INVALID_VALUE)?;
        let offset = (address - start) as usize;
        if offset.saturating_add(bytes) > block.layout.size() {
            return Err(Status::INVALID_VALUE);
        }
        Ok(Region {
            block: Arc::clone(block),
            offset,
        })
    }

    fn spend_copying(&self, bytes: usize, stream: Handle) -> Result<()> {
        let length = Duration::from_nanos(bytes as u64 / COPY_BYTES_PER_NANO);
        let stream = self.stream(stream)?;
        self.driver().launch(stream, Kernel::Fixed(length))?;
        self.describe_last_node(stream, || NodeKind::Copy {
            bytes: Some(bytes as u64),
        })
    }
}
