//! Loading modules, and asking about their kernels.

use std::ffi::CString;

use gputick_core::{Error, ErrorKind, Result};
use gputick_driver::{GpuContext, LoadedModule, ModuleImage, ModuleVendor, RawFunction};

use crate::vendor::Hip;
use crate::{compile, metadata};

// SAFETY: the names and the sizes are read from the code that was loaded.
unsafe impl ModuleVendor for Hip {
    unsafe fn load_module(
        &self,
        context: &GpuContext,
        mut image: ModuleImage,
    ) -> Result<LoadedModule> {
        const OPERATION: &str = "load a module";
        if let Some(source) = image.as_text() {
            let _entered = context.enter(OPERATION)?;
            image = ModuleImage::new(&compile::compile(
                source,
                self.architecture_option(context)?.as_deref().as_slice(),
            )?)?;
        }
        // SAFETY: the caller vouches for a binary, and the output is valid.
        let raw = context.create(OPERATION, |_, out| unsafe {
            self.own()
                .hipModuleLoadData(out, image.with_nul().as_ptr().cast())
        })?;
        Ok(LoadedModule { raw, image })
    }

    unsafe fn kernel_names(&self, _: &GpuContext, module: &LoadedModule) -> Result<Vec<String>> {
        let signatures = metadata::signatures(module.image.with_nul()).ok_or_else(|| {
            Error::new(ErrorKind::Unsupported, "list a module's kernels")
                .with_detail("that takes a single code object, not a bundle")
        })?;
        Ok(signatures.into_keys().collect())
    }

    unsafe fn parameter_sizes(
        &self,
        _: &GpuContext,
        module: &LoadedModule,
        name: &str,
        _: RawFunction,
    ) -> Result<Option<Vec<usize>>> {
        Ok(metadata::signatures(module.image.with_nul()).and_then(|mut all| all.remove(name)))
    }
}

impl Hip {
    /// The compiler's option for the device's architecture. Without it, hiprtc takes the current
    /// device's, but in ROCm 6.3 by way of a library name that only developers' installations have.
    fn architecture_option(&self, context: &GpuContext) -> Result<Option<CString>> {
        if self.own().hipGetDevicePropertiesR0600.is_none() {
            return Ok(None);
        }
        let mut properties = [0_u64; 512];
        // SAFETY: the buffer is aligned, and over twice as long as `hipDeviceProp_t`.
        context.run("describe a GPU", |_| unsafe {
            (self.own()).hipGetDevicePropertiesR0600(
                properties.as_mut_ptr().cast(),
                context.device().as_raw(),
            )
        })?;
        // The struct's layout has changed before, so the name is known by its prefix.
        let bytes: Vec<_> = properties.into_iter().flat_map(u64::to_ne_bytes).collect();
        let name = bytes
            .rsplit(|&byte| byte == 0)
            .find(|text| text.starts_with(b"gfx"));
        Ok(name.and_then(|name| CString::new([b"--gpu-architecture=", name].concat()).ok()))
    }
}
