//! The driver calls behind spin, gate and flush.

use std::sync::atomic::AtomicU64;
use std::{mem, slice};

use cust::sys::CU_MEMHOSTALLOC_DEVICEMAP;
use gputick_core::Result;
use gputick_core::backend::kit::{
    Abilities, Ability, AbilityKernels, LaunchShape, kernel_not_found,
};

use crate::context::ContextKey;
use crate::module::{RawFunction, RawModule};
use crate::{CudaContext, CudaStream, driver, memory};

pub(crate) static ABILITIES: Abilities<PtxKernels> = Abilities::new();

/// The kernels of `abilities.ptx`, in the order of [`Ability::NAMES`].
pub(crate) struct PtxKernels(Vec<RawFunction>);

impl AbilityKernels for PtxKernels {
    type Context = CudaContext;
    type Key = ContextKey;

    fn key(context: &CudaContext) -> ContextKey {
        context.key()
    }

    fn load(context: &CudaContext) -> Result<Self> {
        // What is loaded here is filed under the key. Without an id, a context's successor would
        // have the same key and get freed memory, so the context's owner is kept for good.
        if !context.key().has_id() {
            mem::forget(context.clone());
        }
        // SAFETY: the image is text.
        let module = unsafe { RawModule::load(context, include_bytes!("abilities.ptx")) }?;
        let functions = Ability::NAMES.iter().map(|name| {
            let function = module.function(context, name)?;
            function.ok_or_else(|| kernel_not_found(&name.to_string_lossy(), None))
        });
        functions.collect::<Result<_>>().map(Self)
    }

    fn map_words(context: &CudaContext, count: usize) -> Result<(&'static [AtomicU64], u64)> {
        let bytes = count * size_of::<AtomicU64>();
        let words = memory::allocate_host(context, bytes, CU_MEMHOSTALLOC_DEVICEMAP)?;
        // SAFETY: the memory is mapped, and the output is valid.
        let address = context.create(0, "map host memory", |out| unsafe {
            driver::cuMemHostGetDevicePointer_v2(out, words, 0)
        })?;
        // SAFETY: the memory is zeroed and aligned to a page. It goes only with the context, which
        // every gate keeps alive.
        Ok((
            unsafe { slice::from_raw_parts(words.cast(), count) },
            address,
        ))
    }

    fn reserve(context: &CudaContext, bytes: usize) -> Result<u64> {
        memory::allocate_device(context, bytes)
    }

    fn cache_bytes(context: &CudaContext) -> Result<usize> {
        context.device().cache_bytes()
    }

    fn ticks_per_second(&self) -> u64 {
        1_000_000_000
    }

    fn launch(
        &self,
        stream: &CudaStream,
        ability: Ability,
        shape: LaunchShape,
        arguments: &[&[u8]],
    ) -> Result<()> {
        // SAFETY: only `ABILITIES` calls this, with the arguments that each kernel documents. The
        // module is never unloaded.
        shape.launch(None, arguments, |pointers| unsafe {
            self.0[ability as usize].launch(stream, shape, pointers)
        })
    }
}
