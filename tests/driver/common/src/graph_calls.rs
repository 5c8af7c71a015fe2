/// Exports the graph calls that differ between the vendors only in their `prefix`.
#[macro_export]
macro_rules! export_graph_calls {
    ($MACHINE:ident, $prefix:literal) => {
        const _: () = {
            use std::ffi::{c_int, c_uint, c_void};

            use $crate::{Handle, Out, put, put_list};

            $crate::exports! {
                $MACHINE as machine, prefix $prefix;
                StreamEndCapture(stream: Handle, out: Out<Handle>) => machine.end_capture(stream, out);
                StreamGetCaptureInfo_v2(
                    stream: Handle, status: Out<c_int>, id: Out<u64>, graph: Out<Handle>, nodes: Out<*const Handle>, count: Out<usize>
                ) => machine.capture_info(stream, (status, id, graph), (nodes, count));
                GraphClone(out: Out<Handle>, graph: Handle) => machine.clone_graph(out, graph);
                GraphDestroy(graph: Handle) => machine.destroy_graph(graph);
                GraphInstantiateWithFlags(out: Out<Handle>, graph: Handle, _flags: u64) => machine.instantiate(out, graph);
                GraphLaunch(executable: Handle, stream: Handle) => machine.launch_graph(executable, stream);
                GraphExecUpdate(executable: Handle, graph: Handle, _culprit: Handle, _reason: Handle) =>
                    machine.update_executable(executable, graph);
                GraphExecDestroy(executable: Handle) => machine.destroy_graph(executable);
                GraphNodeGetType(node: Handle, out: Out<c_int>) => put(out, machine.node_type(node)?);
                GraphDestroyNode(node: Handle) => machine.destroy_node(node);
                UserObjectCreate(out: Out<Handle>, data: *mut c_void, destructor: extern "C" fn(usize), _count: c_uint, _flags: c_uint) =>
                    machine.create_user_object(out, data, destructor);
                UserObjectRelease(object: Handle, count: c_uint) => machine.release_user_object(object, count);
                GraphRetainUserObject(graph: Handle, object: Handle, _count: c_uint, _flags: c_uint) =>
                    machine.retain_user_object(graph, object);

                GraphGetNodes(graph: Handle, out: *mut Handle, count: &mut usize) =>
                    // SAFETY: as the vendor's header asks of the caller.
                    machine.nodes(graph).map(|nodes| unsafe { put_list(&nodes, out, count) });
                GraphNodeGetDependencies(node: Handle, out: *mut Handle, count: &mut usize) =>
                    // SAFETY: as above.
                    machine.node_inputs(node).map(|nodes| unsafe { put_list(&nodes, out, count) });
                GraphAddDependencies(_graph: Handle, from: *const Handle, to: *const Handle, count: usize) =>
                    // SAFETY: as above.
                    unsafe { machine.change_edges([from, to], count, true) };
                GraphRemoveDependencies(_graph: Handle, from: *const Handle, to: *const Handle, count: usize) =>
                    // SAFETY: as above.
                    unsafe { machine.change_edges([from, to], count, false) };
            }
        };
    };
}
