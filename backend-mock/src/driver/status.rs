use gputick_core::{Error, ErrorKind};

/// A driver's code for a failure. The named ones have the numbers that CUDA and HIP give them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Status(pub i32);

macro_rules! statuses {
    ($($(#[$doc:meta])+ $name:ident = $code:literal => $kind:ident,)+) => {
        impl Status {
            $($(#[$doc])+ pub const $name: Self = Self($code);)+

            /// The name of the status, if it has one.
            pub fn name(self) -> Option<&'static str> {
                match self {
                    $(Self::$name => Some(stringify!($name)),)+
                    _ => None,
                }
            }

            fn kind(self) -> ErrorKind {
                match self {
                    $(Self::$name => ErrorKind::$kind,)+
                    _ => ErrorKind::Driver,
                }
            }
        }
    };
}

statuses! {
    /// An argument is out of range.
    INVALID_VALUE = 1 => InvalidArgument,
    /// Memory ran out.
    OUT_OF_MEMORY = 2 => OutOfMemory,
    /// There is no such device.
    INVALID_DEVICE = 101 => NoDevice,
    /// A handle is dead, or does not suit the call.
    INVALID_HANDLE = 400 => Driver,
    /// A capture was begun twice, or ended without being begun.
    ILLEGAL_STATE = 401 => InvalidArgument,
    /// The work has not finished.
    NOT_READY = 600 => NotReady,
    /// A kernel faulted. Every later call in its context gives this too.
    ILLEGAL_ADDRESS = 700 => DeviceLost,
    /// The context was destroyed.
    CONTEXT_DESTROYED = 709 => DeviceLost,
    /// A kernel failed in some other way.
    LAUNCH_FAILED = 719 => DeviceLost,
    /// The driver lacks the ability.
    NOT_SUPPORTED = 801 => Unsupported,
    /// The call is forbidden during a capture, and has broken it.
    CAPTURE_UNSUPPORTED = 900 => Capturing,
    /// The capture was broken by an earlier call.
    CAPTURE_INVALIDATED = 901 => Capturing,
    /// A capturing stream was told to wait for work outside its capture.
    CAPTURE_ISOLATION = 905 => Capturing,
    /// The NULL stream would have depended on a capturing stream.
    CAPTURE_IMPLICIT = 906 => Capturing,
    /// The event was last recorded inside a capture that is still going.
    CAPTURED_EVENT = 907 => Capturing,
    /// The wait could never end. A real driver would hang.
    DEADLOCK = 909 => TimedOut,
    /// The driver gives no reason.
    UNKNOWN = 999 => Driver,
}

impl Status {
    /// The error that the mock backend reports when this status ends `operation`.
    pub fn into_error(self, operation: &'static str) -> Error {
        Error::new(self.kind(), operation).with_vendor(self.0, self.name().unwrap_or("UNNAMED"))
    }
}
