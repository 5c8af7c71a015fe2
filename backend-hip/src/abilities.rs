//! The runtime calls behind spin, gate and flush.

use std::ffi::c_int;
use std::slice;
use std::sync::atomic::AtomicU64;

use gputick_core::Result;
use gputick_core::backend::kit::{Abilities, Ability, AbilityKernels, LaunchShape};
use hip_runtime_sys::{
    hipDeviceAttribute_t as Attribute, hipHostMallocCoherent, hipHostMallocMapped,
};

use crate::memory::Allocation;
use crate::{HipContext, HipDevice, HipStream, Kernel, Module, runtime};

const SOURCE: &str = include_str!("abilities.hip");

pub(crate) static ABILITIES: Abilities<CompiledKernels> = Abilities::new();

pub(crate) struct CompiledKernels {
    /// In the order of [`Ability::NAMES`].
    kernels: Vec<Kernel>,
    kilohertz: c_int,
}

impl AbilityKernels for CompiledKernels {
    type Context = HipContext;
    type Key = c_int;

    fn key(context: &HipContext) -> c_int {
        context.device().as_raw()
    }

    fn load(context: &HipContext) -> Result<Self> {
        // SAFETY: the image is text.
        let module = unsafe { Module::load(context, SOURCE.as_bytes()) }?;
        let kernels = Ability::NAMES.map(|name| module.kernel(&name.to_string_lossy()));
        Ok(Self {
            kernels: kernels.into_iter().collect::<Result<_>>()?,
            kilohertz: wall_clock_kilohertz(context.device())?,
        })
    }

    fn map_words(context: &HipContext, count: usize) -> Result<(&'static [AtomicU64], u64)> {
        // Only coherent memory shows the host's writes to a kernel that is already running.
        let flags = hipHostMallocMapped | hipHostMallocCoherent;
        let mut words = Allocation::on_host(context, count * size_of::<AtomicU64>(), flags)?;
        // SAFETY: the memory is mapped, and the output is valid.
        let locate = |out| unsafe { runtime::hipHostGetDevicePointer(out, words.start, 0) };
        let address = context.create("map host memory", locate)?;
        // SAFETY: the memory is zeroed, aligned to a page, and never freed.
        let words = unsafe { slice::from_raw_parts(words.leak().cast(), count) };
        Ok((words, address.expose_provenance() as u64))
    }

    fn reserve(context: &HipContext, bytes: usize) -> Result<u64> {
        Ok(Allocation::on_device(context, bytes)?
            .leak()
            .expose_provenance() as u64)
    }

    fn cache_bytes(context: &HipContext) -> Result<usize> {
        let device = context.device();
        // gfx942 and gfx950 have up to eight dies, and tell the size of one die's cache.
        let dies = match device.generation()? {
            (9, 4..) => 8,
            _ => 1,
        };
        let bytes = match device.attribute(Attribute::hipDeviceAttributeL2CacheSize)? {
            told @ 1.. => told as usize,
            // Older runtimes can say zero. This is gfx90a's, the largest of their time.
            _ => 8 << 20,
        };
        Ok(dies * bytes)
    }

    fn ticks_per_second(&self) -> u64 {
        self.kilohertz as u64 * 1_000
    }

    fn launch(
        &self,
        stream: &HipStream,
        ability: Ability,
        shape: LaunchShape,
        arguments: &[&[u8]],
    ) -> Result<()> {
        // SAFETY: only `ABILITIES` calls this, with the arguments that each kernel documents.
        unsafe { self.kernels[ability as usize].launch(stream, shape, arguments) }
    }
}

/// The rate of `wall_clock64`.
fn wall_clock_kilohertz(device: &HipDevice) -> Result<c_int> {
    if let Ok(rate @ 1..) = device.attribute(Attribute::hipDeviceAttributeWallClockRate) {
        return Ok(rate);
    }
    // ROCm 5.2 cannot be asked. Up to gfx90a the rate is 25 MHz (on gfx900, 27), and then 100 MHz.
    let is_early = device.generation()? < (9, 4);
    Ok(if is_early { 25_000 } else { 100_000 })
}

/// These run against ROCm's own compiler, and need no GPU.
#[cfg(test)]
mod tests {
    use std::ffi::{CStr, CString};

    use gputick_core::ErrorKind;

    use super::*;
    use crate::compile::compile;
    use crate::metadata;

    const GFX90A: &[&CStr] = &[c"--gpu-architecture=gfx90a"];

    #[test]
    fn the_kernels_compile_for_gfx90a_with_the_parameters_that_core_passes() {
        let code = compile(&CString::new(SOURCE).unwrap(), GFX90A).unwrap();
        let signatures = metadata::signatures(&code).unwrap();
        let sizes = Ability::NAMES.map(|name| signatures[name.to_str().unwrap()].as_slice());
        assert_eq!(sizes, [&[8][..], &[8, 8, 8], &[8]]);
        gputick_core::backend::kit::ModuleImage::new(&code).unwrap();
    }

    #[test]
    fn threads_may_compile_at_once() {
        let together = std::sync::Barrier::new(4);
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| {
                    together.wait();
                    let code = compile(c"extern \"C\" __global__ void idle() {}", GFX90A).unwrap();
                    assert!(metadata::signatures(&code).unwrap().contains_key("idle"));
                });
            }
        });
    }

    #[test]
    fn a_compile_error_carries_the_log() {
        let error = compile(c"__global__ void broken() { undeclared(); }", GFX90A).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidArgument);
        assert!(error.to_string().contains("undeclared"), "{error}");
    }
}
