//! A context's stamp kernels, and the memory that they use.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use gputick_core::backend::graph::{
    MappedMemory, Stamp, StampForm, StampLayout, StampLog, StampNode,
};
use gputick_core::{Error, ErrorKind, Result};

use super::graph_vendor;
use crate::memory::allocate;
use crate::{GpuContext, GpuStream, LaunchShape, MappedWords, RawFunction, RawGraph, RawNode};

const LAYOUT: StampLayout = StampLayout::DEFAULT;
pub(super) const ONE_THREAD: LaunchShape = LaunchShape::linear(1, 1);
const WARP: u32 = 32;
const WORD: u64 = size_of::<u64>() as u64;

pub(super) struct Stamps {
    pub(super) log: Arc<StampLog>,
    pub(super) plain: RawFunction,
    pub(super) overlapping: Option<RawFunction>,
    deferred: RawFunction,
    publishing: RawFunction,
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
            let (vendor, device) = (graph_vendor(context)?, context.device());
            let can_overlap = vendor.has_programmatic_edges(device);
            let plain = "gputick_plain_stamp";
            let overlapping = if can_overlap {
                "gputick_overlapping_stamp"
            } else {
                plain
            };
            let names = [
                plain,
                overlapping,
                "gputick_deferred_stamp",
                "gputick_publishing_stamp",
                "gputick_read_clock",
            ];
            let [plain, overlapping, deferred, publishing, read_clock] =
                context.load_for_good(&vendor.stamp_source(device), names)?;
            let overlapping = can_overlap.then_some(overlapping);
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
                plain,
                overlapping,
                deferred,
                publishing,
                read_clock,
                counts_address,
                ticks_per_second,
            })
        })
    }

    /// The arguments of the stamp kernel. With these it touches only the log and the counts, which
    /// live as long as the context.
    pub(super) fn arguments(&self, stamp: Stamp, form: StampForm) -> Result<[u64; 6]> {
        let linger = (stamp.linger.as_secs_f64() * self.ticks_per_second as f64) as u32;
        let (extra, stamps) = match form {
            StampForm::Publishing(count) => (count, count),
            _ => (linger, 1),
        };
        if stamp.index.saturating_add(stamps) > LAYOUT.stamps() {
            return Err(Error::new(ErrorKind::InvalidArgument, "launch a stamp"));
        }
        let in_log = |word: usize| self.log_address + WORD * word as u64;
        let count = |index: u32| self.counts_address + WORD * u64::from(index);
        Ok([
            in_log(StampLayout::RING),
            count(LAYOUT.stamps()),
            count(stamp.index),
            in_log(LAYOUT.runs_word(stamp.index)),
            stamp.first_run,
            u64::from(extra) << 32 | u64::from(LAYOUT.entry_bits() << 24 | stamp.index),
        ])
    }

    /// # Safety
    /// The graph is live.
    pub(super) unsafe fn add_node(
        &self,
        context: &GpuContext,
        graph: RawGraph,
        node: &StampNode,
    ) -> Result<RawNode> {
        let (kernel, shape) = match node.form {
            StampForm::Plain => (self.plain, ONE_THREAD),
            StampForm::Overlapping => (self.overlapping.unwrap_or(self.plain), ONE_THREAD),
            StampForm::Deferred => (self.deferred, ONE_THREAD),
            StampForm::Publishing(count) => (
                self.publishing,
                LaunchShape::linear(count.div_ceil(WARP), WARP),
            ),
        };
        let mut words = self.arguments(node.stamp, node.form)?;
        let mut arguments = words.each_mut().map(|word| std::ptr::from_mut(word).cast());
        // SAFETY: these are the kernel's arguments, and the caller vouches for the graph.
        unsafe {
            graph_vendor(context)?.add_kernel_node(context, graph, kernel, shape, &mut arguments)
        }
    }
}

impl MappedMemory for MappedWords {
    fn words(&self) -> Result<&[AtomicU64]> {
        self.words()
    }
}
