//! The thread's last error, and the names of the statuses that this library gives by itself.

use std::ffi::{c_char, c_int};

use gputick_simulated_driver::thread::LAST_ERROR;

#[unsafe(no_mangle)]
extern "C" fn hipGetLastError() -> c_int {
    LAST_ERROR.take()
}

#[unsafe(no_mangle)]
extern "C" fn hipPeekAtLastError() -> c_int {
    LAST_ERROR.get()
}

#[unsafe(no_mangle)]
extern "C" fn hipGetErrorName(status: c_int) -> *const c_char {
    let name = match status {
        0 => c"hipSuccess",
        1 => c"hipErrorInvalidValue",
        2 => c"hipErrorOutOfMemory",
        3 => c"hipErrorNotInitialized",
        100 => c"hipErrorNoDevice",
        101 => c"hipErrorInvalidDevice",
        218 => c"hipErrorInvalidKernelFile",
        400 => c"hipErrorInvalidHandle",
        401 => c"hipErrorIllegalState",
        500 => c"hipErrorNotFound",
        600 => c"hipErrorNotReady",
        700 => c"hipErrorIllegalAddress",
        709 => c"hipErrorContextIsDestroyed",

        801 => c"hipErrorNotSupported",
        900 => c"hipErrorStreamCaptureUnsupported",
        901 => c"hipErrorStreamCaptureInvalidated",
        905 => c"hipErrorStreamCaptureIsolation",
        906 => c"hipErrorStreamCaptureImplicit",
        907 => c"hipErrorCapturedEvent",
        _ => c"hipErrorUnknown",
    };
    name.as_ptr()
}
