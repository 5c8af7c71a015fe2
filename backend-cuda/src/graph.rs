//! What CUDA does its own way in graphs.

use std::ffi::{CStr, c_int, c_uint, c_void};
use std::ptr;

use gputick_core::Result;
use gputick_core::backend::graph::NodeKind;
use gputick_driver::{
    GpuContext, GpuDevice, GraphVendor, LaunchShape, RawFunction, RawGraph, RawNode, Vendor,
};

use crate::vendor::Cuda;

const DESCRIBE: &str = "describe a graph's node";

/// `CUDA_KERNEL_NODE_PARAMS_v2`.
#[derive(Default)]
#[repr(C)]
pub(crate) struct KernelParameters {
    function: RawFunction,
    grid: [c_uint; 3],
    block: [c_uint; 3],
    shared_bytes: c_uint,
    arguments: *mut *mut c_void,
    extra: *mut *mut c_void,
    library_kernel: *mut c_void,
    context: *mut c_void,
}

/// `CUDA_MEMCPY3D`.
#[derive(Default)]
#[repr(C)]
pub(crate) struct CopyParameters {
    source_and_destination: [usize; 22],
    extent: [usize; 3],
}

/// `CUDA_MEMSET_NODE_PARAMS`.
#[derive(Default)]
#[repr(C)]
pub(crate) struct MemsetParameters {
    destination: u64,
    pitch: usize,
    value: c_uint,
    element_bytes: c_uint,
    width: usize,
    height: usize,
}

/// The PTX of the stamps. With `can_overlap` it has the one for dependent launches, and needs Hopper.
fn stamp_source(can_overlap: bool) -> String {
    let (header, overlapping) = if can_overlap {
        (".version 7.8\n.target sm_90\n", Some("overlapping"))
    } else {
        (".version 6.0\n.target sm_50\n", None)
    };
    let mut source = [header, ".address_size 64\n", include_str!("read_clock.ptx")].concat();
    for form in ["plain", "deferred", "publishing"]
        .into_iter()
        .chain(overlapping)
    {
        for line in include_str!("stamp.ptx").lines() {
            if line
                .split_once("; //:")
                .is_none_or(|(_, forms)| forms.contains(form))
            {
                source.extend([&line.replace("FORM", form), "\n"]);
            }
        }
    }
    source
}

// SAFETY: the structs above are those of NVIDIA's header, and the source has the kernels.
unsafe impl GraphVendor for Cuda {
    fn stamp_source(&self, device: &GpuDevice) -> String {
        stamp_source(self.has_programmatic_edges(device))
    }

    fn has_programmatic_edges(&self, device: &GpuDevice) -> bool {
        device.description().generation >= (9, 0) && self.calls().add_edges_with_data.is_some()
    }

    unsafe fn node_kind(&self, context: &GpuContext, node: RawNode) -> Result<NodeKind> {
        let own = self.own();
        // SAFETY: the caller vouches for the node, each call suits its type, and the outputs are valid.
        unsafe {
            let code: c_int =
                context.create(DESCRIBE, |_, out| own.cuGraphNodeGetType(node, out))?;
            Ok(match code {
                0 => {
                    let kernel = context.create(DESCRIBE, |_, out| {
                        own.cuGraphKernelNodeGetParams_v2(node, out)
                    })?;
                    NodeKind::Kernel {
                        symbol: self.symbol(&kernel),
                        grid: kernel.grid,
                        block: kernel.block,
                    }
                }
                1 => {
                    let copy = context
                        .create(DESCRIBE, |_, out| own.cuGraphMemcpyNodeGetParams(node, out));
                    let bytes = copy.map(|copy| copy.extent.iter().product::<usize>() as u64);
                    NodeKind::Copy { bytes: bytes.ok() }
                }
                2 => {
                    let set = context
                        .create(DESCRIBE, |_, out| own.cuGraphMemsetNodeGetParams(node, out));
                    let bytes = set
                        .map(|set| u64::from(set.element_bytes) * (set.width * set.height) as u64);
                    NodeKind::Memset { bytes: bytes.ok() }
                }
                12 => NodeKind::Other("memory operations"),
                13 => NodeKind::Other("conditional"),
                code => gputick_driver::shared_node_kind(code),
            })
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
            (self.own()).cuGraphAddKernelNode_v2(out, graph, ptr::null(), 0, &raw const parameters)
        })
    }
}

impl Cuda {
    /// A kernel's name, from CUDA 12.3.
    ///
    /// # Safety
    /// The parameters are those of a live node.
    unsafe fn symbol(&self, kernel: &KernelParameters) -> Option<String> {
        let mut name = ptr::null();
        // SAFETY: the output is valid, and gets a string that lives as long as the kernel.
        unsafe {
            if kernel.function.0.is_null() {
                self.own()
                    .cuKernelGetName(&raw mut name, kernel.library_kernel);
            } else {
                self.own().cuFuncGetName(&raw mut name, kernel.function);
            }
            (!name.is_null()).then(|| CStr::from_ptr(name).to_string_lossy().into_owned())
        }
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    #[test]
    #[ignore = "needs ptxas"]
    fn the_stamps_assemble_for_the_oldest_cards_and_for_hopper() {
        for (can_overlap, card) in [(false, "sm_50"), (true, "sm_90")] {
            let assembled = Command::new("ptxas")
                .args(["--warning-as-error", "-o", "/dev/null", "-arch", card])
                .args(["--input-as-string", &super::stamp_source(can_overlap)])
                .output()
                .unwrap();
            assert!(assembled.status.success(), "{assembled:?}");
        }
    }
}
