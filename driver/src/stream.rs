use std::ffi::c_void;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use gputick_core::backend::ProcessLocal;
use gputick_core::{Error, ErrorKind, Result};

use crate::{Calls, GpuContext, GpuEvent, LaunchShape, Owner, RawFunction, RawStream, Status};

/// A stream of either vendor. Its methods keep the contracts of [`Stream`]'s.
///
/// [`Stream`]: gputick_core::Stream
#[derive(Clone, Debug)]
pub struct GpuStream(Arc<Inner>);

#[derive(Debug)]
struct Inner {
    raw: RawStream,
    /// How many markers it has had, if it is for the clock's probes.
    probes: Option<AtomicU32>,
    /// What keeps a stream of the program's alive. One of ours has none.
    owner: Option<ProcessLocal<Owner>>,
    context: GpuContext,
}

#[allow(missing_docs, reason = "the trait documents them")]
impl GpuStream {
    /// Creates a stream. `for_clock` says that only the clock's probes will use it.
    pub fn create(context: &GpuContext, for_clock: bool) -> Result<Self> {
        let raw = context.vendor().create_stream(context, for_clock)?;
        Ok(Self(Arc::new(Inner {
            raw,
            probes: for_clock.then(AtomicU32::default),
            owner: None,
            context: context.clone(),
        })))
    }

    /// The legacy default stream, or the per-thread one.
    pub fn default_of(context: &GpuContext, per_thread: bool) -> Self {
        let raw = if per_thread {
            RawStream::PER_THREAD
        } else {
            RawStream::LEGACY
        };
        Self::borrowed(context, raw, Arc::new(()))
    }

    /// Borrows a stream of the program's, or a default stream.
    ///
    /// # Safety
    /// `raw` is a stream that lives as long as `owner`.
    ///
    /// # Errors
    /// [`WrongContext`](ErrorKind::WrongContext) if it is not `context`'s, or a driver error.
    pub unsafe fn borrow(context: &GpuContext, raw: RawStream, owner: Owner) -> Result<Self> {
        const OPERATION: &str = "attach to a stream";
        let stream = Self::borrowed(context, raw, owner);
        context.check_alive(OPERATION)?;
        if !raw.is_default() {
            // SAFETY: the caller vouches for the stream.
            context.check_same(&unsafe { context.vendor().stream_context(raw) }?, OPERATION)?;
        }
        Ok(stream)
    }

    fn borrowed(context: &GpuContext, raw: RawStream, owner: Owner) -> Self {
        Self(Arc::new(Inner {
            raw,
            probes: None,
            owner: Some(ProcessLocal::new(owner)),
            context: context.clone(),
        }))
    }

    pub fn as_raw(&self) -> RawStream {
        self.0.raw
    }

    pub fn context(&self) -> &GpuContext {
        &self.0.context
    }

    /// Counts a marker, and gives the number before it, on a stream that only the clock's probes use.
    pub fn count_probe(&self) -> Option<u32> {
        Some(self.0.probes.as_ref()?.fetch_add(1, Ordering::Relaxed))
    }

    /// Makes a call on the stream. Only a default stream needs its context to be current.
    #[inline]
    pub fn call(
        &self,
        operation: &'static str,
        call: impl FnOnce(&Calls, RawStream) -> Status,
    ) -> Result<()> {
        let Inner { raw, context, .. } = &*self.0;
        let _entered = if raw.is_default() {
            Some(context.enter(operation)?)
        } else {
            context.check_usable(operation)?;
            None
        };
        call(context.calls(), *raw).check(context.vendor(), operation)
    }

    #[inline]
    pub fn record(&self, event: &GpuEvent) -> Result<()> {
        event.state().record(self.context().domain(), || {
            self.context().vendor().before_record(self, event)?;
            // SAFETY: the event and the stream are live.
            self.call("record an event", |calls, raw| unsafe {
                calls.event_record(event.as_raw(), raw)
            })
        })
    }

    /// The event must be of the same vendor.
    pub fn wait_event(&self, event: &GpuEvent) -> Result<()> {
        const OPERATION: &str = "make a stream wait";
        let vendor = self.context().vendor();
        if !std::ptr::addr_eq(vendor, event.context().vendor()) {
            return Err(Error::new(ErrorKind::WrongBackend, OPERATION));
        }
        event.state().check_recorded(OPERATION)?;
        event.context().check_usable(OPERATION)?;
        if vendor.skips_wait_for(event) {
            return Ok(());
        }
        // SAFETY: the event and the stream are live.
        self.call(OPERATION, |calls, raw| unsafe {
            calls.stream_wait_event(raw, event.as_raw(), 0)
        })
    }

    pub fn synchronize(&self) -> Result<()> {
        const OPERATION: &str = "wait for a stream";
        // Waiting for a stream breaks its own capture in any mode.
        if self.is_capturing()? {
            return Err(Error::new(ErrorKind::Capturing, OPERATION));
        }
        // SAFETY: the stream is live.
        self.context().run(OPERATION, |calls| unsafe {
            calls.stream_synchronize(self.0.raw)
        })
    }

    #[inline]
    pub fn is_capturing(&self) -> Result<bool> {
        let mut capture_status = 0;
        // SAFETY: the stream is live, and the output is valid.
        let asked = self.call("ask whether a stream is capturing", |calls, raw| unsafe {
            calls.stream_is_capturing(raw, &raw mut capture_status)
        });
        match asked {
            // This is the legacy stream, and using it would break another stream's capture.
            Err(error) if error.kind() == ErrorKind::Capturing => Ok(true),
            asked => asked.map(|()| capture_status != 0),
        }
    }

    /// Enqueues a kernel.
    ///
    /// # Safety
    /// The kernel is loaded, `arguments` point to what it takes, and the launch is sound.
    pub unsafe fn launch(
        &self,
        kernel: RawFunction,
        shape: LaunchShape,
        arguments: &[*mut c_void],
    ) -> Result<()> {
        const OPERATION: &str = "launch a kernel";
        let ([gx, gy, gz], [bx, by, bz], shared) = (shape.grid, shape.block, shape.shared_bytes);
        let (arguments, extra) = (arguments.as_ptr().cast_mut(), std::ptr::null_mut());
        let (_entered, vendor) = (self.context().enter(OPERATION)?, self.context().vendor());
        // SAFETY: the stream is live, the driver only reads the arguments, and the caller vouches
        // for the rest.
        unsafe {
            vendor.calls().launch(
                kernel, gx, gy, gz, bx, by, bz, shared, self.0.raw, arguments, extra,
            )
        }
        .check(vendor, OPERATION)
    }

    /// [Launches](Self::launch) a kernel whose parameters are all `u64`.
    ///
    /// # Safety
    /// As for [`launch`](Self::launch).
    pub(crate) unsafe fn launch_with_words<const N: usize>(
        &self,
        kernel: RawFunction,
        shape: LaunchShape,
        mut words: [u64; N],
    ) -> Result<()> {
        let arguments = words.each_mut().map(|word| std::ptr::from_mut(word).cast());
        // SAFETY: the caller's promise is the same.
        unsafe { self.launch(kernel, shape, &arguments) }
    }
}

impl Drop for Inner {
    fn drop(&mut self) {
        if self.owner.is_none() && self.context.check_alive("destroy a stream").is_ok() {
            // SAFETY: the stream is ours, and this is its last use.
            unsafe { self.context.vendor().destroy_stream(self.raw) };
        }
    }
}
