//! The calls that both vendors have, and the handles that they take.

use std::ffi::{c_char, c_int, c_uint, c_void};

use crate::{EdgeData, LaunchConfig};

macro_rules! raw_handles {
    ($($Name:ident: $what:literal,)*) => {$(
        #[doc = concat!("The driver's handle for ", $what, ".")]
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[repr(transparent)]
        pub struct $Name(pub *mut c_void);

        // SAFETY: only the driver follows the pointer, and it lets any thread use any handle.
        unsafe impl Send for $Name {}
        // SAFETY: as above.
        unsafe impl Sync for $Name {}
    )*};
}

raw_handles! {
    RawContext: "a context, which is null on a driver that has only devices",
    RawStream: "a stream",
    RawEvent: "an event",
    RawModule: "a module",
    RawFunction: "a kernel",
    RawGraph: "a graph",
    RawNode: "a node of a graph",
    RawExecutable: "a graph that is ready to launch",
    RawUserObject: "an object that graphs keep alive",
}

impl RawStream {
    /// The stream that is ordered with every blocking stream of the current context.
    pub const LEGACY: Self = Self(std::ptr::null_mut());
    /// The calling thread's own default stream.
    pub const PER_THREAD: Self = Self(std::ptr::without_provenance_mut(2));

    /// Whether this is 0, 1 or 2, which name a default stream of whichever context is current.
    pub fn is_default(self) -> bool {
        self <= Self::PER_THREAD
    }
}

crate::calls! {
    /// The calls that both vendors have. Each backend's [`table!`](crate::table) gives the vendor's
    /// name for each, and the vendor's documentation of that function is its safety contract.
    pub struct Calls {
        version(version: *mut c_int);
        exchange_capture_mode(mode: *mut c_int);

        device_count(count: *mut c_int);
        device_name(name: *mut c_char, capacity: c_int, device: c_int);
        device_pci_address(address: *mut c_char, capacity: c_int, device: c_int);
        device_attribute(value: *mut c_int, attribute: c_int, device: c_int);

        stream_destroy(stream: RawStream);
        stream_is_capturing(stream: RawStream, status: *mut c_int);
        stream_synchronize(stream: RawStream);
        stream_wait_event(stream: RawStream, event: RawEvent, flags: c_uint);

        event_create(event: *mut RawEvent, flags: c_uint);
        event_destroy(event: RawEvent);
        event_record(event: RawEvent, stream: RawStream);
        event_query(event: RawEvent);
        event_elapsed(millis: *mut f32, start: RawEvent, end: RawEvent);

        module_unload(module: RawModule);
        module_function(function: *mut RawFunction, module: RawModule, name: *const c_char);
        launch(
            function: RawFunction, grid_x: c_uint, grid_y: c_uint, grid_z: c_uint,
            block_x: c_uint, block_y: c_uint, block_z: c_uint, shared_bytes: c_uint,
            stream: RawStream, arguments: *mut *mut c_void, extra: *mut *mut c_void
        );

        allocate(address: *mut u64, bytes: usize);
        free(address: u64);
        host_register(memory: *mut c_void, bytes: usize, flags: c_uint);
        host_unregister(memory: *mut c_void);
        host_device_address(address: *mut u64, memory: *mut c_void, flags: c_uint);
        upload(to: u64, from: *const c_void, bytes: usize, stream: RawStream);
        download(to: *mut c_void, from: u64, bytes: usize, stream: RawStream);

        capture_begin(stream: RawStream, mode: c_int);
        capture_end(stream: RawStream, graph: *mut RawGraph);
        capture_info(
            stream: RawStream, status: *mut c_int, id: *mut u64, graph: *mut RawGraph,
            frontier: *mut *const RawNode, count: *mut usize
        );
        capture_set_frontier(stream: RawStream, nodes: *mut RawNode, count: usize, flags: c_uint);
        graph_nodes(graph: RawGraph, nodes: *mut RawNode, count: *mut usize);
        graph_clone(copy: *mut RawGraph, graph: RawGraph);
        graph_destroy(graph: RawGraph);
        graph_instantiate(executable: *mut RawExecutable, graph: RawGraph, flags: u64);
        graph_launch(executable: RawExecutable, stream: RawStream);
        executable_update(
            executable: RawExecutable, graph: RawGraph, culprit: *mut RawNode, reason: *mut c_int
        );
        executable_destroy(executable: RawExecutable);
        node_inputs(node: RawNode, inputs: *mut RawNode, count: *mut usize);
        node_child_graph(node: RawNode, graph: *mut RawGraph);
        node_destroy(node: RawNode);
        add_edges(graph: RawGraph, from: *const RawNode, to: *const RawNode, count: usize);
        remove_edges(graph: RawGraph, from: *const RawNode, to: *const RawNode, count: usize);
        user_object_create(
            object: *mut RawUserObject, data: *mut c_void,
            destructor: unsafe extern "C" fn(*mut c_void), references: c_uint, flags: c_uint
        );
        user_object_release(object: RawUserObject, references: c_uint);
        graph_retain(graph: RawGraph, object: RawUserObject, references: c_uint, flags: c_uint);

        // For programmatic edges, which only CUDA has.
        capture_info_with_data(
            stream: RawStream, status: *mut c_int, id: *mut u64, graph: *mut RawGraph,
            frontier: *mut *const RawNode, data: *mut *const EdgeData, count: *mut usize
        );
        node_inputs_with_data(node: RawNode, inputs: *mut RawNode, data: *mut EdgeData, count: *mut usize);
        add_edges_with_data(
            graph: RawGraph, from: *const RawNode, to: *const RawNode, data: *const EdgeData, count: usize
        );
        remove_edges_with_data(
            graph: RawGraph, from: *const RawNode, to: *const RawNode, data: *const EdgeData, count: usize
        );
        launch_with_attributes(
            config: *const LaunchConfig, function: RawFunction,
            arguments: *mut *mut c_void, extra: *mut *mut c_void
        );
    }
}
