//! Modules, buffers and launches: just enough to run a kernel from a file on either vendor's GPU.
//!
//! They take a GPU backend's own handles, or [`AnyContext`] and [`AnyStream`]. On any other backend
//! the constructors fail with [`Unsupported`](ErrorKind::Unsupported).
//!
//! ```
//! use gputick::compute::{DeviceBuffer, HostBuffer};
//! use gputick::{AnyContext, Context, Device};
//!
//! fn round_trip(context: &AnyContext) -> gputick::Result<()> {
//!     let stream = context.create_stream()?;
//!     let (mut host, device) = (HostBuffer::new(context, 4)?, DeviceBuffer::new(context, 4)?);
//!     host.contents()?.copy_from_slice(b"tick");
//!     host.upload(&stream, &device)?;
//!     host.download(&stream, &device)?;
//!     assert_eq!(host.contents()?, b"tick");
//!     Ok(())
//! }
//!
//! for gpu in gputick::devices().unwrap_or_default() {
//!     round_trip(&gpu.context()?)?;
//! }
//! # Ok::<(), gputick::Error>(())
//! ```

pub use gputick_driver::{DeviceBuffer, GpuGraph, HostBuffer, Kernel, LaunchShape, Module, OnGpu};
use gputick_driver::{GpuContext, GpuStream};

use crate::{AnyContext, AnyStream, Context, DeviceInfo, Error, ErrorKind, Result, Stream};

impl OnGpu<GpuContext> for AnyContext {
    fn on_gpu(&self) -> Result<&GpuContext> {
        #[cfg(feature = "gputick-cuda")]
        if self.domain().device().backend == "cuda" {
            return self.native::<crate::cuda::CudaContext>()?.on_gpu();
        }
        #[cfg(feature = "gputick-hip")]
        if self.domain().device().backend == "hip" {
            return self.native::<crate::hip::HipContext>()?.on_gpu();
        }
        Err(not_a_gpu(ErrorKind::Unsupported, self.domain().device()))
    }
}

impl OnGpu<GpuStream> for AnyStream {
    fn on_gpu(&self) -> Result<&GpuStream> {
        #[cfg(feature = "gputick-cuda")]
        if self.domain().device().backend == "cuda" {
            return self.native::<crate::cuda::CudaStream>()?.on_gpu();
        }
        #[cfg(feature = "gputick-hip")]
        if self.domain().device().backend == "hip" {
            return self.native::<crate::hip::HipStream>()?.on_gpu();
        }
        Err(not_a_gpu(ErrorKind::WrongBackend, self.domain().device()))
    }
}

fn not_a_gpu(kind: ErrorKind, device: &DeviceInfo) -> Error {
    let detail = format!("the {} backend cannot run kernels", device.backend);
    Error::new(kind, "use a GPU's driver").with_detail(detail)
}
