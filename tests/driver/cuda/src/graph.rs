//! Graphs, as CUDA 12.0 has them: with no programmatic edges.

use std::ffi::{c_int, c_uint, c_void};

use gputick_simulated_driver::{
    Handle, Launch, NodeKind, Out, Status, export_graph_calls, exports,
};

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

export_graph_calls!(MACHINE, "cu");

exports! {
    MACHINE as machine;
    cuStreamBeginCapture_v2(stream: Handle, mode: c_int) => machine.begin_capture(stream, mode);
    cuGraphKernelNodeGetParams_v2(node: Handle, out: &mut KernelParameters) =>
        machine.kernel_of_node(node).map(|kernel| (out.function, out.grid, out.block) = kernel);
    cuGraphAddKernelNode_v2(out: Out<Handle>, graph: Handle, _inputs: Handle, _count: usize, kernel: &KernelParameters) => {
        let &KernelParameters { function, grid, block, shared_bytes, arguments, .. } = kernel;
        let launch = Launch { function, grid, block, shared_bytes, stream: Handle::NULL, arguments };
        // SAFETY: as the vendor's header asks of the caller.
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
