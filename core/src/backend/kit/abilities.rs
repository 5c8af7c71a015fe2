use std::collections::BTreeMap;
use std::ffi::CStr;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use parking_lot::Mutex;

use super::LaunchShape;
use super::gate_pool::GatePool;
use crate::backend::{Context, Gate, Result};

/// The kernels behind a stream's optional abilities. Every parameter is a `u64`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ability {
    /// `(ticks)`: runs for that long.
    Spin,
    /// `(slot, ticket, ticks)`: runs until the `u64` at `slot` is at least `ticket`. If that takes
    /// longer than `ticks`, it stores `ticket` in the next `u64` and ends.
    Gate,
    /// `(address)`: thread `i` reads the `i`th 16 bytes. Writing would leave dirty lines, and the
    /// next kernel would pay for their write-back.
    Flush,
}

impl Ability {
    /// The kernels' names, in the order of the variants.
    pub const NAMES: [&CStr; 3] = [c"gputick_spin", c"gputick_gate", c"gputick_flush"];
}

/// The [`Ability`] kernels of one native context, and the driver calls that they need.
///
/// Freeing device resources waits for the device, so what these calls make stays until the native
/// context goes.
pub trait AbilityKernels: Sized + Send + Sync {
    /// The backend's context.
    type Context: Context;
    /// What tells one native context from another.
    type Key: Ord;

    /// The key of `context`.
    fn key(context: &Self::Context) -> Self::Key;

    /// Loads the kernels.
    ///
    /// # Errors
    /// When the driver refuses.
    fn load(context: &Self::Context) -> Result<Self>;

    /// Allocates zeroed host memory that the device can see, and gives its address there too.
    ///
    /// # Errors
    /// When the driver refuses.
    fn map_words(context: &Self::Context, count: usize) -> Result<(&'static [AtomicU64], u64)>;

    /// Allocates device memory, and gives its address.
    ///
    /// # Errors
    /// When the driver refuses.
    fn reserve(context: &Self::Context, bytes: usize) -> Result<u64>;

    /// The size of the device's L2 cache.
    ///
    /// # Errors
    /// When the driver refuses.
    fn cache_bytes(context: &Self::Context) -> Result<usize>;

    /// The rate of the clock that the kernels read.
    fn ticks_per_second(&self) -> u64;

    /// Enqueues `ability`, with the arguments that it documents.
    ///
    /// # Errors
    /// When the driver refuses.
    fn launch(
        &self,
        stream: &<Self::Context as Context>::Stream,
        ability: Ability,
        shape: LaunchShape,
        arguments: &[&[u8]],
    ) -> Result<()>;
}

/// A stream's optional abilities, made of [`AbilityKernels`]. A backend keeps one in a `static`.
pub struct Abilities<K: AbilityKernels> {
    loaded: Mutex<BTreeMap<K::Key, Arc<Loaded<K>>>>,
}

struct Loaded<K> {
    kernels: K,
    gates: Arc<GatePool>,
    /// The address and size of the memory that a flush reads. It is large, so it waits for a use.
    scratch: Mutex<Option<(u64, usize)>>,
}

const ONE_THREAD: LaunchShape = LaunchShape::linear(1, 1);
const FLUSH_THREADS: u32 = 256;
const FLUSH_BLOCK_BYTES: usize = 16 * FLUSH_THREADS as usize;
/// A cache's replacement is not strictly by age, so one cache's worth could leave survivors.
const FLUSH_CACHE_SIZES: usize = 2;

type StreamOf<K> = <<K as AbilityKernels>::Context as Context>::Stream;

impl<K: AbilityKernels> Abilities<K> {
    /// With nothing loaded.
    pub const fn new() -> Self {
        Self {
            loaded: Mutex::new(BTreeMap::new()),
        }
    }

    /// [`Stream::spin`](crate::Stream::spin), for a stream of `context`.
    ///
    /// # Errors
    /// Those of the kernels.
    pub fn spin(&self, context: &K::Context, stream: &StreamOf<K>, length: Duration) -> Result<()> {
        let loaded = self.loaded(context, "spin")?;
        let arguments: [&[u8]; 1] = [&loaded.ticks(length).to_ne_bytes()];
        (loaded.kernels).launch(stream, Ability::Spin, ONE_THREAD, &arguments)
    }

    /// [`Stream::gate`](crate::Stream::gate), for a stream of `context`.
    ///
    /// # Errors
    /// Those of the kernels, or [`InvalidArgument`](crate::ErrorKind::InvalidArgument) while the
    /// context holds 256 other gates.
    pub fn gate(
        &self,
        context: &K::Context,
        stream: &StreamOf<K>,
        limit: Duration,
    ) -> Result<Box<dyn Gate>> {
        let loaded = self.loaded(context, "gate a stream")?;
        let gate = loaded.gates.take(context)?;
        let [slot, ticket, ticks] =
            [gate.device_address(), gate.ticket, loaded.ticks(limit)].map(u64::to_ne_bytes);
        (loaded.kernels).launch(stream, Ability::Gate, ONE_THREAD, &[&slot, &ticket, &ticks])?;
        Ok(Box::new(gate))
    }

    /// [`Stream::flush_l2`](crate::Stream::flush_l2), for a stream of `context`.
    ///
    /// # Errors
    /// Those of the kernels.
    pub fn flush_l2(&self, context: &K::Context, stream: &StreamOf<K>) -> Result<()> {
        let loaded = self.loaded(context, "flush the L2 cache")?;
        let (address, bytes) = loaded.scratch(context)?;
        let shape = LaunchShape::linear((bytes / FLUSH_BLOCK_BYTES) as u32, FLUSH_THREADS);
        (loaded.kernels).launch(stream, Ability::Flush, shape, &[&address.to_ne_bytes()])
    }

    fn loaded(&self, context: &K::Context, operation: &'static str) -> Result<Arc<Loaded<K>>> {
        context.domain().check_process(operation)?;
        let mut all = self.loaded.lock();
        if let Some(loaded) = all.get(&K::key(context)) {
            return Ok(Arc::clone(loaded));
        }
        let kernels = K::load(context)?;
        let (words, device_address) = K::map_words(context, GatePool::WORDS)?;
        let loaded = Arc::new(Loaded {
            kernels,
            gates: GatePool::new(words, device_address),
            scratch: Mutex::new(None),
        });
        all.insert(K::key(context), Arc::clone(&loaded));
        Ok(loaded)
    }
}

impl<K: AbilityKernels> Loaded<K> {
    fn ticks(&self, duration: Duration) -> u64 {
        let rate = u128::from(self.kernels.ticks_per_second());
        let ticks = duration.as_nanos().saturating_mul(rate);
        u64::try_from(ticks.div_ceil(1_000_000_000)).unwrap_or(u64::MAX)
    }

    fn scratch(&self, context: &K::Context) -> Result<(u64, usize)> {
        let mut scratch = self.scratch.lock();
        if let Some(reserved) = *scratch {
            return Ok(reserved);
        }
        let wanted = FLUSH_CACHE_SIZES * K::cache_bytes(context)?;
        let bytes = wanted.max(1).next_multiple_of(FLUSH_BLOCK_BYTES);
        Ok(*scratch.insert((K::reserve(context, bytes)?, bytes)))
    }
}

impl<K: AbilityKernels> Default for Abilities<K> {
    fn default() -> Self {
        Self::new()
    }
}

impl<K: AbilityKernels> std::fmt::Debug for Abilities<K> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Abilities").finish_non_exhaustive()
    }
}
