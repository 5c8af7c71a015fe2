//! Every driver function that this backend calls. Versions read 12,080 for CUDA 12.8.

use std::ffi::{c_char, c_int, c_uint, c_void};

use gputick_driver::{RawContext, RawEvent, RawFunction, RawModule, RawStream, Status};

gputick_driver::table! {
    bindings cust::sys {
        sys::CUresult => Status,
        sys::CUcontext => RawContext,
        sys::CUstream => RawStream,
        sys::CUevent => RawEvent,
        sys::CUmodule => RawModule,
        sys::CUfunction => RawFunction,
        sys::CUdevice_attribute => c_int,
        sys::CUfunction_attribute => c_int,
        sys::CUjit_option => c_int,
        sys::CUstreamCaptureMode => c_int,
        sys::CUstreamCaptureStatus => c_int,
    }

    shared {
        version = cuDriverGetVersion;
        exchange_capture_mode = cuThreadExchangeStreamCaptureMode;

        device_count = cuDeviceGetCount;
        device_get = cuDeviceGet;
        device_name = cuDeviceGetName;
        device_pci_address = cuDeviceGetPCIBusId;
        device_attribute = cuDeviceGetAttribute;

        stream_create = cuStreamCreate;
        stream_destroy = cuStreamDestroy_v2;
        stream_is_capturing = cuStreamIsCapturing;
        stream_synchronize = cuStreamSynchronize;
        stream_wait_event = cuStreamWaitEvent;

        event_create = cuEventCreate;
        event_destroy = cuEventDestroy_v2;
        event_record = cuEventRecord;
        event_query = cuEventQuery;
        event_elapsed = cuEventElapsedTime;

        module_unload = cuModuleUnload;
        module_function = cuModuleGetFunction;
        launch = cuLaunchKernel;

        allocate = cuMemAlloc_v2;
        free = cuMemFree_v2;
        host_register = cuMemHostRegister_v2;
        host_unregister = cuMemHostUnregister;
        host_device_address = cuMemHostGetDevicePointer_v2;
        upload = cuMemcpyHtoDAsync_v2;
        download = cuMemcpyDtoHAsync_v2;
    }

    shared optional {
        event_elapsed = cuEventElapsedTime_v2 since 12_080;
    }

    own {
        cuInit(flags: c_uint);
        cuGetErrorName(status: Status, name: *mut *const c_char);
        cuDevicePrimaryCtxRetain(context: *mut RawContext, device: c_int);
        cuCtxGetCurrent(context: *mut RawContext);
        cuCtxPushCurrent_v2(context: RawContext);
        cuCtxPopCurrent_v2(context: *mut RawContext);
        cuCtxGetDevice(device: *mut c_int);
        cuStreamGetCtx(stream: RawStream, context: *mut RawContext);
        cuEventSynchronize(event: RawEvent);
        cuModuleLoadDataEx(
            module: *mut RawModule, image: *const c_void,
            count: c_uint, options: *mut c_int, values: *mut *mut c_void
        );
        cuFuncGetAttribute(value: *mut c_int, attribute: c_int, function: RawFunction);
        cuFuncSetAttribute(function: RawFunction, attribute: c_int, value: c_int);
    }

    own optional {
        cuCtxGetId(context: RawContext, id: *mut u64) since 12_000;
        cuFuncGetName(name: *mut *const c_char, function: RawFunction) since 12_030;
        cuFuncGetParamInfo(function: RawFunction, index: usize, offset: *mut usize, size: *mut usize) since 12_040;
        cuModuleGetFunctionCount(count: *mut c_uint, module: RawModule) since 12_040;
        cuModuleEnumerateFunctions(functions: *mut RawFunction, count: c_uint, module: RawModule) since 12_040;
        cuStreamGetCtx_v2(stream: RawStream, context: *mut RawContext, green: *mut *mut c_void) since 12_050;
    }
}
