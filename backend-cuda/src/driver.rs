//! Every driver function that this backend calls.

#![allow(non_snake_case, clippy::too_many_arguments)]

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::sync::atomic::{AtomicBool, Ordering};
use std::{mem, ptr};

use cust::sys::{
    self, CUcontext, CUdevice, CUdevice_attribute, CUdeviceptr, CUevent, CUfunction,
    CUfunction_attribute, CUjit_option, CUmodule, CUresult, CUstream, CUstreamCaptureMode,
    CUstreamCaptureStatus,
};
use gputick_core::{Error, ErrorKind, Result};

use crate::status::Status;

/// Wraps cust's functions so that they return a [`Status`]. Their own result is an enum that lacks
/// newer drivers' codes, and receiving one of those would be undefined behaviour.
macro_rules! retype {
    ($($name:ident($($argument:ident: $type:ty),*);)*) => {$(
        #[inline]
        pub(crate) unsafe fn $name($($argument: $type),*) -> Status {
            type Function<R> = unsafe extern "C" fn($($type),*) -> R;
            // Hidden from the optimizer, which would otherwise apply the enum's range to the call.
            let bound = std::hint::black_box::<Function<CUresult>>(sys::$name);
            // SAFETY: both results are a C `int`. The caller upholds the function's own contract.
            unsafe { mem::transmute::<Function<CUresult>, Function<Status>>(bound)($($argument),*) }
        }
    )*};
}

retype! {
    cuInit(flags: c_uint);
    cuDriverGetVersion(version: *mut c_int);
    cuGetProcAddress(name: *const c_char, function: *mut *mut c_void, version: c_int, flags: u64);
    cuThreadExchangeStreamCaptureMode(mode: *mut CUstreamCaptureMode);

    cuDeviceGetCount(count: *mut c_int);
    cuDeviceGet(device: *mut CUdevice, ordinal: c_int);
    cuDeviceGetName(name: *mut c_char, capacity: c_int, device: CUdevice);
    cuDeviceGetPCIBusId(address: *mut c_char, capacity: c_int, device: CUdevice);
    cuDeviceGetAttribute(value: *mut c_int, attribute: CUdevice_attribute, device: CUdevice);
    cuDevicePrimaryCtxRetain(context: *mut CUcontext, device: CUdevice);

    cuCtxGetCurrent(context: *mut CUcontext);
    cuCtxPushCurrent_v2(context: CUcontext);
    cuCtxPopCurrent_v2(context: *mut CUcontext);
    cuCtxGetDevice(device: *mut CUdevice);

    cuStreamCreate(stream: *mut CUstream, flags: c_uint);
    cuStreamDestroy_v2(stream: CUstream);
    cuStreamGetCtx(stream: CUstream, context: *mut CUcontext);
    cuStreamIsCapturing(stream: CUstream, status: *mut CUstreamCaptureStatus);
    cuStreamSynchronize(stream: CUstream);
    cuStreamWaitEvent(stream: CUstream, event: CUevent, flags: c_uint);

    cuEventCreate(event: *mut CUevent, flags: c_uint);
    cuEventDestroy_v2(event: CUevent);
    cuEventRecord(event: CUevent, stream: CUstream);
    cuEventQuery(event: CUevent);
    cuEventSynchronize(event: CUevent);
    cuEventElapsedTime(millis: *mut f32, start: CUevent, end: CUevent);

    cuModuleLoadDataEx(
        module: *mut CUmodule, image: *const c_void,
        count: c_uint, options: *mut CUjit_option, values: *mut *mut c_void
    );
    cuModuleUnload(module: CUmodule);
    cuModuleGetFunction(function: *mut CUfunction, module: CUmodule, name: *const c_char);
    cuFuncGetAttribute(value: *mut c_int, attribute: CUfunction_attribute, function: CUfunction);
    cuFuncSetAttribute(function: CUfunction, attribute: CUfunction_attribute, value: c_int);
    cuLaunchKernel(
        function: CUfunction, grid_x: c_uint, grid_y: c_uint, grid_z: c_uint,
        block_x: c_uint, block_y: c_uint, block_z: c_uint, shared_bytes: c_uint,
        stream: CUstream, arguments: *mut *mut c_void, extra: *mut *mut c_void
    );

    cuMemAlloc_v2(address: *mut CUdeviceptr, bytes: usize);
    cuMemFree_v2(address: CUdeviceptr);
    cuMemHostAlloc(memory: *mut *mut c_void, bytes: usize, flags: c_uint);
    cuMemHostGetDevicePointer_v2(address: *mut CUdeviceptr, memory: *mut c_void, flags: c_uint);
    cuMemFreeHost(memory: *mut c_void);
    cuMemcpyHtoDAsync_v2(to: CUdeviceptr, from: *const c_void, bytes: usize, stream: CUstream);
    cuMemcpyDtoHAsync_v2(to: *mut c_void, from: CUdeviceptr, bytes: usize, stream: CUstream);
}

unsafe extern "C" {
    // Declared here because cust's takes the enum.
    pub(crate) fn cuGetErrorName(status: Status, name: *mut *const c_char) -> Status;
}

/// Declares the functions that older drivers lack, each with the CUDA version that brought it.
macro_rules! newer {
    ($($field:ident: $name:literal $version:literal fn($($type:ty),*);)*) => {
        /// The functions that older drivers lack.
        #[derive(Debug)]
        pub(crate) struct NewerCalls {
            $(pub(crate) $field: Option<unsafe extern "C" fn($($type),*) -> Status>,)*
        }

        impl NewerCalls {
            pub(crate) fn look_up() -> Result<Self> {
                let driver = version()?;
                Ok(Self {$(
                    // SAFETY: this is the signature that the function has in that version.
                    $field: look_up($name, $version, driver)?.map(|function| unsafe {
                        mem::transmute::<*mut c_void, unsafe extern "C" fn($($type),*) -> Status>(
                            function,
                        )
                    }),
                )*})
            }
        }
    };
}

newer! {
    context_id: c"cuCtxGetId" 12_000 fn(CUcontext, *mut u64);
    function_count: c"cuModuleGetFunctionCount" 12_040 fn(*mut c_uint, CUmodule);
    functions: c"cuModuleEnumerateFunctions" 12_040 fn(*mut CUfunction, c_uint, CUmodule);
    function_name: c"cuFuncGetName" 12_030 fn(*mut *const c_char, CUfunction);
    parameter: c"cuFuncGetParamInfo" 12_040 fn(CUfunction, usize, *mut usize, *mut usize);
    elapsed_v2: c"cuEventElapsedTime" 12_080 fn(*mut f32, CUevent, CUevent);
}

/// A failure must not pass for an older driver: handles to one context would then disagree on its id.
fn look_up(name: &CStr, since: c_int, driver: c_int) -> Result<Option<*mut c_void>> {
    // An older driver may answer with an older function of the same name.
    if driver < since {
        return Ok(None);
    }
    let mut function = ptr::null_mut();
    // SAFETY: the name ends in NUL, and the output is valid.
    match unsafe { cuGetProcAddress(name.as_ptr(), &raw mut function, since, 0) } {
        Status::NOT_FOUND => Ok(None),
        status => status
            .check("look up a driver function")
            .map(|()| Some(function).filter(|it| !it.is_null())),
    }
}

/// The newest CUDA that the driver supports: 12,080 for 12.8.
pub(crate) fn version() -> Result<c_int> {
    // SAFETY: the output is valid.
    output(0, "read the driver's version", |out| unsafe {
        cuDriverGetVersion(out)
    })
}

/// Makes a call that writes one result over `value`.
#[inline]
pub(crate) fn output<T>(
    mut value: T,
    operation: &'static str,
    call: impl FnOnce(*mut T) -> Status,
) -> Result<T> {
    call(&raw mut value).check(operation).map(|()| value)
}

/// Starts the driver, which touches no GPU. Every way into this backend passes here first.
pub(crate) fn start(operation: &'static str) -> Result<()> {
    static WATCHING: AtomicBool = AtomicBool::new(false);
    static FORKED: AtomicBool = AtomicBool::new(false);

    extern "C" fn in_child() {
        FORKED.store(true, Ordering::Relaxed);
    }

    if FORKED.load(Ordering::Relaxed) {
        return Err(Error::new(ErrorKind::Forked, operation));
    }
    if !WATCHING.swap(true, Ordering::Relaxed) {
        // SAFETY: the handler only writes atomics.
        unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
    }
    // SAFETY: the call has no preconditions.
    unsafe { cuInit(0) }.check(operation)
}
