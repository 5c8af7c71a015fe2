use std::ffi::{CStr, CString, c_void};
use std::ptr;
use std::sync::Arc;

use cust::sys::{CUfunction, CUfunction_attribute, CUjit_option, CUmodule};
use gputick_core::backend::kit::{LaunchShape, ModuleImage, kernel_not_found};
use gputick_core::{Error, ErrorKind, Result};

use crate::driver::{self, output};
use crate::status::Status;
use crate::{CudaContext, CudaStream};

const LAUNCH: &str = "launch a kernel";

/// Device code in a context. Dropping it and its last [`Kernel`] may wait for the device.
#[derive(Clone, Debug)]
pub struct Module(Arc<Loaded>);

#[derive(Debug)]
struct Loaded {
    raw: RawModule,
    context: CudaContext,
}

impl Module {
    /// Loads PTX text, a cubin or a fatbin. This may block.
    ///
    /// # Safety
    /// A binary image is well formed, though it may be cut short: the driver follows its offsets
    /// without checking them.
    ///
    /// # Errors
    /// [`InvalidArgument`](ErrorKind::InvalidArgument), with the compiler's log, or a driver error.
    pub unsafe fn load(context: &CudaContext, image: &[u8]) -> Result<Self> {
        Ok(Self(Arc::new(Loaded {
            // SAFETY: the caller vouches for the image.
            raw: unsafe { RawModule::load(context, image) }?,
            context: context.clone(),
        })))
    }

    /// The names of the module's kernels, sorted.
    ///
    /// # Errors
    /// [`Unsupported`](ErrorKind::Unsupported) before CUDA 12.4, or a driver error.
    pub fn kernel_names(&self) -> Result<Vec<String>> {
        const OPERATION: &str = "list a module's kernels";
        let Loaded { raw, context } = &*self.0;
        let newer = context.newer();
        let (Some(count), Some(list), Some(name)) =
            (newer.function_count, newer.functions, newer.function_name)
        else {
            return Err(Error::new(ErrorKind::Unsupported, OPERATION)
                .with_detail("the driver is older than CUDA 12.4"));
        };
        // SAFETY: the module is live, each output is as large as the call is told, and a function's
        // name is a string that lives as long as its module.
        let mut names = context.run(OPERATION, || unsafe {
            let count = output(0, OPERATION, |out| count(out, raw.0))?;
            let mut functions = vec![ptr::null_mut(); count as usize];
            if count > 0 {
                list(functions.as_mut_ptr(), count, raw.0).check(OPERATION)?;
            }
            let names = functions.into_iter().map(|function| {
                let name = output(c"".as_ptr(), OPERATION, |out| name(out, function))?;
                Ok(CStr::from_ptr(name).to_string_lossy().into_owned())
            });
            names.collect::<Result<Vec<_>>>()
        })?;
        names.sort();
        Ok(names)
    }

    /// Finds a kernel, and loads it if the driver had put that off.
    ///
    /// # Errors
    /// [`InvalidArgument`](ErrorKind::InvalidArgument), with the names that exist, or a driver error.
    pub fn kernel(&self, name: &str) -> Result<Kernel> {
        let Loaded { raw, context } = &*self.0;
        let found = match CString::new(name) {
            Ok(name) => raw.function(context, &name)?,
            Err(_) => None,
        };
        let raw = found.ok_or_else(|| kernel_not_found(name, self.kernel_names().ok()))?;
        Ok(Kernel {
            parameter_sizes: raw.parameter_sizes(context)?,
            raw,
            module: self.clone(),
        })
    }
}

impl Drop for Loaded {
    fn drop(&mut self) {
        const OPERATION: &str = "unload a module";
        // SAFETY: the module is ours, and this is its last use.
        let unload = || unsafe { driver::cuModuleUnload(self.raw.0) }.check(OPERATION);
        self.context.run(OPERATION, unload).ok();
    }
}

/// A kernel of a [`Module`], which it keeps loaded.
#[derive(Debug)]
pub struct Kernel {
    raw: RawFunction,
    parameter_sizes: Option<Vec<usize>>,
    module: Module,
}

impl Kernel {
    /// The size in bytes of each parameter. Drivers tell from CUDA 12.4.
    pub fn parameter_sizes(&self) -> Option<&[usize]> {
        self.parameter_sizes.as_deref()
    }

    /// Enqueues the kernel, with the bytes of each argument.
    ///
    /// # Safety
    /// The kernel is sound with this shape and these arguments, and the memory that it uses lives
    /// until it ends. Where the [sizes](Self::parameter_sizes) are unknown, the arguments fit.
    ///
    /// # Errors
    /// [`InvalidArgument`](ErrorKind::InvalidArgument) for a shape or arguments that do not fit,
    /// [`WrongContext`](ErrorKind::WrongContext), or a driver error.
    pub unsafe fn launch(
        &self,
        stream: &CudaStream,
        shape: LaunchShape,
        arguments: &[&[u8]],
    ) -> Result<()> {
        if stream.context().key() != self.module.0.context.key() {
            return Err(Error::new(ErrorKind::WrongContext, LAUNCH));
        }
        shape.launch(self.parameter_sizes(), arguments, |pointers| {
            self.allow_shared(shape.shared_bytes)?;
            // SAFETY: the module is loaded, and the caller vouches for the rest.
            unsafe { self.raw.launch(stream, shape, pointers) }
        })
    }

    /// Raises the kernel's limit on dynamic shared memory. The driver is asked for it each time: it
    /// starts at 48 KiB less the static shared memory, and all handles to the kernel share it.
    fn allow_shared(&self, bytes: u32) -> Result<()> {
        const LIMIT: CUfunction_attribute =
            CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
        if bytes == 0 {
            return Ok(());
        }
        let (raw, wanted) = (self.raw.0, i32::try_from(bytes).unwrap_or(i32::MAX));
        // SAFETY: the module is loaded, and the output is valid.
        self.module.0.context.run(LAUNCH, || unsafe {
            if wanted > output(0, LAUNCH, |out| driver::cuFuncGetAttribute(out, LIMIT, raw))? {
                driver::cuFuncSetAttribute(raw, LIMIT, wanted).check(LAUNCH)?;
            }
            Ok(())
        })
    }
}

/// A module that stays loaded unless its holder unloads it.
#[derive(Debug)]
pub(crate) struct RawModule(CUmodule);

/// A kernel that does not keep its module loaded.
#[derive(Debug)]
pub(crate) struct RawFunction(pub(crate) CUfunction);

// SAFETY: the driver lets any thread use modules and their functions, several at a time.
unsafe impl Send for RawModule {}
// SAFETY: as above.
unsafe impl Sync for RawModule {}
// SAFETY: as above.
unsafe impl Send for RawFunction {}
// SAFETY: as above.
unsafe impl Sync for RawFunction {}

impl RawModule {
    /// # Safety
    /// As for [`Module::load`].
    pub(crate) unsafe fn load(context: &CudaContext, image: &[u8]) -> Result<Self> {
        let image = ModuleImage::new(image)?;
        let mut log = vec![0_u8; 16 << 10];
        let mut options = [
            CUjit_option::CU_JIT_ERROR_LOG_BUFFER,
            CUjit_option::CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES,
        ];
        let mut values = [
            log.as_mut_ptr().cast(),
            ptr::without_provenance_mut(log.len() - 1),
        ];
        // SAFETY: the caller vouches for the image, and the log is as long as the driver is told.
        let loaded = context.create(ptr::null_mut(), "load a module", |out| unsafe {
            let image = image.with_nul().as_ptr().cast();
            driver::cuModuleLoadDataEx(out, image, 2, options.as_mut_ptr(), values.as_mut_ptr())
        });
        let log = CStr::from_bytes_until_nul(&log).unwrap_or_default();
        loaded
            .map(Self)
            .map_err(|error| match log.to_string_lossy().trim() {
                "" => error,
                log => error.with_detail(log),
            })
    }

    pub(crate) fn function(
        &self,
        context: &CudaContext,
        name: &CStr,
    ) -> Result<Option<RawFunction>> {
        const OPERATION: &str = "find a kernel";
        context.run(OPERATION, || {
            let mut function = ptr::null_mut();
            // SAFETY: the module is loaded, the name ends in NUL, and the output is valid.
            match unsafe { driver::cuModuleGetFunction(&raw mut function, self.0, name.as_ptr()) } {
                Status::NOT_FOUND => Ok(None),
                status => status
                    .check(OPERATION)
                    .map(|()| Some(RawFunction(function))),
            }
        })
    }
}

impl RawFunction {
    /// # Safety
    /// The module is loaded, `arguments` point to what the kernel takes, and the launch is sound.
    #[inline]
    pub(crate) unsafe fn launch(
        &self,
        stream: &CudaStream,
        shape: LaunchShape,
        arguments: &[*mut c_void],
    ) -> Result<()> {
        let ([gx, gy, gz], [bx, by, bz]) = (shape.grid, shape.block);
        let (shared, raw) = (shape.shared_bytes, stream.as_raw());
        let (arguments, extra) = (arguments.as_ptr().cast_mut(), ptr::null_mut());
        let _entered = stream.context().enter_to(LAUNCH)?;
        // SAFETY: the stream is live, the driver only reads the arguments, and the caller vouches
        // for the rest.
        unsafe {
            driver::cuLaunchKernel(
                self.0, gx, gy, gz, bx, by, bz, shared, raw, arguments, extra,
            )
        }
        .check(LAUNCH)
    }

    fn parameter_sizes(&self, context: &CudaContext) -> Result<Option<Vec<usize>>> {
        const OPERATION: &str = "read a kernel's parameters";
        let Some(parameter) = context.newer().parameter else {
            return Ok(None);
        };
        context.run(OPERATION, || {
            let mut sizes = Vec::new();
            loop {
                let (mut offset, mut size) = (0, 0);
                // SAFETY: the module is loaded, and the outputs are valid.
                match unsafe { parameter(self.0, sizes.len(), &raw mut offset, &raw mut size) } {
                    // The driver has no count; it refuses the index past the last.
                    Status::INVALID_VALUE => return Ok(Some(sizes)),
                    status => status.check(OPERATION)?,
                }
                sizes.push(size);
            }
        })
    }
}
