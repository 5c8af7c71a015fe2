//! A context's stamp kernels, and the memory that they use.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use gputick_core::backend::graph::{MappedMemory, Stamp, StampLayout, StampLog};
use gputick_core::{Error, ErrorKind, Result};

use super::graph_vendor;
use crate::memory::allocate;
use crate::{GpuContext, GpuStream, MappedWords, RawFunction, RawGraph, RawNode};

const LAYOUT: StampLayout = StampLayout::DEFAULT;
const WORD: u64 = size_of::<u64>() as u64;

pub(super) struct Stamps {
    pub(super) log: Arc<StampLog>,
    pub(super) stamp: RawFunction,
    pub(super) read_clock: RawFunction,
    /// The log, as the device sees it.
    pub(super) log_address: u64,
    /// The device's count for each stamp, and then its count of all.
    counts_address: u64,
    ticks_per_second: u64,
}

impl Stamps {
    pub(super) fn of(context: &GpuContext) -> Result<&'static Self> {
        const OPERATION: &str = "load the stamp kernels";
        context.resident(OPERATION, || {
            let source = graph_vendor(context)?.stamp_source(context.device());
            let names = ["gputick_stamp", "gputick_read_clock"];
            let [stamp, read_clock] = context.load_for_good(&source, names)?;
            let ticks_per_second = context.vendor().ticks_per_second(context.device())?;

            let memory = MappedWords::for_good(context, LAYOUT.words())?;
            let bytes = (LAYOUT.stamps() as usize + 1) * WORD as usize;
            let (counts_address, zeros) = (allocate(context, bytes)?, memory.words()?.as_ptr());
            let stream = GpuStream::create(context, false)?;
            // SAFETY: the log is longer than the counts, is still all zeros, and is never freed.
            context.run(OPERATION, |calls| unsafe {
                calls.upload(counts_address, zeros.cast(), bytes, stream.as_raw())
            })?;
            stream.synchronize()?;
            Ok(Self {
                log_address: memory.device_address(),
                log: StampLog::new(LAYOUT, memory, ticks_per_second),
                stamp,
                read_clock,
                counts_address,
                ticks_per_second,
            })
        })
    }

    /// The arguments of the stamp kernel. With these it touches only the log and the counts, which
    /// live as long as the context.
    pub(super) fn arguments(&self, stamp: Stamp) -> Result<[u64; 8]> {
        if stamp.index >= LAYOUT.stamps() {
            return Err(Error::new(ErrorKind::InvalidArgument, "launch a stamp"));
        }
        let in_log = |word: usize| self.log_address + WORD * word as u64;
        let count = |index: u32| self.counts_address + WORD * u64::from(index);
        Ok([
            in_log(StampLayout::RING),
            LAYOUT.entry_bits().into(),
            count(LAYOUT.stamps()),
            count(stamp.index),
            in_log(LAYOUT.runs_word(stamp.index)),
            stamp.index.into(),
            stamp.first_run,
            (stamp.linger.as_secs_f64() * self.ticks_per_second as f64) as u64,
        ])
    }

    /// # Safety
    /// The graph is live.
    pub(super) unsafe fn add_node(
        &self,
        context: &GpuContext,
        graph: RawGraph,
        stamp: Stamp,
    ) -> Result<RawNode> {
        let mut words = self.arguments(stamp)?;
        let mut arguments = words.each_mut().map(|word| std::ptr::from_mut(word).cast());
        // SAFETY: these are the kernel's arguments, and the caller vouches for the graph.
        unsafe {
            graph_vendor(context)?.add_kernel_node(context, graph, self.stamp, &mut arguments)
        }
    }
}

impl MappedMemory for MappedWords {
    fn words(&self) -> Result<&[AtomicU64]> {
        self.words()
    }
}
