//! Graphs.

use std::ffi::{c_char, c_int, c_uint, c_void};
use std::ptr;

use gputick_simulated_driver::{Handle, Launch, Out, export_graph_calls, exports};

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

export_graph_calls!(MACHINE, "hip");

exports! {
    MACHINE as machine;
    hipStreamBeginCapture(stream: Handle, mode: c_int) => machine.begin_capture(stream, mode);
    hipGraphKernelNodeGetParams(node: Handle, out: &mut KernelParameters) =>
        machine.kernel_of_node(node).map(|kernel| (out.function, out.grid, out.block) = kernel);
    hipGraphAddKernelNode(out: Out<Handle>, graph: Handle, _inputs: Handle, _count: usize, kernel: &KernelParameters) => {
        let &KernelParameters { function, grid, block, shared_bytes, arguments, .. } = kernel;
        let launch = Launch { function, grid, block, shared_bytes, stream: Handle::NULL, arguments };
        // SAFETY: as the vendor's header asks of the caller.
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
