use std::ffi::{CStr, CString};
use std::ptr;
use std::sync::Arc;

use gputick_core::backend::kit::{LaunchShape, ModuleImage, kernel_not_found};
use gputick_core::{Context, Error, ErrorKind, Result, Stream};
use hip_runtime_sys::{hipFunction_t, hipModule_t};

use crate::compile::compile_for;
use crate::metadata::{self, Signatures};
use crate::status::Status;
use crate::{HipContext, HipStream, runtime};

/// Device code on a device. Dropping it and its last [`Kernel`] unloads it, running or not.
#[derive(Clone, Debug)]
pub struct Module(Arc<Loaded>);

#[derive(Debug)]
struct Loaded {
    raw: hipModule_t,
    signatures: Option<Signatures>,
    /// Some runtimes go on reading the code after loading it.
    _code: ModuleImage,
    context: HipContext,
}

// SAFETY: the runtime locks a module while it uses it.
unsafe impl Send for Loaded {}
// SAFETY: as above.
unsafe impl Sync for Loaded {}

impl Module {
    /// Loads a code object or a bundle of them, or compiles HIP C++ text. This may block.
    ///
    /// # Safety
    /// A binary image is well formed, though it may be cut short: the runtime follows
    /// its offsets without checking them.
    ///
    /// # Errors
    /// [`InvalidArgument`](ErrorKind::InvalidArgument), with the compiler's log, or a runtime error.
    pub unsafe fn load(context: &HipContext, image: &[u8]) -> Result<Self> {
        let mut code = ModuleImage::new(image)?;
        if let Some(source) = code.as_text() {
            code = ModuleImage::new(&compile_for(context, source)?)?;
        }
        // SAFETY: the caller vouches for a binary, and the output is valid.
        let load =
            |out| unsafe { runtime::hipModuleLoadData(out, code.with_nul().as_ptr().cast()) };
        Ok(Self(Arc::new(Loaded {
            raw: context.create("load a module", load)?,
            signatures: metadata::signatures(code.with_nul()),
            _code: code,
            context: context.clone(),
        })))
    }

    /// The names of the module's kernels, sorted.
    ///
    /// # Errors
    /// [`Unsupported`](ErrorKind::Unsupported) for a bundle, or without ROCm's comgr.
    pub fn kernel_names(&self) -> Result<Vec<String>> {
        let signatures = self.0.signatures.as_ref().ok_or_else(|| {
            Error::new(ErrorKind::Unsupported, "list a module's kernels")
                .with_detail("that takes ROCm's comgr, and a single code object")
        })?;
        Ok(signatures.keys().cloned().collect())
    }

    /// Finds a kernel.
    ///
    /// # Errors
    /// [`InvalidArgument`](ErrorKind::InvalidArgument), with the names that exist, or a runtime error.
    pub fn kernel(&self, name: &str) -> Result<Kernel> {
        let missing = || kernel_not_found(name, self.kernel_names().ok());
        let raw = self.function(&CString::new(name).map_err(|_| missing())?)?;
        Ok(Kernel {
            raw: raw.ok_or_else(missing)?,
            parameter_sizes: (self.0.signatures.as_ref()).and_then(|all| all.get(name).cloned()),
            module: self.clone(),
        })
    }

    fn function(&self, name: &CStr) -> Result<Option<hipFunction_t>> {
        let mut missing = false;
        let found = self.0.context.create("find a kernel", |out| {
            // SAFETY: the module is loaded, the name ends in NUL, and the output is valid.
            let status = unsafe { runtime::hipModuleGetFunction(out, self.0.raw, name.as_ptr()) };
            missing = status == Status::NOT_FOUND;
            status
        });
        if missing { Ok(None) } else { found.map(Some) }
    }
}

impl Drop for Loaded {
    fn drop(&mut self) {
        // SAFETY: the module is ours, and this is its last use.
        let unload = || unsafe { runtime::hipModuleUnload(self.raw) };
        self.context.call_relaxed("unload a module", unload).ok();
    }
}

/// A kernel of a [`Module`], which it keeps loaded.
#[derive(Debug)]
pub struct Kernel {
    raw: hipFunction_t,
    parameter_sizes: Option<Vec<usize>>,
    module: Module,
}

// SAFETY: the runtime locks a function while it launches it.
unsafe impl Send for Kernel {}
// SAFETY: as above.
unsafe impl Sync for Kernel {}

impl Kernel {
    /// The size in bytes of each parameter, where the module's [names](Module::kernel_names) are known.
    pub fn parameter_sizes(&self) -> Option<&[usize]> {
        self.parameter_sizes.as_deref()
    }

    /// Enqueues the kernel, with the bytes of each argument.
    ///
    /// # Safety
    /// The kernel is sound with this shape and these arguments, and it and the memory that it uses
    /// live until it ends. Where the [sizes](Self::parameter_sizes) are unknown, the arguments fit.
    ///
    /// # Errors
    /// [`InvalidArgument`](ErrorKind::InvalidArgument) for a shape or arguments that do not fit,
    /// [`WrongContext`](ErrorKind::WrongContext), or a runtime error.
    pub unsafe fn launch(
        &self,
        stream: &HipStream,
        shape: LaunchShape,
        arguments: &[&[u8]],
    ) -> Result<()> {
        const OPERATION: &str = "launch a kernel";
        let context = &self.module.0.context;
        if !Arc::ptr_eq(context.domain(), stream.domain()) {
            return Err(Error::new(ErrorKind::WrongContext, OPERATION));
        }
        let ([gx, gy, gz], [bx, by, bz]) = (shape.grid, shape.block);
        let (shared, stream) = (shape.shared_bytes, stream.as_raw());
        shape.launch(self.parameter_sizes(), arguments, |pointers| {
            let (pointers, extra) = (pointers.as_ptr().cast_mut(), ptr::null_mut());
            // SAFETY: the module and the stream are live, the runtime only reads the arguments, and
            // the caller vouches for the rest.
            context.call(OPERATION, || unsafe {
                runtime::hipModuleLaunchKernel(
                    self.raw, gx, gy, gz, bx, by, bz, shared, stream, pointers, extra,
                )
            })
        })
    }
}
