use std::ffi::CString;
use std::sync::Arc;

use gputick_core::{Error, ErrorKind, Result};
use parking_lot::Mutex;

use crate::{
    GpuContext, GpuStream, LaunchShape, ModuleImage, OnGpu, RawFunction, RawModule, Status,
};

const FIND: &str = "find a kernel";
const LAUNCH: &str = "launch a kernel";

/// A module that stays loaded until its holder unloads it.
#[derive(Debug)]
pub struct LoadedModule {
    /// The driver's handle.
    pub raw: RawModule,
    /// What the driver was given. Some go on reading it after the load.
    pub image: ModuleImage,
}

/// What a [`Vendor`](crate::Vendor) does its own way with modules.
///
/// # Safety
/// Each method does what it says.
pub unsafe trait ModuleVendor {
    /// Loads an image, and compiles it first if it is source text.
    ///
    /// # Safety
    /// As for [`Module::load`].
    unsafe fn load_module(&self, context: &GpuContext, image: ModuleImage) -> Result<LoadedModule>;

    /// The names of a module's kernels, in any order.
    ///
    /// # Safety
    /// The module is loaded in `context`.
    unsafe fn kernel_names(
        &self,
        context: &GpuContext,
        module: &LoadedModule,
    ) -> Result<Vec<String>>;

    /// The size of each parameter of a kernel, if the driver can tell.
    ///
    /// # Safety
    /// The module is loaded in `context`, and `function` is its kernel called `name`.
    unsafe fn parameter_sizes(
        &self,
        context: &GpuContext,
        module: &LoadedModule,
        name: &str,
        function: RawFunction,
    ) -> Result<Option<Vec<usize>>>;

    /// Lets a kernel have `bytes` of dynamic shared memory, on a driver that must be asked.
    ///
    /// # Safety
    /// The kernel is loaded in `context`.
    unsafe fn allow_shared(
        &self,
        _context: &GpuContext,
        _kernel: RawFunction,
        _bytes: u32,
    ) -> Result<()> {
        Ok(())
    }
}

/// Device code in a context.
///
/// Dropping it and its last [`Kernel`] unloads it. CUDA then waits for the device, and HIP does not.
#[derive(Clone, Debug)]
pub struct Module(Arc<Inner>);

#[derive(Debug)]
struct Inner {
    loaded: LoadedModule,
    context: GpuContext,
}

impl Module {
    /// Loads PTX, a cubin or a fatbin on CUDA; HIP C++, a code object or a bundle on HIP. This may
    /// block.
    ///
    /// # Safety
    /// The image is source text, or a binary that is whole and well formed: the driver follows its
    /// offsets without checking them. Many that were cut short are refused, but not all can be.
    ///
    /// # Errors
    /// [`InvalidArgument`](ErrorKind::InvalidArgument) with the compiler's log,
    /// [`Unsupported`](ErrorKind::Unsupported) for a context that is not a GPU's, or a driver error.
    pub unsafe fn load(context: &impl OnGpu<GpuContext>, image: &[u8]) -> Result<Self> {
        let context = context.on_gpu()?.clone();
        // SAFETY: the caller vouches for the image.
        let loaded = unsafe {
            context
                .vendor()
                .load_module(&context, ModuleImage::new(image)?)
        }?;
        Ok(Self(Arc::new(Inner { loaded, context })))
    }

    /// The names of the module's kernels, sorted.
    ///
    /// # Errors
    /// [`Unsupported`](ErrorKind::Unsupported) before CUDA 12.4, and on HIP for a bundle; or a
    /// driver error.
    pub fn kernel_names(&self) -> Result<Vec<String>> {
        let Inner { loaded, context } = &*self.0;
        // SAFETY: the module is loaded in that context.
        let mut names = unsafe { context.vendor().kernel_names(context, loaded) }?;
        names.sort();
        Ok(names)
    }

    /// Finds a kernel, and loads it if the driver had put that off.
    ///
    /// # Errors
    /// [`InvalidArgument`](ErrorKind::InvalidArgument), with the names that exist, or a driver error.
    pub fn kernel(&self, name: &str) -> Result<Kernel> {
        let Inner { loaded, context } = &*self.0;
        let raw = function(context, loaded, name)?
            .ok_or_else(|| not_found(name, self.kernel_names().ok()))?;
        Ok(Kernel {
            raw,
            // SAFETY: the module is loaded in that context, and this is its kernel.
            parameter_sizes: unsafe {
                context.vendor().parameter_sizes(context, loaded, name, raw)
            }?,
            module: self.clone(),
        })
    }
}

impl Drop for Inner {
    fn drop(&mut self) {
        // SAFETY: the module is ours, and this is its last use.
        self.context
            .run("unload a module", |calls| unsafe {
                calls.module_unload(self.loaded.raw)
            })
            .ok();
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
    /// The size in bytes of each parameter, where the module's [names](Module::kernel_names) are known.
    pub fn parameter_sizes(&self) -> Option<&[usize]> {
        self.parameter_sizes.as_deref()
    }

    /// Enqueues the kernel, with the bytes of each argument.
    ///
    /// # Safety
    /// The kernel is sound with this shape and these arguments, and the memory that it uses lives
    /// until it ends; on HIP, so does `self`. Where the [sizes](Self::parameter_sizes) are unknown,
    /// the arguments fit.
    ///
    /// # Errors
    /// [`InvalidArgument`](ErrorKind::InvalidArgument) for a shape or arguments that do not fit,
    /// [`WrongContext`](ErrorKind::WrongContext), or a driver error.
    pub unsafe fn launch(
        &self,
        stream: &impl OnGpu<GpuStream>,
        shape: LaunchShape,
        arguments: &[&[u8]],
    ) -> Result<()> {
        let (stream, context) = (stream.on_gpu()?, &self.module.0.context);
        context.check_same(stream.context(), LAUNCH)?;
        let refuse = |why| Err(Error::new(ErrorKind::InvalidArgument, LAUNCH).with_detail(why));
        if shape.grid.contains(&0) || shape.block.contains(&0) {
            return refuse(format!("{shape} has no threads"));
        }
        let (given, pointers): (Vec<_>, Vec<_>) = (arguments.iter())
            .map(|bytes| (bytes.len(), bytes.as_ptr().cast_mut().cast()))
            .unzip();
        if let Some(wanted) = self.parameter_sizes().filter(|wanted| *wanted != given) {
            return refuse(format!(
                "it takes arguments of {wanted:?} bytes, and was given {given:?}"
            ));
        }
        // SAFETY: the module is loaded, and the caller vouches for the rest.
        let launched = unsafe {
            (context
                .vendor()
                .allow_shared(context, self.raw, shape.shared_bytes))
            .and_then(|()| stream.launch(self.raw, shape, &pointers))
        };
        launched.map_err(|error| error.with_detail(shape.to_string()))
    }
}

impl GpuContext {
    /// Loads kernels of our own from source text. They stay until the native context goes.
    pub(crate) fn load_for_good<const N: usize>(
        &self,
        source: &str,
        names: [&str; N],
    ) -> Result<[RawFunction; N]> {
        /// The driver may go on reading them.
        static IMAGES: Mutex<Vec<ModuleImage>> = Mutex::new(Vec::new());

        // SAFETY: the image is source text.
        let loaded = unsafe {
            self.vendor()
                .load_module(self, ModuleImage::new(source.as_bytes())?)
        }?;
        let mut kernels = [RawFunction::default(); N];
        for (kernel, name) in kernels.iter_mut().zip(names) {
            *kernel = function(self, &loaded, name)?.ok_or_else(|| not_found(name, None))?;
        }
        IMAGES.lock().push(loaded.image);
        Ok(kernels)
    }
}

fn function(
    context: &GpuContext,
    module: &LoadedModule,
    name: &str,
) -> Result<Option<RawFunction>> {
    let Ok(name) = CString::new(name) else {
        return Ok(None);
    };
    let mut status = Status::SUCCESS;
    let found = context.create(FIND, |calls, out| {
        // SAFETY: the module is loaded, the name ends in NUL, and the output is valid.
        status = unsafe { calls.module_function(out, module.raw, name.as_ptr()) };
        status
    });
    (status != Status::NOT_FOUND).then_some(found).transpose()
}

fn not_found(name: &str, names: Option<Vec<String>>) -> Error {
    let others = names
        .map(|names| format!(", only {names:?}"))
        .unwrap_or_default();
    Error::new(ErrorKind::InvalidArgument, FIND)
        .with_detail(format!("the module has no {name:?}{others}"))
}
