//! Graphs, as CUDA 12.0 has them: with no programmatic edges.

use std::ffi::{c_int, c_uint, c_void};

use gputick_simulated_driver::{Handle, Launch, NodeKind, Out, Status, exports, put, put_list};

use crate::MACHINE;

/// The start of `CUDA_KERNEL_NODE_PARAMS_v2`.
#[repr(C)]
struct KernelParameters {
    function: Handle,
    grid: [c_uint; 3],
    block: [c_uint; 3],
    shared_bytes: c_uint,
    arguments: *const *const c_void,
}

exports! {
    MACHINE as machine;
    cuStreamBeginCapture_v2(stream: Handle, mode: c_int) => machine.begin_capture(stream, mode);
    cuStreamEndCapture(stream: Handle, out: Out<Handle>) => machine.end_capture(stream, out);
    cuStreamGetCaptureInfo_v2(
        stream: Handle, status: Out<c_int>, id: Out<u64>, graph: Out<Handle>, nodes: Out<*const Handle>, count: Out<usize>
    ) => machine.capture_info(stream, (status, id, graph), (nodes, count));
    cuGraphClone(out: Out<Handle>, graph: Handle) => machine.clone_graph(out, graph);
    cuGraphDestroy(graph: Handle) => machine.destroy_graph(graph);
    cuGraphInstantiateWithFlags(out: Out<Handle>, graph: Handle, _flags: u64) => machine.instantiate(out, graph);
    cuGraphLaunch(executable: Handle, stream: Handle) => machine.launch_graph(executable, stream);
    cuGraphExecUpdate(executable: Handle, graph: Handle, _culprit: Handle, _reason: Handle) =>
        machine.update_executable(executable, graph);
    cuGraphExecDestroy(executable: Handle) => machine.destroy_graph(executable);
    cuGraphNodeGetType(node: Handle, out: Out<c_int>) => put(out, machine.node_type(node)?);
    cuGraphDestroyNode(node: Handle) => machine.destroy_node(node);
    cuUserObjectCreate(out: Out<Handle>, data: *mut c_void, destructor: extern "C" fn(usize), _count: c_uint, _flags: c_uint) =>
        machine.create_user_object(out, data, destructor);
    cuUserObjectRelease(object: Handle, count: c_uint) => machine.release_user_object(object, count);
    cuGraphRetainUserObject(graph: Handle, object: Handle, _count: c_uint, _flags: c_uint) =>
        machine.retain_user_object(graph, object);
    cuGraphKernelNodeGetParams_v2(node: Handle, out: &mut KernelParameters) =>
        machine.kernel_of_node(node).map(|kernel| (out.function, out.grid, out.block) = kernel);

    cuGraphGetNodes(graph: Handle, out: *mut Handle, count: &mut usize) =>
        // SAFETY: as the vendor's header asks of the caller.
        machine.nodes(graph).map(|nodes| unsafe { put_list(&nodes, out, count) });
    cuGraphNodeGetDependencies(node: Handle, out: *mut Handle, count: &mut usize) =>
        // SAFETY: as above.
        machine.node_inputs(node).map(|nodes| unsafe { put_list(&nodes, out, count) });
    cuGraphAddDependencies(_graph: Handle, from: *const Handle, to: *const Handle, count: usize) =>
        // SAFETY: as above.
        unsafe { machine.change_edges([from, to], count, true) };
    cuGraphRemoveDependencies(_graph: Handle, from: *const Handle, to: *const Handle, count: usize) =>
        // SAFETY: as above.
        unsafe { machine.change_edges([from, to], count, false) };
    cuGraphAddKernelNode_v2(out: Out<Handle>, graph: Handle, _inputs: Handle, _count: usize, kernel: &KernelParameters) => {
        let &KernelParameters { function, grid, block, shared_bytes, arguments, .. } = kernel;
        let launch = Launch { function, grid, block, shared_bytes, stream: Handle::NULL, arguments };
        // SAFETY: as above.
        unsafe { machine.add_stamp_node(out, graph, launch) }
    };
    // The extent is the last three words of `CUDA_MEMCPY3D`.
    cuGraphMemcpyNodeGetParams(node: Handle, out: &mut [u64; 25]) => match machine.node_kind(node)? {
        NodeKind::Copy { bytes: Some(bytes) } => {
            out[22..].copy_from_slice(&[bytes, 1, 1]);
            Ok(())
        }
        _ => Err(Status::INVALID_VALUE),
    };
}
