//! Safe ways in from the crates that Rust programs use CUDA through.

use std::ffi::c_void;
use std::sync::Arc;

use cust::function::{BlockSize, Function, GridSize};
use gputick_core::{Device, Result};

use crate::module::RawFunction;
use crate::{CudaContext, CudaStream, LaunchShape};

impl CudaContext {
    /// The same context as cust's, which stays open even if cust's handle is dropped.
    ///
    /// # Errors
    /// When the driver refuses.
    pub fn from_cust(context: &cust::context::Context) -> Result<Self> {
        // SAFETY: the borrow keeps the context alive. It is always a primary context.
        unsafe { Self::device_of(context.as_raw()) }?.context()
    }

    /// Borrows cudarc's context and keeps it alive.
    ///
    /// # Errors
    /// When the driver refuses.
    #[cfg(feature = "cudarc")]
    pub fn from_cudarc(context: &Arc<cudarc::driver::CudaContext>) -> Result<Self> {
        // SAFETY: the owner keeps the context alive.
        unsafe { Self::borrow(context.cu_ctx().cast(), Some(Arc::clone(context) as _)) }
    }
}

impl CudaStream {
    /// Borrows a cust stream of `context` and keeps it alive.
    ///
    /// # Errors
    /// [`WrongContext`](gputick_core::ErrorKind::WrongContext) or a driver error.
    pub fn from_cust(context: &CudaContext, stream: &Arc<cust::stream::Stream>) -> Result<Self> {
        // SAFETY: the owner keeps the stream alive.
        unsafe { Self::borrow(context, stream.as_inner(), Some(Arc::clone(stream) as _)) }
    }

    /// Borrows cudarc's stream, a default one too, and keeps it and its [context](Self::context)
    /// alive. No cudarc call is made, so an error that cudarc has stored stays the program's.
    ///
    /// # Errors
    /// When the driver refuses.
    #[cfg(feature = "cudarc")]
    pub fn from_cudarc(stream: &Arc<cudarc::driver::CudaStream>) -> Result<Self> {
        let context = CudaContext::from_cudarc(stream.context())?;
        // SAFETY: the owner keeps the stream alive.
        unsafe {
            Self::borrow(
                &context,
                stream.cu_stream().cast(),
                Some(Arc::clone(stream) as _),
            )
        }
    }

    /// Launches a cust kernel. This is the method that [`cust::launch!`] calls, so that macro takes
    /// a `CudaStream` as it takes cust's own, on any thread.
    ///
    /// # Safety
    /// As for [`cust::launch!`].
    ///
    /// # Errors
    /// When the driver refuses.
    #[inline]
    pub unsafe fn launch(
        &self,
        function: &Function<'_>,
        grid: impl Into<GridSize>,
        block: impl Into<BlockSize>,
        shared_bytes: u32,
        arguments: &[*mut c_void],
    ) -> Result<()> {
        let (grid, block) = (grid.into(), block.into());
        let shape = LaunchShape {
            grid: [grid.x, grid.y, grid.z],
            block: [block.x, block.y, block.z],
            shared_bytes,
        };
        // SAFETY: the function borrows its module, and the caller vouches for the rest.
        unsafe { RawFunction(function.to_raw()).launch(self, shape, arguments) }
    }
}

#[cfg(feature = "cudarc")]
impl crate::CudaEvent {
    /// Borrows an event that the program has recorded through cudarc, and keeps it alive.
    ///
    /// `options` say how it was made; cudarc's default is
    /// [`UNTIMED`](gputick_core::EventOptions::UNTIMED).
    ///
    /// # Errors
    /// When the driver refuses.
    pub fn from_cudarc(
        event: &Arc<cudarc::driver::CudaEvent>,
        options: gputick_core::EventOptions,
    ) -> Result<Self> {
        let context = CudaContext::from_cudarc(event.context())?;
        let (raw, owner) = (event.cu_event().cast(), Arc::clone(event));
        // SAFETY: the event is that context's, and the owner keeps it alive.
        Ok(unsafe { Self::borrow(&context, raw, options, Some(owner)) })
    }
}
