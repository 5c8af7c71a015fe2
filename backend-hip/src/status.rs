use std::ffi::{CStr, c_int};

use gputick_core::{Error, ErrorKind, Result};

use crate::runtime;

/// A `hipError_t` that may hold any integer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub(crate) struct Status(c_int);

impl Status {
    pub(crate) const SUCCESS: Self = Self(0);
    pub(crate) const DEINITIALIZED: Self = Self(4);
    pub(crate) const NOT_FOUND: Self = Self(500);
    pub(crate) const NOT_READY: Self = Self(600);
    pub(crate) const CAPTURE_IMPLICIT: Self = Self(906);

    #[inline]
    pub(crate) fn check(self, operation: &'static str) -> Result<()> {
        if self == Self::SUCCESS {
            return Ok(());
        }
        let (kind, name) = match self.withdraw() {
            Self::NOT_READY => (ErrorKind::NotReady, "hipErrorNotReady"),
            Self::DEINITIALIZED => (ErrorKind::DeviceLost, "hipErrorDeinitialized"),
            _ => (self.kind(), self.name()),
        };
        Err(Error::new(kind, operation).with_vendor(self.0, name))
    }

    /// Takes this failure out of the thread's last error, where the program's next
    /// `hipGetLastError` would take it for its own. A different error stays.
    #[inline]
    pub(crate) fn withdraw(self) -> Self {
        // SAFETY: these calls have no preconditions.
        unsafe {
            if self != Self::SUCCESS && runtime::hipPeekAtLastError() == self {
                runtime::hipGetLastError();
            }
        }
        self
    }

    fn kind(self) -> ErrorKind {
        match self.0 {
            // A bad value or launch size; a bad image, or one for another architecture.
            1 | 9 | 200 | 209 | 218 | 300 | 303 | 500 | 701 => ErrorKind::InvalidArgument,
            2 => ErrorKind::OutOfMemory,
            // Without a GPU, ROCm 5.2 answers most calls with "invalid device".
            35 | 100 | 101 => ErrorKind::NoDevice,
            53 | 201 | 214 | 700 | 702 | 709 | 710 | 719 => ErrorKind::DeviceLost,
            801 => ErrorKind::Unsupported,
            900..=908 => ErrorKind::Capturing,
            _ => ErrorKind::Driver,
        }
    }

    fn name(self) -> &'static str {
        // SAFETY: the call takes any code, and gives null or a static string.
        let name = unsafe {
            runtime::hipGetErrorName(self)
                .as_ref()
                .map(|name| CStr::from_ptr(name))
        };
        name.and_then(|name| name.to_str().ok())
            .unwrap_or("hipErrorUnknown")
    }
}
