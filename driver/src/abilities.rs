//! A stream's optional abilities, made of the kernels in [`Vendor::ability_source`].
//!
//! [`Vendor::ability_source`]: crate::Vendor::ability_source

use std::time::Duration;

use gputick_core::Result;
use gputick_core::backend::Gate;

use crate::gate::GatePool;
use crate::memory::allocate;
use crate::{GpuContext, GpuStream, LaunchShape, RawFunction};

const ONE_THREAD: LaunchShape = LaunchShape::linear(1, 1);
const FLUSH_THREADS: u32 = 256;
const FLUSH_BLOCK_BYTES: usize = 16 * FLUSH_THREADS as usize;
/// A cache's replacement is not strictly by age, so one cache's worth could leave survivors.
const FLUSH_CACHE_SIZES: usize = 2;

struct Abilities {
    spin: RawFunction,
    gate: RawFunction,
    flush: RawFunction,
    gates: GatePool,
    ticks_per_second: u64,
}

/// The device memory that a flush reads. It is large, so it waits for the first flush.
struct Scratch {
    address: u64,
    blocks: usize,
}

#[allow(missing_docs, reason = "the trait documents them")]
impl GpuStream {
    pub fn spin(&self, duration: Duration) -> Result<()> {
        let abilities = Abilities::of(self.context(), "spin")?;
        // SAFETY: the kernel touches no memory.
        unsafe { self.launch_with_words(abilities.spin, ONE_THREAD, [abilities.ticks(duration)]) }
    }

    pub fn gate(&self, limit: Duration) -> Result<Box<dyn Gate>> {
        let abilities = Abilities::of(self.context(), "gate a stream")?;
        let gate = abilities.gates.take()?;
        let words = [gate.device_address(), gate.ticket, abilities.ticks(limit)];
        // SAFETY: the kernel touches only the gate's slot, which is mapped while the context lives.
        unsafe { self.launch_with_words(abilities.gate, ONE_THREAD, words) }?;
        Ok(Box::new(gate))
    }

    pub fn flush_l2(&self) -> Result<()> {
        const OPERATION: &str = "flush the L2 cache";
        let context = self.context();
        let abilities = Abilities::of(context, OPERATION)?;
        let scratch = context.resident(OPERATION, || {
            let bytes = FLUSH_CACHE_SIZES * context.vendor().cache_bytes(context.device())?;
            let blocks = bytes.div_ceil(FLUSH_BLOCK_BYTES).max(1);
            Ok(Scratch {
                address: allocate(context, blocks * FLUSH_BLOCK_BYTES)?,
                blocks,
            })
        })?;
        let shape = LaunchShape::linear(scratch.blocks as u32, FLUSH_THREADS);
        // SAFETY: the scratch memory has 16 bytes for each thread, and lives as the context does.
        unsafe { self.launch_with_words(abilities.flush, shape, [scratch.address]) }
    }
}

impl Abilities {
    fn of(context: &GpuContext, operation: &'static str) -> Result<&'static Self> {
        context.resident(operation, || {
            let vendor = context.vendor();
            let names = ["gputick_spin", "gputick_gate", "gputick_flush"];
            let [spin, gate, flush] = context.load_for_good(vendor.ability_source(), names)?;
            Ok(Self {
                spin,
                gate,
                flush,
                ticks_per_second: vendor.ticks_per_second(context.device())?,
                gates: GatePool::new(context)?,
            })
        })
    }

    fn ticks(&self, duration: Duration) -> u64 {
        let scaled = duration
            .as_nanos()
            .saturating_mul(self.ticks_per_second.into());
        u64::try_from(scaled.div_ceil(1_000_000_000)).unwrap_or(u64::MAX)
    }
}
