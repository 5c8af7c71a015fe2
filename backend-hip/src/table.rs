//! Every runtime function that this backend calls, but for the two that return no status. Versions
//! read 60,300,000 for ROCm 6.3.

use std::ffi::{c_int, c_uint, c_void};

use gputick_driver::{RawModule, RawStream, Status};

/// What `hipStreamAddCallback` calls.
pub(crate) type Callback = extern "C" fn(RawStream, Status, *mut c_void);

gputick_driver::table! {
    bindings hip_runtime_sys {
        sys::hipError_t => Status,
        sys::hipStream_t => RawStream,
        sys::hipEvent_t => gputick_driver::RawEvent,
        sys::hipModule_t => RawModule,
        sys::hipFunction_t => gputick_driver::RawFunction,
        sys::hipDeviceptr_t => u64,
        *mut c_void => *const c_void,
        sys::hipDeviceAttribute_t => c_int,
        sys::hipStreamCaptureMode => c_int,
        sys::hipStreamCaptureStatus => c_int,
    }

    shared {
        version = hipRuntimeGetVersion;
        exchange_capture_mode = hipThreadExchangeStreamCaptureMode;

        device_count = hipGetDeviceCount;
        device_get = hipDeviceGet;
        device_name = hipDeviceGetName;
        device_pci_address = hipDeviceGetPCIBusId;
        device_attribute = hipDeviceGetAttribute;

        stream_destroy = hipStreamDestroy;
        stream_is_capturing = hipStreamIsCapturing;
        stream_synchronize = hipStreamSynchronize;
        stream_wait_event = hipStreamWaitEvent;

        event_create = hipEventCreateWithFlags;
        event_destroy = hipEventDestroy;
        event_record = hipEventRecord;
        event_query = hipEventQuery;
        event_elapsed = hipEventElapsedTime;

        module_unload = hipModuleUnload;
        module_function = hipModuleGetFunction;
        launch = hipModuleLaunchKernel;

        allocate = hipMalloc;
        free = hipFree;
        host_register = hipHostRegister;
        host_unregister = hipHostUnregister;
        host_device_address = hipHostGetDevicePointer;
        upload = hipMemcpyHtoDAsync;
        download = hipMemcpyDtoHAsync;
    }

    shared optional {}

    own {
        hipGetLastError();
        hipPeekAtLastError();
        hipGetDevice(device: *mut c_int);
        hipSetDevice(device: c_int);
        hipStreamCreateWithPriority(stream: *mut RawStream, flags: c_uint, priority: c_int);
        hipStreamQuery(stream: RawStream);
        hipModuleLoadData(module: *mut RawModule, image: *const c_void);
    }

    own optional {
        hipGetDevicePropertiesR0600(properties: *mut c_void, device: c_int) since 60_000_000;
        hipStreamAddCallback(stream: RawStream, callback: Callback, data: *mut c_void, flags: c_uint) since 60_300_000;
    }
}
