//! What HIP does its own way in graphs.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::ptr;

use gputick_core::Result;
use gputick_core::backend::graph::NodeKind;
use gputick_driver::{
    GpuContext, GpuDevice, GraphVendor, LaunchShape, Library, RawFunction, RawGraph, RawNode,
    RawStream,
};

use crate::vendor::Hip;

const DESCRIBE: &str = "describe a graph's node";

/// `hipKernelNodeParams`.
#[derive(Default)]
#[repr(C)]
pub(crate) struct KernelParameters {
    block: [c_uint; 3],
    extra: *mut *mut c_void,
    /// A module's kernel, or the host's stub for one that was compiled into the program.
    function: RawFunction,
    grid: [c_uint; 3],
    arguments: *mut *mut c_void,
    shared_bytes: c_uint,
}

/// `hipMemcpy3DParms`.
#[derive(Default)]
#[repr(C)]
pub(crate) struct CopyParameters {
    source_and_destination: [usize; 16],
    extent: [usize; 3],
    direction: c_int,
}

/// `hipMemsetParams`.
#[derive(Default)]
#[repr(C)]
pub(crate) struct MemsetParameters {
    destination: u64,
    element_bytes: c_uint,
    height: usize,
    pitch: usize,
    value: c_uint,
    width: usize,
}

/// The calls that name a kernel. They return no status, and so are not in the table.
#[derive(Debug)]
pub(crate) struct KernelNames {
    of_stub: unsafe extern "C" fn(RawFunction, RawStream) -> *const c_char,
    of_function: unsafe extern "C" fn(RawFunction) -> *const c_char,
}

impl KernelNames {
    pub(crate) fn find(library: &Library) -> Option<Self> {
        // SAFETY: the signatures are the header's.
        unsafe {
            Some(Self {
                of_stub: library.function("hipKernelNameRefByPtr").ok()?,
                of_function: library.function("hipKernelNameRef").ok()?,
            })
        }
    }

    /// # Safety
    /// The function is that of a live node, whose device is current.
    unsafe fn of(&self, function: RawFunction) -> Option<String> {
        // SAFETY: the first call only looks the pointer up, so what it does not know is a module's
        // kernel. Each gives null, or a string that lives as long as the kernel.
        unsafe {
            let mut name = (self.of_stub)(function, RawStream::LEGACY);
            if name.is_null() {
                name = (self.of_function)(function);
            }
            (!name.is_null()).then(|| CStr::from_ptr(name).to_string_lossy().into_owned())
        }
    }
}

// SAFETY: the structs above are those of AMD's header, and `stamps.hip` has the two kernels.
unsafe impl GraphVendor for Hip {
    fn stamp_source(&self, _: &GpuDevice) -> String {
        include_str!("stamps.hip").to_owned()
    }

    unsafe fn node_kind(&self, context: &GpuContext, node: RawNode) -> Result<NodeKind> {
        let own = self.own();
        // SAFETY: the caller vouches for the node, each call suits its type, and the outputs are valid.
        unsafe {
            Ok(
                match context.create(DESCRIBE, |_, out| own.hipGraphNodeGetType(node, out))? {
                    0 => {
                        let kernel = context.create(DESCRIBE, |_, out| {
                            own.hipGraphKernelNodeGetParams(node, out)
                        })?;
                        let _entered = context.enter(DESCRIBE)?;
                        NodeKind::Kernel {
                            symbol: (self.kernel_names.as_ref())
                                .and_then(|names| names.of(kernel.function)),
                            grid: kernel.grid,
                            block: kernel.block,
                        }
                    }
                    1 => {
                        let copy = context.create(DESCRIBE, |_, out| {
                            own.hipGraphMemcpyNodeGetParams(node, out)
                        });
                        let bytes =
                            copy.map(|copy| copy.extent.into_iter().fold(1, usize::saturating_mul));
                        // The runtime gives no extent for a copy of one dimension.
                        NodeKind::Copy {
                            bytes: bytes
                                .ok()
                                .filter(|&bytes| bytes > 0)
                                .map(|bytes| bytes as u64),
                        }
                    }
                    2 => {
                        let set = context.create(DESCRIBE, |_, out| {
                            own.hipGraphMemsetNodeGetParams(node, out)
                        });
                        let bytes = set.map(|set| {
                            u64::from(set.element_bytes) * (set.width * set.height) as u64
                        });
                        NodeKind::Memset { bytes: bytes.ok() }
                    }
                    12 | 13 => NodeKind::Copy { bytes: None },
                    14 => NodeKind::Other("memory operations"),
                    code => gputick_driver::shared_node_kind(code),
                },
            )
        }
    }

    unsafe fn add_kernel_node(
        &self,
        context: &GpuContext,
        graph: RawGraph,
        kernel: RawFunction,
        shape: LaunchShape,
        arguments: &mut [*mut c_void],
    ) -> Result<RawNode> {
        let parameters = KernelParameters {
            function: kernel,
            grid: shape.grid,
            block: shape.block,
            arguments: arguments.as_mut_ptr(),
            ..KernelParameters::default()
        };
        // SAFETY: the output is valid, and the caller vouches for the rest.
        context.create("add a stamp to a graph", |_, out| unsafe {
            (self.own()).hipGraphAddKernelNode(out, graph, ptr::null(), 0, &raw const parameters)
        })
    }
}
