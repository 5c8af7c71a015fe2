//! Every runtime function that this backend calls, and the runtime's life in this process.

#![allow(non_snake_case, clippy::too_many_arguments)]

use std::ffi::{c_char, c_int, c_uint, c_void};
use std::mem::transmute;
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering};

use gputick_core::{Error, ErrorKind, Result};
use hip_runtime_sys::{
    self as sys, hipDeviceAttribute_t, hipError_t, hipEvent_t, hipFunction_t, hipModule_t,
    hipStream_t, hipStreamCaptureMode, hipStreamCaptureStatus,
};

use crate::status::Status;

/// Wraps the bindings so that they return a [`Status`]: their enum lacks the codes of newer
/// runtimes, which it would be undefined behaviour to receive.
macro_rules! retype {
    ($($name:ident($($argument:ident: $type:ty),*);)*) => {$(
        #[inline]
        pub(crate) unsafe fn $name($($argument: $type),*) -> Status {
            type Call<R> = unsafe extern "C" fn($($type),*) -> R;
            if PHASE.load(Ordering::Relaxed) == EXITING {
                return Status::DEINITIALIZED;
            }
            // Opaque, so that the optimizer assumes nothing of the result.
            let call = std::hint::black_box::<Call<hipError_t>>(sys::$name);
            // SAFETY: either result is a C `int`, and the rest is the caller's to uphold.
            unsafe { transmute::<Call<hipError_t>, Call<Status>>(call)($($argument),*) }
        }
    )*};
}

retype! {
    hipGetLastError();
    hipPeekAtLastError();
    hipRuntimeGetVersion(version: *mut c_int);
    hipThreadExchangeStreamCaptureMode(mode: *mut hipStreamCaptureMode);

    hipGetDeviceCount(count: *mut c_int);
    hipGetDevice(device: *mut c_int);
    hipSetDevice(device: c_int);
    hipDeviceGetName(name: *mut c_char, capacity: c_int, device: c_int);
    hipDeviceGetPCIBusId(address: *mut c_char, capacity: c_int, device: c_int);
    hipDeviceGetAttribute(value: *mut c_int, attribute: hipDeviceAttribute_t, device: c_int);

    hipStreamCreateWithFlags(stream: *mut hipStream_t, flags: c_uint);
    hipStreamDestroy(stream: hipStream_t);
    hipStreamIsCapturing(stream: hipStream_t, status: *mut hipStreamCaptureStatus);
    hipStreamQuery(stream: hipStream_t);
    hipStreamSynchronize(stream: hipStream_t);
    hipStreamWaitEvent(stream: hipStream_t, event: hipEvent_t, flags: c_uint);

    hipEventCreateWithFlags(event: *mut hipEvent_t, flags: c_uint);
    hipEventDestroy(event: hipEvent_t);
    hipEventRecord(event: hipEvent_t, stream: hipStream_t);
    hipEventQuery(event: hipEvent_t);
    hipEventElapsedTime(millis: *mut f32, start: hipEvent_t, end: hipEvent_t);

    hipModuleLoadData(module: *mut hipModule_t, image: *const c_void);
    hipModuleUnload(module: hipModule_t);
    hipModuleGetFunction(function: *mut hipFunction_t, module: hipModule_t, name: *const c_char);
    hipModuleLaunchKernel(
        function: hipFunction_t, grid_x: c_uint, grid_y: c_uint, grid_z: c_uint,
        block_x: c_uint, block_y: c_uint, block_z: c_uint, shared_bytes: c_uint,
        stream: hipStream_t, arguments: *mut *mut c_void, extra: *mut *mut c_void
    );

    hipMalloc(address: *mut *mut c_void, bytes: usize);
    hipFree(address: *mut c_void);
    hipHostMalloc(memory: *mut *mut c_void, bytes: usize, flags: c_uint);
    hipHostGetDevicePointer(address: *mut *mut c_void, memory: *mut c_void, flags: c_uint);
    hipHostFree(memory: *mut c_void);
    hipMemcpyHtoDAsync(to: *mut c_void, from: *mut c_void, bytes: usize, stream: hipStream_t);
    hipMemcpyDtoHAsync(to: *mut c_void, from: *mut c_void, bytes: usize, stream: hipStream_t);
}

pub(crate) use sys::hipGetStreamDeviceId;

unsafe extern "C" {
    // Declared here because the binding takes the enum.
    pub(crate) fn hipGetErrorName(status: Status) -> *const c_char;
}

static PHASE: AtomicU8 = AtomicU8::new(RUNNING);
const RUNNING: u8 = 0;
const FORKED: u8 = 1;
/// The runtime's static destructors are about to run, and a call after them can crash.
const EXITING: u8 = 2;

/// Starts the runtime, which touches no GPU, and counts its devices.
pub(crate) fn start(operation: &'static str) -> Result<c_int> {
    static WATCHING: AtomicBool = AtomicBool::new(false);

    extern "C" fn in_child() {
        PHASE.store(FORKED, Ordering::Relaxed);
    }

    extern "C" fn at_exit() {
        PHASE.store(EXITING, Ordering::Relaxed);
    }

    if PHASE.load(Ordering::Relaxed) == FORKED {
        return Err(Error::new(ErrorKind::Forked, operation));
    }
    let mut count = 0;
    // SAFETY: the output is valid.
    let status = unsafe { hipGetDeviceCount(&raw mut count) };
    // Exit handlers run last to first, so ours goes in after the runtime's own.
    if !WATCHING.swap(true, Ordering::Relaxed) {
        // SAFETY: the handlers only write atomics.
        unsafe {
            libc::pthread_atfork(None, None, Some(in_child));
            libc::atexit(at_exit);
        }
    }
    status.check(operation).map(|()| count)
}

/// Makes `call` in relaxed capture mode, so that it does not break other threads' graph captures.
pub(crate) fn relaxed(call: impl FnOnce() -> Status) -> Status {
    let mut mode = hipStreamCaptureMode::hipStreamCaptureModeRelaxed as u32;
    let mode = (&raw mut mode).cast();
    // SAFETY: the runtime swaps the thread's mode with this one, which has the enum's size.
    let swap = || unsafe { hipThreadExchangeStreamCaptureMode(mode) };
    match swap() {
        Status::SUCCESS => {
            // Settled first, since some runtimes let the next success overwrite the last error.
            let status = call().withdraw();
            swap();
            status
        }
        refusal => refusal,
    }
}
