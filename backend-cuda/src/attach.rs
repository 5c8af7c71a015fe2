//! The backend's handles, and the ways to get one from what a program already has.

#[cfg(any(feature = "linked", feature = "cudarc"))]
use std::sync::Arc;

use gputick_core::Result;
use gputick_driver::{GpuDevice, RawContext};

use crate::raw::{CUcontext, CUevent, CUstream};
use crate::vendor::Cuda;

gputick_driver::handles! {
    /// An NVIDIA GPU.
    ///
    /// Its context is the primary one, which cust, cudarc and the CUDA runtime use too. That stays
    /// open until the process ends, since closing it would wait for its work.
    ///
    /// ```
    /// use gputick_core::{Device, ErrorKind};
    ///
    /// match gputick_cuda::CudaDevice::all() {
    ///     Ok(devices) => println!("the first is {}", devices[0].info().name),
    ///     Err(error) if error.kind() == ErrorKind::NoDevice => println!("running on the CPU"),
    ///     Err(error) => eprintln!("{error}"),
    /// }
    /// ```
    device CudaDevice;
    /// A CUDA context. All handles to one context share one clock.
    context CudaContext;
    /// A CUDA stream. Clones name the same stream.
    stream CudaStream as CUstream;
    /// A CUDA event.
    event CudaEvent as CUevent;
}

impl CudaDevice {
    /// Lists the devices that this process can see, and touches none of them.
    ///
    /// # Errors
    /// [`NoDevice`](gputick_core::ErrorKind::NoDevice) if there is none or no driver, or a driver error.
    pub fn all() -> Result<Vec<Self>> {
        let devices = GpuDevice::all("NVIDIA", Cuda::get("list CUDA devices"))?;
        Ok(devices.into_iter().map(Self).collect())
    }
}

impl CudaContext {
    /// Borrows a context of the program's. It is never destroyed from here.
    ///
    /// If the program destroys it, later calls fail with
    /// [`DeviceLost`](gputick_core::ErrorKind::DeviceLost) and drops do nothing, as far as a driver of
    /// CUDA 12 or later can tell. To that end every call asks for the context's id first.
    ///
    /// # Safety
    /// `raw` is a live context. It is not destroyed during a call on anything made from it, nor
    /// while an [`Entered`](crate::Entered) of it lives. Before CUDA 12 it outlives all that is made
    /// from it, and any later context that is attached.
    ///
    /// # Errors
    /// [`InvalidArgument`](gputick_core::ErrorKind::InvalidArgument) for null, or a driver error.
    pub unsafe fn from_raw(raw: CUcontext) -> Result<Self> {
        // SAFETY: the caller's promise is the same.
        unsafe { Cuda::borrow_context(RawContext(raw.cast()), None) }.map(Self::new)
    }

    /// The driver's handle, valid while `self` lives.
    pub fn as_raw(&self) -> CUcontext {
        self.gpu.as_raw().0.cast()
    }

    /// The same context as cust's, which stays open even if cust's handle is dropped.
    ///
    /// # Errors
    /// When the driver refuses.
    #[cfg(feature = "linked")]
    pub fn from_cust(context: &cust::context::Context) -> Result<Self> {
        // SAFETY: the borrow keeps the context alive. It is always a primary context.
        gputick_core::Device::context(unsafe { Self::from_raw(context.as_raw()) }?.device())
    }

    /// Borrows cudarc's context and keeps it alive.
    ///
    /// # Errors
    /// When the driver refuses.
    #[cfg(feature = "cudarc")]
    pub fn from_cudarc(context: &Arc<cudarc::driver::CudaContext>) -> Result<Self> {
        let (raw, owner) = (RawContext(context.cu_ctx().cast()), Arc::clone(context));
        // SAFETY: the owner keeps the context alive.
        unsafe { Cuda::borrow_context(raw, Some(owner)) }.map(Self::new)
    }
}

#[cfg(feature = "linked")]
impl CudaStream {
    /// Borrows a cust stream of `context` and keeps it alive.
    ///
    /// # Errors
    /// [`WrongContext`](gputick_core::ErrorKind::WrongContext) or a driver error.
    pub fn from_cust(context: &CudaContext, stream: &Arc<cust::stream::Stream>) -> Result<Self> {
        // SAFETY: the owner keeps the stream alive.
        unsafe { Self::from_owner(context, stream.as_inner(), Arc::clone(stream) as _) }
    }

    /// Launches a cust kernel. This is the method that [`cust::launch!`] calls, so that macro takes
    /// a `CudaStream` as it takes cust's own, on any thread.
    ///
    /// # Safety
    /// As for [`cust::launch!`].
    ///
    /// # Errors
    /// When the driver refuses.
    pub unsafe fn launch(
        &self,
        function: &cust::function::Function<'_>,
        grid: impl Into<cust::function::GridSize>,
        block: impl Into<cust::function::BlockSize>,
        shared_bytes: u32,
        arguments: &[*mut std::ffi::c_void],
    ) -> Result<()> {
        let (grid, block) = (grid.into(), block.into());
        let shape = crate::LaunchShape {
            grid: [grid.x, grid.y, grid.z],
            block: [block.x, block.y, block.z],
            shared_bytes,
        };
        let kernel = gputick_driver::RawFunction(function.to_raw().cast());
        // SAFETY: the function borrows its module, and the caller vouches for the rest.
        unsafe { self.gpu.launch(kernel, shape, arguments) }
    }
}

#[cfg(feature = "cudarc")]
impl CudaStream {
    /// Borrows cudarc's stream, a default one too, and keeps it and its [context](Self::context)
    /// alive. No cudarc call is made, so an error that cudarc has stored stays the program's.
    ///
    /// # Errors
    /// When the driver refuses.
    pub fn from_cudarc(stream: &Arc<cudarc::driver::CudaStream>) -> Result<Self> {
        let context = CudaContext::from_cudarc(stream.context())?;
        // SAFETY: the owner keeps the stream alive.
        unsafe { Self::from_owner(&context, stream.cu_stream().cast(), Arc::clone(stream) as _) }
    }
}

#[cfg(feature = "cudarc")]
impl CudaEvent {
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
        let (raw, owner) = (
            gputick_driver::RawEvent(event.cu_event().cast()),
            Arc::clone(event),
        );
        // SAFETY: the event is that context's, and the owner keeps it alive.
        let event = unsafe { gputick_driver::GpuEvent::borrow(&context.gpu, raw, options, owner) };
        Ok(context.event(event))
    }
}
