//! A backend's public types.

use gputick_core::Result;

/// A program's object whose drop destroys a native handle.
pub type Owner = std::sync::Arc<dyn std::any::Any + Send + Sync>;

/// A context or a stream that may be a real GPU's, and so can run kernels and hold memory.
///
/// Each GPU backend's own types have this trait, and so do `AnyContext` and `AnyStream`.
pub trait OnGpu<Handle> {
    /// The handle that both GPU backends share.
    ///
    /// # Errors
    /// On any other backend.
    fn on_gpu(&self) -> Result<&Handle>;
}

impl<Handle, T: OnGpu<Handle>> OnGpu<Handle> for &T {
    fn on_gpu(&self) -> Result<&Handle> {
        T::on_gpu(self)
    }
}

/// Defines a backend's device, context, stream and event, and implements core's traits for them.
///
/// They are types of the backend's own, so that it can add ways to attach, and so that one vendor's
/// handle is never given to the other's driver. `as` gives the type of a raw handle.
#[macro_export]
macro_rules! handles {
    (
        $(#[$device_doc:meta])* device $Device:ident;
        $(#[$context_doc:meta])* context $Context:ident;
        $(#[$stream_doc:meta])* stream $Stream:ident as $RawStream:ty;
        $(#[$event_doc:meta])* event $Event:ident as $RawEvent:ty;
    ) => {
        $(#[$device_doc])*
        #[derive(Clone, Debug)]
        pub struct $Device(pub(crate) $crate::GpuDevice);

        $(#[$context_doc])*
        #[derive(Clone, Debug)]
        pub struct $Context {
            gpu: $crate::GpuContext,
            device: std::sync::Arc<$Device>,
        }

        $(#[$stream_doc])*
        #[derive(Clone, Debug)]
        pub struct $Stream {
            gpu: $crate::GpuStream,
            context: $Context,
        }

        $(#[$event_doc])*
        #[derive(Debug)]
        pub struct $Event {
            gpu: $crate::GpuEvent,
            context: $Context,
        }

        const _: () = {
            use std::sync::Arc;
            use std::time::Duration;

            use gputick_core::backend::graph::GraphStream;
            use gputick_core::backend::{ClockDomain, EventState, Gate};
            use gputick_core::{DeviceInfo, Elapsed, EventOptions, Result, TimingEvent};
            use $crate::{GpuContext, GpuEvent, GpuStream, OnGpu, Owner, RawEvent, RawStream};

            impl $Device {
                /// The driver's number for the device.
                pub fn as_raw(&self) -> std::ffi::c_int {
                    self.0.as_raw()
                }
            }

            impl gputick_core::Device for $Device {
                type Context = $Context;

                fn info(&self) -> &DeviceInfo {
                    self.0.info()
                }

                fn context(&self) -> Result<$Context> {
                    self.0.context().map($Context::new)
                }
            }

            impl $Context {
                fn new(gpu: GpuContext) -> Self {
                    let device = Arc::new($Device(gpu.device().clone()));
                    Self { gpu, device }
                }

                /// The device that the context is on.
                pub fn device(&self) -> &$Device {
                    &self.device
                }

                /// Makes this the thread's current context for a while, as the program's own driver
                /// calls need.
                ///
                /// # Errors
                /// [`Forked`](gputick_core::ErrorKind::Forked) or a driver error.
                pub fn enter(&self) -> Result<$crate::Entered<'_>> {
                    self.gpu.enter("enter a context")
                }

                fn stream(&self, gpu: GpuStream) -> $Stream {
                    $Stream { gpu, context: self.clone() }
                }

                fn event(&self, gpu: GpuEvent) -> $Event {
                    $Event { gpu, context: self.clone() }
                }
            }

            impl OnGpu<GpuContext> for $Context {
                fn on_gpu(&self) -> Result<&GpuContext> {
                    Ok(&self.gpu)
                }
            }

            impl gputick_core::Context for $Context {
                type Stream = $Stream;
                type Event = $Event;

                fn domain(&self) -> &Arc<ClockDomain> {
                    self.gpu.domain()
                }

                fn create_stream(&self) -> Result<$Stream> {
                    Ok(self.stream(GpuStream::create(&self.gpu, false)?))
                }

                fn create_clock_stream(&self) -> Result<$Stream> {
                    Ok(self.stream(GpuStream::create(&self.gpu, true)?))
                }

                fn create_event(&self, options: EventOptions) -> Result<$Event> {
                    Ok(self.event(GpuEvent::create(&self.gpu, options)?))
                }
            }

            impl $Stream {
                /// The legacy default stream, which is ordered with every blocking stream of `context`.
                pub fn legacy(context: &$Context) -> Self {
                    context.stream(GpuStream::default_of(&context.gpu, false))
                }

                /// The per-thread default stream: on each thread, that thread's own.
                pub fn per_thread(context: &$Context) -> Self {
                    context.stream(GpuStream::default_of(&context.gpu, true))
                }

                /// Borrows a stream of the program's, or a default stream. It is never destroyed from here.
                ///
                /// # Safety
                /// `raw` is a stream that outlives the result and its clones.
                ///
                /// # Errors
                /// [`WrongContext`](gputick_core::ErrorKind::WrongContext) if it is not `context`'s, or a
                /// driver error.
                pub unsafe fn from_raw(context: &$Context, raw: $RawStream) -> Result<Self> {
                    // SAFETY: the caller's promise is the same.
                    unsafe { Self::from_owner(context, raw, Arc::new(())) }
                }

                /// As [`from_raw`](Self::from_raw), and keeps `owner` alive, whose drop destroys the stream.
                ///
                /// # Safety
                /// `raw` is a stream that lives as long as `owner`.
                ///
                /// # Errors
                /// As for [`from_raw`](Self::from_raw).
                pub unsafe fn from_owner(context: &$Context, raw: $RawStream, owner: Owner) -> Result<Self> {
                    // SAFETY: the caller's promise is the same.
                    let gpu = unsafe { GpuStream::borrow(&context.gpu, RawStream(raw.cast()), owner) }?;
                    Ok(context.stream(gpu))
                }

                /// As [`from_owner`](Self::from_owner), in whichever context the stream has. A default
                /// stream has none of its own, and gets `device`'s.
                ///
                /// # Safety
                /// `raw` is a stream that lives as long as `owner`. Its context is not destroyed while
                /// anything made from the result lives.
                ///
                /// # Errors
                /// When the driver refuses.
                pub unsafe fn attach(device: &$Device, raw: $RawStream, owner: Owner) -> Result<Self> {
                    // SAFETY: the caller's promise is the same.
                    unsafe {
                        let context = device.0.context_of(RawStream(raw.cast()))?;
                        Self::from_owner(&$Context::new(context), raw, owner)
                    }
                }

                /// The driver's handle, valid while `self` lives.
                pub fn as_raw(&self) -> $RawStream {
                    self.gpu.as_raw().0.cast()
                }

                /// The context that the stream belongs to.
                pub fn context(&self) -> &$Context {
                    &self.context
                }
            }

            impl OnGpu<GpuStream> for $Stream {
                fn on_gpu(&self) -> Result<&GpuStream> {
                    Ok(&self.gpu)
                }
            }

            impl gputick_core::Stream for $Stream {
                fn domain(&self) -> &Arc<ClockDomain> {
                    self.context.gpu.domain()
                }

                fn record(&self, event: &dyn TimingEvent) -> Result<()> {
                    self.gpu.record(&event.downcast::<$Event>()?.gpu)
                }

                fn wait_event(&self, event: &dyn TimingEvent) -> Result<()> {
                    self.gpu.wait_event(&event.downcast::<$Event>()?.gpu)
                }

                fn synchronize(&self) -> Result<()> {
                    self.gpu.synchronize()
                }

                fn is_capturing(&self) -> Result<bool> {
                    self.gpu.is_capturing()
                }

                fn is_per_thread(&self) -> bool {
                    self.gpu.as_raw() == RawStream::PER_THREAD
                }

                fn spin(&self, duration: Duration) -> Result<()> {
                    self.gpu.spin(duration)
                }

                fn gate(&self, limit: Duration) -> Result<Box<dyn Gate>> {
                    self.gpu.gate(limit)
                }

                fn flush_l2(&self) -> Result<()> {
                    self.gpu.flush_l2()
                }

                fn graphs(&self) -> Result<Box<dyn GraphStream>> {
                    self.gpu.graphs()
                }
            }

            impl $Event {
                /// Borrows an event that the program has recorded. It is never destroyed from here.
                ///
                /// The driver cannot be asked how an event was made, so `options` must say.
                ///
                /// # Safety
                /// `raw` is an event of `context`, and outlives the result. On HIP, so does the stream
                /// that it was recorded on, unless it has timing.
                pub unsafe fn from_raw(context: &$Context, raw: $RawEvent, options: EventOptions) -> Self {
                    // SAFETY: the caller's promise is the same.
                    context.event(unsafe { GpuEvent::borrow(&context.gpu, RawEvent(raw.cast()), options, Arc::new(())) })
                }

                /// The driver's handle, valid while `self` lives.
                ///
                /// After recording it yourself, outside any graph capture, say so with
                /// [`EventState::assume_recorded`].
                pub fn as_raw(&self) -> $RawEvent {
                    self.gpu.as_raw().0.cast()
                }

                /// The context that the event belongs to.
                pub fn context(&self) -> &$Context {
                    &self.context
                }
            }

            impl TimingEvent for $Event {
                fn state(&self) -> &EventState {
                    self.gpu.state()
                }

                fn as_any(&self) -> &dyn std::any::Any {
                    self
                }

                fn query(&self) -> Result<bool> {
                    self.gpu.query()
                }

                fn wait(&self) -> Result<()> {
                    self.gpu.wait()
                }

                fn elapsed_since(&self, earlier: &dyn TimingEvent) -> Result<Elapsed> {
                    self.gpu.elapsed_since(&earlier.downcast::<Self>()?.gpu)
                }
            }
        };
    };
}
