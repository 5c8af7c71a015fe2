//! Every runtime function that this backend calls, but for those that return no status. Versions
//! read 60,300,000 for ROCm 6.3.

use std::ffi::{c_int, c_uint, c_void};

use gputick_driver::{RawGraph, RawModule, RawNode, RawStream, Status};

use crate::graph::{CopyParameters, KernelParameters, MemsetParameters};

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

    // Before ROCm 6.2, destroying an executable does not let its replays finish.
    shared optional {
        capture_begin = hipStreamBeginCapture since 60_200_000;
        capture_end = hipStreamEndCapture since 60_200_000;
        capture_info = hipStreamGetCaptureInfo_v2 since 60_200_000;
        capture_set_frontier = hipStreamUpdateCaptureDependencies since 60_200_000;
        graph_nodes = hipGraphGetNodes since 60_200_000;
        graph_clone = hipGraphClone since 60_200_000;
        graph_destroy = hipGraphDestroy since 60_200_000;
        graph_instantiate = hipGraphInstantiateWithFlags since 60_200_000;
        graph_launch = hipGraphLaunch since 60_200_000;
        executable_update = hipGraphExecUpdate since 60_200_000;
        executable_destroy = hipGraphExecDestroy since 60_200_000;
        node_inputs = hipGraphNodeGetDependencies since 60_200_000;
        node_child_graph = hipGraphChildGraphNodeGetGraph since 60_200_000;
        node_destroy = hipGraphDestroyNode since 60_200_000;
        add_edges = hipGraphAddDependencies since 60_200_000;
        remove_edges = hipGraphRemoveDependencies since 60_200_000;
        user_object_create = hipUserObjectCreate since 60_200_000;
        user_object_release = hipUserObjectRelease since 60_200_000;
        graph_retain = hipGraphRetainUserObject since 60_200_000;
    }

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

        hipGraphNodeGetType(node: RawNode, kind: *mut c_int) since 60_200_000;
        hipGraphKernelNodeGetParams(node: RawNode, parameters: *mut KernelParameters) since 60_200_000;
        hipGraphMemcpyNodeGetParams(node: RawNode, parameters: *mut CopyParameters) since 60_200_000;
        hipGraphMemsetNodeGetParams(node: RawNode, parameters: *mut MemsetParameters) since 60_200_000;
        hipGraphAddKernelNode(
            node: *mut RawNode, graph: RawGraph, inputs: *const RawNode, count: usize,
            parameters: *const KernelParameters
        ) since 60_200_000;
    }
}
