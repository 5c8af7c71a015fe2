//! Graphs.

use std::ffi::{c_char, c_int, c_uint, c_void};
use std::ptr;

use gputick_simulated_driver::{Handle, Launch, Out, exports, put, put_list};

use crate::MACHINE;

/// `hipKernelNodeParams`.
#[repr(C)]
struct KernelParameters {
    block: [c_uint; 3],
    extra: Handle,
    function: Handle,
    grid: [c_uint; 3],
    arguments: *const *const c_void,
    shared_bytes: c_uint,
}

exports! {
    MACHINE as machine;
    hipStreamBeginCapture(stream: Handle, mode: c_int) => machine.begin_capture(stream, mode);
    hipStreamEndCapture(stream: Handle, out: Out<Handle>) => machine.end_capture(stream, out);
    hipStreamGetCaptureInfo_v2(
        stream: Handle, status: Out<c_int>, id: Out<u64>, graph: Out<Handle>, nodes: Out<*const Handle>, count: Out<usize>
    ) => machine.capture_info(stream, (status, id, graph), (nodes, count));
    hipGraphClone(out: Out<Handle>, graph: Handle) => machine.clone_graph(out, graph);
    hipGraphDestroy(graph: Handle) => machine.destroy_graph(graph);
    hipGraphInstantiateWithFlags(out: Out<Handle>, graph: Handle, _flags: u64) => machine.instantiate(out, graph);
    hipGraphLaunch(executable: Handle, stream: Handle) => machine.launch_graph(executable, stream);
    hipGraphExecUpdate(executable: Handle, graph: Handle, _culprit: Handle, _reason: Handle) =>
        machine.update_executable(executable, graph);
    hipGraphExecDestroy(executable: Handle) => machine.destroy_graph(executable);
    hipGraphNodeGetType(node: Handle, out: Out<c_int>) => put(out, machine.node_type(node)?);
    hipGraphDestroyNode(node: Handle) => machine.destroy_node(node);
    hipUserObjectCreate(out: Out<Handle>, data: *mut c_void, destructor: extern "C" fn(usize), _count: c_uint, _flags: c_uint) =>
        machine.create_user_object(out, data, destructor);
    hipUserObjectRelease(object: Handle, count: c_uint) => machine.release_user_object(object, count);
    hipGraphRetainUserObject(graph: Handle, object: Handle, _count: c_uint, _flags: c_uint) =>
        machine.retain_user_object(graph, object);
    hipGraphKernelNodeGetParams(node: Handle, out: &mut KernelParameters) =>
        machine.kernel_of_node(node).map(|kernel| (out.function, out.grid, out.block) = kernel);

    hipGraphGetNodes(graph: Handle, out: *mut Handle, count: &mut usize) =>
        // SAFETY: as the vendor's header asks of the caller.
        machine.nodes(graph).map(|nodes| unsafe { put_list(&nodes, out, count) });
    hipGraphNodeGetDependencies(node: Handle, out: *mut Handle, count: &mut usize) =>
        // SAFETY: as above.
        machine.node_inputs(node).map(|nodes| unsafe { put_list(&nodes, out, count) });
    hipGraphAddDependencies(_graph: Handle, from: *const Handle, to: *const Handle, count: usize) =>
        // SAFETY: as above.
        unsafe { machine.change_edges([from, to], count, true) };
    hipGraphRemoveDependencies(_graph: Handle, from: *const Handle, to: *const Handle, count: usize) =>
        // SAFETY: as above.
        unsafe { machine.change_edges([from, to], count, false) };
    hipGraphAddKernelNode(out: Out<Handle>, graph: Handle, _inputs: Handle, _count: usize, kernel: &KernelParameters) => {
        let &KernelParameters { function, grid, block, shared_bytes, arguments, .. } = kernel;
        let launch = Launch { function, grid, block, shared_bytes, stream: Handle::NULL, arguments };
        // SAFETY: as above.
        unsafe { machine.add_stamp_node(out, graph, launch) }
    };
    // A copy of one dimension has no extent to give.
    hipGraphMemcpyNodeGetParams(node: Handle, _out: Handle) => machine.node_kind(node).map(drop);
}

/// No kernel is compiled into a program here.
#[unsafe(no_mangle)]
extern "C" fn hipKernelNameRefByPtr(_stub: Handle, _stream: Handle) -> *const c_char {
    ptr::null()
}

#[unsafe(no_mangle)]
extern "C" fn hipKernelNameRef(function: Handle) -> *const c_char {
    MACHINE.function_name(function).unwrap_or(ptr::null())
}
