//! The names of the statuses that this library gives by itself. Any other is unknown to it.

use std::ffi::{CStr, c_char, c_int};
use std::ptr;

use gputick_simulated_driver::{Out, Status, put};

fn name(status: c_int) -> Option<&'static CStr> {
    Some(match status {
        0 => c"CUDA_SUCCESS",
        1 => c"CUDA_ERROR_INVALID_VALUE",
        2 => c"CUDA_ERROR_OUT_OF_MEMORY",
        3 => c"CUDA_ERROR_NOT_INITIALIZED",
        100 => c"CUDA_ERROR_NO_DEVICE",
        101 => c"CUDA_ERROR_INVALID_DEVICE",
        201 => c"CUDA_ERROR_INVALID_CONTEXT",
        218 => c"CUDA_ERROR_INVALID_PTX",
        400 => c"CUDA_ERROR_INVALID_HANDLE",
        401 => c"CUDA_ERROR_ILLEGAL_STATE",
        500 => c"CUDA_ERROR_NOT_FOUND",
        600 => c"CUDA_ERROR_NOT_READY",
        700 => c"CUDA_ERROR_ILLEGAL_ADDRESS",
        709 => c"CUDA_ERROR_CONTEXT_IS_DESTROYED",

        801 => c"CUDA_ERROR_NOT_SUPPORTED",
        900 => c"CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED",
        901 => c"CUDA_ERROR_STREAM_CAPTURE_INVALIDATED",
        905 => c"CUDA_ERROR_STREAM_CAPTURE_ISOLATION",
        906 => c"CUDA_ERROR_STREAM_CAPTURE_IMPLICIT",
        907 => c"CUDA_ERROR_CAPTURED_EVENT",
        999 => c"CUDA_ERROR_UNKNOWN",
        _ => return None,
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuGetErrorName(status: c_int, out: Out<*const c_char>) -> c_int {
    let name = name(status);
    match put(out, name.map_or(ptr::null(), CStr::as_ptr)) {
        Ok(()) if name.is_some() => 0,
        _ => Status::INVALID_VALUE.0,
    }
}

#[unsafe(no_mangle)]
extern "C" fn cuGetErrorString(status: c_int, out: Out<*const c_char>) -> c_int {
    cuGetErrorName(status, out)
}
