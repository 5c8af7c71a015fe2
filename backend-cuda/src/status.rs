use std::ffi::{CStr, c_int};
use std::ptr;

use gputick_core::{Error, ErrorKind, Result};

use crate::driver;

/// What a driver call returns. Any integer is valid.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub(crate) struct Status(c_int);

impl Status {
    pub(crate) const SUCCESS: Self = Self(0);
    pub(crate) const INVALID_VALUE: Self = Self(1);
    pub(crate) const NOT_FOUND: Self = Self(500);
    pub(crate) const NOT_READY: Self = Self(600);
    pub(crate) const CAPTURE_IMPLICIT: Self = Self(906);
    pub(crate) const CAPTURED_EVENT: Self = Self(907);

    #[inline]
    pub(crate) fn check(self, operation: &'static str) -> Result<()> {
        match self {
            Self::SUCCESS => Ok(()),
            // Polling meets this all the time, so it does not ask the driver for the name.
            Self::NOT_READY => {
                let error = Error::new(ErrorKind::NotReady, operation);
                Err(error.with_vendor(self.0, "CUDA_ERROR_NOT_READY"))
            }
            _ => Err(self.error(operation)),
        }
    }

    #[cold]
    fn error(self, operation: &'static str) -> Error {
        Error::new(self.kind(), operation).with_vendor(self.0, self.name())
    }

    fn kind(self) -> ErrorKind {
        match self.0 {
            // A bad value; a bad, unsuitable or uncompilable image; too large a launch.
            1 | 200 | 209 | 218 | 222 | 300 | 500 | 701 | 912 => ErrorKind::InvalidArgument,
            2 => ErrorKind::OutOfMemory,
            // The stub library; no device, or a busy one; a driver that does not match the kernel's.
            34 | 46 | 100..=102 | 802..=804 => ErrorKind::NoDevice,
            // Shutdown; a destroyed context; the faults that leave a context unusable.
            4 | 201 | 214 | 220 | 226 | 700 | 702 | 709 | 710 | 714..=719 | 721 | 810 | 911 => {
                ErrorKind::DeviceLost
            }
            801 => ErrorKind::Unsupported,
            900..=908 => ErrorKind::Capturing,
            _ => ErrorKind::Driver,
        }
    }

    fn name(self) -> &'static str {
        let mut name = ptr::null();
        // SAFETY: the output is valid.
        if unsafe { driver::cuGetErrorName(self, &raw mut name) } != Self::SUCCESS || name.is_null()
        {
            return "a status that the driver does not name";
        }
        // SAFETY: the driver gave a static string, and it is never unloaded.
        unsafe { CStr::from_ptr(name) }.to_str().unwrap_or_default()
    }
}
