//! Attaching to a stream of which only the driver's handle is known.

use std::ffi::c_void;

pub use gputick_driver::Owner;

use crate::{AnyContext, AnyDevice, AnyStream, Device, Error, ErrorKind, Result};

/// Borrows a `CUstream`, `cudaStream_t` or `hipStream_t` of `device`'s backend, and keeps `owner`
/// alive for as long as the stream is in use.
///
/// The stream's context is found from the handle, so it may be on another GPU than `device`. The
/// default streams (0, 1 and 2) have no context of their own, and get `device`'s.
///
/// ```
/// # use std::sync::Arc;
/// for gpu in gputick::devices().unwrap_or_default() {
///     // SAFETY: null is the legacy default stream, which is always there.
///     let (context, stream) = unsafe { gputick::attach_stream(&gpu, std::ptr::null_mut(), Arc::new(())) }?;
///     let profiler = gputick::Profiler::new(&context)?;
///     profiler.track("default", &stream)?.span("nothing").end();
/// }
/// # Ok::<(), gputick::Error>(())
/// ```
///
/// # Safety
/// `raw` is a stream that lives as long as `owner`. Its context is not destroyed while anything made
/// from the result lives.
///
/// # Errors
/// [`Unsupported`](ErrorKind::Unsupported) on a backend other than CUDA and HIP, or a driver error.
#[cfg_attr(
    not(any(feature = "gputick-cuda", feature = "gputick-hip")),
    allow(unused_variables, clippy::needless_pass_by_value)
)]
pub unsafe fn attach_stream(
    device: &AnyDevice,
    raw: *mut c_void,
    owner: Owner,
) -> Result<(AnyContext, AnyStream)> {
    #[cfg(feature = "gputick-cuda")]
    if let Ok(device) = device.native() {
        // SAFETY: the caller's promise is the same.
        let stream = unsafe { crate::cuda::CudaStream::attach(device, raw.cast(), owner) }?;
        return Ok((
            AnyContext::new(stream.context().clone()),
            AnyStream::new(stream),
        ));
    }
    #[cfg(feature = "gputick-hip")]
    if let Ok(device) = device.native() {
        // SAFETY: the caller's promise is the same.
        let stream = unsafe { crate::hip::HipStream::attach(device, raw.cast(), owner) }?;
        return Ok((
            AnyContext::new(stream.context().clone()),
            AnyStream::new(stream),
        ));
    }
    let detail = format!("the {} backend has no raw handles", device.info().backend);
    Err(Error::new(ErrorKind::Unsupported, "attach to a stream").with_detail(detail))
}
