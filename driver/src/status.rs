//! What driver calls return, and the ways of making one.

use std::ffi::c_int;

use gputick_core::{Error, ErrorKind, Result};

use crate::Vendor;

/// What a driver call returns. Any integer is valid. HIP numbers its codes as CUDA does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Status(pub c_int);

#[allow(missing_docs, reason = "these are the vendors' names")]
impl Status {
    pub const SUCCESS: Self = Self(0);
    pub const INVALID_VALUE: Self = Self(1);
    pub const DEINITIALIZED: Self = Self(4);
    pub const NOT_FOUND: Self = Self(500);
    pub const NOT_READY: Self = Self(600);
    pub const NOT_SUPPORTED: Self = Self(801);
    pub const CAPTURED_EVENT: Self = Self(907);
}

impl Status {
    /// Success, or the error of `operation`.
    #[inline]
    pub fn check(self, vendor: &dyn Vendor, operation: &'static str) -> Result<()> {
        match self {
            Self::SUCCESS => Ok(()),
            failure => Err(failure.into_error(vendor, operation)),
        }
    }

    #[cold]
    fn into_error(self, vendor: &dyn Vendor, operation: &'static str) -> Error {
        vendor.clear_last_error(self);
        let error =
            Error::new(self.kind(), operation).with_vendor(self.0, vendor.status_name(self));
        match vendor.cause(self) {
            Some(cause) => error.with_detail(cause),
            None => error,
        }
    }

    fn kind(self) -> ErrorKind {
        match self.0 {
            // A bad value; a bad, unsuitable or uncompilable image; too large a launch.
            1 | 9 | 200 | 209 | 218 | 222 | 300 | 303 | 500 | 701 | 912 => {
                ErrorKind::InvalidArgument
            }
            2 => ErrorKind::OutOfMemory,
            // CUDA's stub library; no GPU; and "invalid device", which ROCm 5.2 says without one.
            34 | 100 | 101 => ErrorKind::NoDevice,
            600 => ErrorKind::NotReady,
            // Shutdown; a destroyed context; the faults that leave a context unusable.
            4
            | 53
            | 201
            | 214
            | 220
            | 226
            | 700
            | 702
            | 709
            | 710
            | 714..=719
            | 721
            | 810
            | 911 => ErrorKind::DeviceLost,
            801 => ErrorKind::Unsupported,
            900..=908 => ErrorKind::Capturing,
            _ => ErrorKind::Driver,
        }
    }
}

/// Makes a call that writes one result.
pub fn output<T: Default>(
    vendor: &dyn Vendor,
    operation: &'static str,
    call: impl FnOnce(*mut T) -> Status,
) -> Result<T> {
    let mut value = T::default();
    call(&raw mut value).check(vendor, operation)?;
    Ok(value)
}

/// Makes `call` in relaxed capture mode. In the default mode a query, a wait or an allocation
/// breaks the graph captures of every thread.
pub fn relaxed(vendor: &dyn Vendor, call: impl FnOnce() -> Status) -> Status {
    const RELAXED: c_int = 2;
    let mut mode = RELAXED;
    // SAFETY: the driver swaps the thread's mode with this one.
    let mut swap = || unsafe { vendor.calls().exchange_capture_mode(&raw mut mode) };
    match swap() {
        Status::SUCCESS => {
            let status = call();
            vendor.clear_last_error(status);
            vendor.clear_last_error(swap());
            status
        }
        refusal => refusal,
    }
}
