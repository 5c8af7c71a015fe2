//! Every driver function that this backend calls. Versions read 12,080 for CUDA 12.8.

use std::ffi::{c_char, c_int, c_uint, c_void};

use gputick_driver::{
    RawContext, RawEvent, RawFunction, RawGraph, RawModule, RawNode, RawStream, Status,
};

use crate::graph::{CopyParameters, KernelParameters, MemsetParameters};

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
        device_name = cuDeviceGetName;
        device_pci_address = cuDeviceGetPCIBusId;
        device_attribute = cuDeviceGetAttribute;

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

        capture_begin = cuStreamBeginCapture_v2 since 12_000;
        capture_end = cuStreamEndCapture since 12_000;
        capture_info = cuStreamGetCaptureInfo_v2 since 12_000;
        capture_set_frontier = cuStreamUpdateCaptureDependencies since 12_000;
        graph_nodes = cuGraphGetNodes since 12_000;
        graph_clone = cuGraphClone since 12_000;
        graph_destroy = cuGraphDestroy since 12_000;
        graph_instantiate = cuGraphInstantiateWithFlags since 12_000;
        graph_launch = cuGraphLaunch since 12_000;
        executable_update = cuGraphExecUpdate since 12_000;
        executable_destroy = cuGraphExecDestroy since 12_000;
        node_inputs = cuGraphNodeGetDependencies since 12_000;
        node_child_graph = cuGraphChildGraphNodeGetGraph since 12_000;
        node_destroy = cuGraphDestroyNode since 12_000;
        add_edges = cuGraphAddDependencies since 12_000;
        remove_edges = cuGraphRemoveDependencies since 12_000;
        user_object_create = cuUserObjectCreate since 12_000;
        user_object_release = cuUserObjectRelease since 12_000;
        graph_retain = cuGraphRetainUserObject since 12_000;

        capture_info_with_data = cuStreamGetCaptureInfo_v3 since 12_030;
        node_inputs_with_data = cuGraphNodeGetDependencies_v2 since 12_030;
        add_edges_with_data = cuGraphAddDependencies_v2 since 12_030;
        remove_edges_with_data = cuGraphRemoveDependencies_v2 since 12_030;
        launch_with_attributes = cuLaunchKernelEx since 12_030;
    }

    own {
        cuInit(flags: c_uint);
        cuGetErrorName(status: Status, name: *mut *const c_char);
        cuDevicePrimaryCtxRetain(context: *mut RawContext, device: c_int);
        cuCtxGetCurrent(context: *mut RawContext);
        cuCtxPushCurrent_v2(context: RawContext);
        cuCtxPopCurrent_v2(context: *mut RawContext);
        cuCtxGetDevice(device: *mut c_int);
        cuStreamCreate(stream: *mut RawStream, flags: c_uint);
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
        cuGraphNodeGetType(node: RawNode, kind: *mut c_int) since 12_000;
        cuGraphKernelNodeGetParams_v2(node: RawNode, parameters: *mut KernelParameters) since 12_000;
        cuGraphMemcpyNodeGetParams(node: RawNode, parameters: *mut CopyParameters) since 12_000;
        cuGraphMemsetNodeGetParams(node: RawNode, parameters: *mut MemsetParameters) since 12_000;
        cuGraphAddKernelNode_v2(
            node: *mut RawNode, graph: RawGraph, inputs: *const RawNode, count: usize,
            parameters: *const KernelParameters
        ) since 12_000;
        cuKernelGetName(name: *mut *const c_char, kernel: *mut c_void) since 12_030;

        cuCtxGetId(context: RawContext, id: *mut u64) since 12_000;
        cuFuncGetName(name: *mut *const c_char, function: RawFunction) since 12_030;
        cuFuncGetParamInfo(function: RawFunction, index: usize, offset: *mut usize, size: *mut usize) since 12_040;
        cuModuleGetFunctionCount(count: *mut c_uint, module: RawModule) since 12_040;
        cuModuleEnumerateFunctions(functions: *mut RawFunction, count: c_uint, module: RawModule) since 12_040;
        cuStreamGetCtx_v2(stream: RawStream, context: *mut RawContext, green: *mut *mut c_void) since 12_050;
    }
}
