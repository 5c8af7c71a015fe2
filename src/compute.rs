//! Modules, buffers and launches on whichever GPU backend was chosen at run time.
//!
//! This is just enough to run a kernel from a file. Each item forwards to the one of the same name
//! in `gputick::cuda` or `gputick::hip`, which documents the details. On any other backend the
//! constructors fail with [`Unsupported`](ErrorKind::Unsupported).

use std::any::Any;
use std::fmt::Debug;

pub use crate::backend::kit::LaunchShape;
use crate::{AnyContext, AnyStream, Context, Error, ErrorKind, Result};

/// Returns `$make`, written for `$gpu` as the backend of `$context` and with that as its own type.
macro_rules! make {
    ($context:ident, $operation:literal, $gpu:ident => $make:expr) => {{
        #[cfg(feature = "cuda")]
        if let Ok($context) = $context.native::<crate::cuda::CudaContext>() {
            use crate::cuda as $gpu;
            return Ok(Self(Box::new($make?)));
        }
        #[cfg(feature = "hip")]
        if let Ok($context) = $context.native::<crate::hip::HipContext>() {
            use crate::hip as $gpu;
            return Ok(Self(Box::new($make?)));
        }
        let backend = $context.domain().device().backend;
        Err(Error::new(ErrorKind::Unsupported, $operation)
            .with_detail(format!("the {backend} backend cannot run kernels")))
    }};
}

/// Device code in a context.
#[derive(Debug)]
pub struct Module(Box<dyn ModuleBridge>);

impl Module {
    /// Loads PTX, a cubin or a fatbin on CUDA; HIP C++ or a code object on HIP. This may block.
    ///
    /// # Safety
    /// A binary image is well formed. One that is merely cut short is refused.
    ///
    /// # Errors
    /// [`InvalidArgument`](ErrorKind::InvalidArgument), with the compiler's log, or a driver error.
    pub unsafe fn load(context: &AnyContext, image: &[u8]) -> Result<Self> {
        // SAFETY: the caller's promise is the same.
        make!(context, "load a module", gpu => unsafe { gpu::Module::load(context, image) })
    }

    /// The names of the module's kernels, sorted.
    ///
    /// # Errors
    /// [`Unsupported`](ErrorKind::Unsupported) where the driver cannot tell, or a driver error.
    pub fn kernel_names(&self) -> Result<Vec<String>> {
        self.0.kernel_names()
    }

    /// Finds a kernel.
    ///
    /// # Errors
    /// [`InvalidArgument`](ErrorKind::InvalidArgument), with the names that exist, or a driver error.
    pub fn kernel(&self, name: &str) -> Result<Kernel> {
        self.0.kernel(name)
    }
}

/// A kernel of a [`Module`], which it keeps loaded.
#[derive(Debug)]
pub struct Kernel(Box<dyn KernelBridge>);

impl Kernel {
    /// The size in bytes of each parameter, where the driver can tell.
    pub fn parameter_sizes(&self) -> Option<&[usize]> {
        self.0.parameter_sizes()
    }

    /// Enqueues the kernel, with the bytes of each argument.
    ///
    /// # Safety
    /// The kernel is sound with this shape and these arguments, and it and the memory that it uses
    /// live until it ends. Where the [sizes](Self::parameter_sizes) are unknown, the arguments fit.
    ///
    /// # Errors
    /// For a shape or arguments that do not fit, a stream from elsewhere, or a driver's refusal.
    pub unsafe fn launch(
        &self,
        stream: &AnyStream,
        shape: LaunchShape,
        arguments: &[&[u8]],
    ) -> Result<()> {
        // SAFETY: the caller's promise is the same.
        unsafe { self.0.launch(stream, shape, arguments) }
    }
}

/// Device memory. Dropping it waits for the device.
#[derive(Debug)]
pub struct DeviceBuffer(Box<dyn DeviceBufferBridge>);

impl DeviceBuffer {
    /// Allocates `bytes` of unspecified content.
    ///
    /// # Errors
    /// For zero bytes, or more than the device has free.
    pub fn new(context: &AnyContext, bytes: usize) -> Result<Self> {
        make!(context, "allocate device memory", gpu => gpu::DeviceBuffer::new(context, bytes))
    }

    /// The address to hand to a kernel.
    pub fn address(&self) -> u64 {
        self.0.address()
    }
}

/// Pinned host memory, which the device copies without the host's help. Dropping it waits for the
/// device.
#[derive(Debug)]
pub struct HostBuffer(Box<dyn HostBufferBridge>);

impl HostBuffer {
    /// Allocates `bytes` of zeros.
    ///
    /// # Errors
    /// For zero bytes, or more than can be pinned.
    pub fn new(context: &AnyContext, bytes: usize) -> Result<Self> {
        make!(context, "pin host memory", gpu => gpu::HostBuffer::new(context, bytes))
    }

    /// **Blocks** until the buffer's copies have completed, and gives its bytes.
    ///
    /// # Errors
    /// When a copy or the device failed.
    pub fn contents(&mut self) -> Result<&mut [u8]> {
        self.0.contents()
    }

    /// Enqueues a copy of the whole buffer to `device`.
    ///
    /// # Errors
    /// For buffers of different lengths, a stream that is capturing or from elsewhere, or a driver's refusal.
    pub fn upload(&mut self, stream: &AnyStream, device: &DeviceBuffer) -> Result<()> {
        self.0.upload(stream, &*device.0)
    }

    /// Enqueues a copy of `device` over the whole buffer.
    ///
    /// # Errors
    /// As for [`upload`](Self::upload).
    pub fn download(&mut self, stream: &AnyStream, device: &DeviceBuffer) -> Result<()> {
        self.0.download(stream, &*device.0)
    }
}

trait ModuleBridge: Debug + Send + Sync {
    fn kernel_names(&self) -> Result<Vec<String>>;
    fn kernel(&self, name: &str) -> Result<Kernel>;
}

trait KernelBridge: Debug + Send + Sync {
    fn parameter_sizes(&self) -> Option<&[usize]>;
    unsafe fn launch(
        &self,
        stream: &AnyStream,
        shape: LaunchShape,
        arguments: &[&[u8]],
    ) -> Result<()>;
}

trait DeviceBufferBridge: Any + Debug + Send + Sync {
    fn address(&self) -> u64;
}

trait HostBufferBridge: Debug + Send + Sync {
    fn contents(&mut self) -> Result<&mut [u8]>;
    fn upload(&mut self, stream: &AnyStream, device: &dyn Any) -> Result<()>;
    fn download(&mut self, stream: &AnyStream, device: &dyn Any) -> Result<()>;
}

/// Implements the bridges with a backend's own methods of the same names.
#[cfg(any(feature = "cuda", feature = "hip"))]
macro_rules! bridge {
    ($gpu:ident) => {
        impl ModuleBridge for crate::$gpu::Module {
            fn kernel_names(&self) -> Result<Vec<String>> {
                self.kernel_names()
            }

            fn kernel(&self, name: &str) -> Result<Kernel> {
                Ok(Kernel(Box::new(self.kernel(name)?)))
            }
        }

        impl KernelBridge for crate::$gpu::Kernel {
            fn parameter_sizes(&self) -> Option<&[usize]> {
                self.parameter_sizes()
            }

            unsafe fn launch(
                &self,
                stream: &AnyStream,
                shape: LaunchShape,
                arguments: &[&[u8]],
            ) -> Result<()> {
                // SAFETY: the caller's promise is the same.
                unsafe { self.launch(stream.native()?, shape, arguments) }
            }
        }

        impl DeviceBufferBridge for crate::$gpu::DeviceBuffer {
            fn address(&self) -> u64 {
                self.address()
            }
        }

        impl HostBufferBridge for crate::$gpu::HostBuffer {
            fn contents(&mut self) -> Result<&mut [u8]> {
                self.contents()
            }

            fn upload(&mut self, stream: &AnyStream, device: &dyn Any) -> Result<()> {
                self.upload(stream.native()?, crate::any::native(device)?)
            }

            fn download(&mut self, stream: &AnyStream, device: &dyn Any) -> Result<()> {
                self.download(stream.native()?, crate::any::native(device)?)
            }
        }
    };
}

#[cfg(feature = "cuda")]
bridge!(cuda);
#[cfg(feature = "hip")]
bridge!(hip);
