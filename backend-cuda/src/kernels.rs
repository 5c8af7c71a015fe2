//! Loading modules, and asking about their kernels.

use std::ffi::{CStr, c_int};
use std::ptr;

use gputick_core::{Error, ErrorKind, Result};
use gputick_driver::{
    GpuContext, LoadedModule, ModuleImage, ModuleVendor, RawFunction, Status, text,
};

use crate::vendor::Cuda;

const JIT_ERROR_LOG_BUFFER: c_int = 5;
const JIT_ERROR_LOG_BUFFER_SIZE: c_int = 6;
const MAX_DYNAMIC_SHARED_BYTES: c_int = 8;

// SAFETY: the driver itself gives the names and the sizes.
unsafe impl ModuleVendor for Cuda {
    unsafe fn load_module(&self, context: &GpuContext, image: ModuleImage) -> Result<LoadedModule> {
        let mut log = vec![0_u8; 16 << 10];
        let mut options = [JIT_ERROR_LOG_BUFFER, JIT_ERROR_LOG_BUFFER_SIZE];
        let mut values = [
            log.as_mut_ptr().cast(),
            ptr::without_provenance_mut(log.len() - 1),
        ];
        // SAFETY: the caller vouches for the image, and the log is as long as the driver is told.
        let loaded = context.create("load a module", |_, out| unsafe {
            self.own().cuModuleLoadDataEx(
                out,
                image.with_nul().as_ptr().cast(),
                2,
                options.as_mut_ptr(),
                values.as_mut_ptr(),
            )
        });
        match (loaded, text(&log).trim()) {
            (Ok(raw), _) => Ok(LoadedModule { raw, image }),
            (Err(error), "") => Err(error),
            (Err(error), log) => Err(error.with_detail(log)),
        }
    }

    unsafe fn kernel_names(
        &self,
        context: &GpuContext,
        module: &LoadedModule,
    ) -> Result<Vec<String>> {
        const OPERATION: &str = "list a module's kernels";
        if self.own().cuModuleEnumerateFunctions.is_none() {
            return Err(Error::new(ErrorKind::Unsupported, OPERATION)
                .with_detail("the driver is older than CUDA 12.4"));
        }
        // SAFETY: the module is loaded, each output is as large as the call is told, and a kernel's
        // name is a string that lives as long as its module.
        unsafe {
            let count = context.create(OPERATION, |_, out| {
                self.own().cuModuleGetFunctionCount(out, module.raw)
            })?;
            let mut kernels = vec![RawFunction::default(); count as usize];
            if count > 0 {
                context.run(OPERATION, |_| {
                    self.own()
                        .cuModuleEnumerateFunctions(kernels.as_mut_ptr(), count, module.raw)
                })?;
            }
            let names = kernels.into_iter().map(|kernel| {
                let name =
                    context.create(OPERATION, |_, out| self.own().cuFuncGetName(out, kernel))?;
                Ok(CStr::from_ptr(name).to_string_lossy().into_owned())
            });
            names.collect()
        }
    }

    unsafe fn parameter_sizes(
        &self,
        context: &GpuContext,
        _: &LoadedModule,
        _: &str,
        kernel: RawFunction,
    ) -> Result<Option<Vec<usize>>> {
        if self.own().cuFuncGetParamInfo.is_none() {
            return Ok(None);
        }
        let mut sizes = Vec::new();
        context.run("read a kernel's parameters", |_| {
            loop {
                let (mut offset, mut size) = (0, 0);
                // SAFETY: the module is loaded, and the outputs are valid.
                match unsafe {
                    self.own().cuFuncGetParamInfo(
                        kernel,
                        sizes.len(),
                        &raw mut offset,
                        &raw mut size,
                    )
                } {
                    Status::SUCCESS => sizes.push(size),
                    // The driver has no count; it refuses the index past the last.
                    Status::INVALID_VALUE => return Status::SUCCESS,
                    failure => return failure,
                }
            }
        })?;
        Ok(Some(sizes))
    }

    /// The driver is asked for the limit each time: it starts at 48 KiB less the static shared memory,
    /// and all handles to the kernel share it.
    unsafe fn allow_shared(
        &self,
        context: &GpuContext,
        kernel: RawFunction,
        bytes: u32,
    ) -> Result<()> {
        const OPERATION: &str = "launch a kernel";
        let wanted = c_int::try_from(bytes).unwrap_or(c_int::MAX);
        // SAFETY: the module is loaded, and the output is valid.
        unsafe {
            let limit = || {
                context.create(OPERATION, |_, out| {
                    self.own()
                        .cuFuncGetAttribute(out, MAX_DYNAMIC_SHARED_BYTES, kernel)
                })
            };
            if wanted > 0 && wanted > limit()? {
                context.run(OPERATION, |_| {
                    self.own()
                        .cuFuncSetAttribute(kernel, MAX_DYNAMIC_SHARED_BYTES, wanted)
                })?;
            }
        }
        Ok(())
    }
}
