//! Reading and changing edges. Only CUDA, from 12.3, has edges of more than one kind.

use gputick_core::Result;
use gputick_core::backend::graph::Dependency;

use super::list;
use crate::{GpuContext, RawGraph, RawNode, Status};

/// CUDA's `CUgraphEdgeData`: the port at each end, the edge's type, and zeros.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(transparent)]
pub struct EdgeData([u8; 8]);

impl EdgeData {
    const FULL: Self = Self([0; 8]);
    const PROGRAMMATIC: Self = Self([1, 0, 1, 0, 0, 0, 0, 0]);
}

/// The nodes that `node` waits for.
///
/// # Safety
/// The node is live.
pub(super) unsafe fn inputs(
    context: &GpuContext,
    node: RawNode,
) -> Result<Vec<(RawNode, Dependency)>> {
    let mut data = Vec::new();
    // SAFETY: the caller vouches for the node, and both outputs have room for `count`.
    let nodes = list(
        context,
        "list a node's edges",
        |calls, nodes: *mut RawNode, count| unsafe {
            data.resize(*count, EdgeData::FULL);
            let data = if nodes.is_null() {
                std::ptr::null_mut()
            } else {
                data.as_mut_ptr()
            };
            match calls.node_inputs_with_data(node, nodes, data, count) {
                Status::NOT_SUPPORTED => calls.node_inputs(node, nodes, count),
                status => status,
            }
        },
    )?;
    let dependencies = data.into_iter().map(|data| match data {
        EdgeData::FULL => Dependency::Full,
        EdgeData::PROGRAMMATIC => Dependency::Programmatic,
        _ => Dependency::Other,
    });
    Ok(nodes.into_iter().zip(dependencies).collect())
}

/// What is done to edges.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Change {
    Add,
    Remove,
}

impl Change {
    /// # Safety
    /// The graph is live and has these nodes, and it keeps every ordering that its work needs.
    pub(super) unsafe fn apply(
        self,
        context: &GpuContext,
        graph: RawGraph,
        from: &[RawNode],
        to: &[RawNode],
        dependency: Dependency,
    ) -> Result<()> {
        let count = from.len().min(to.len());
        let data = match dependency {
            Dependency::Programmatic => vec![EdgeData::PROGRAMMATIC; count],
            Dependency::Full | Dependency::Other => vec![EdgeData::FULL; count],
        };
        let (from, to, data) = (from.as_ptr(), to.as_ptr(), data.as_ptr());
        context.run("change a graph's edges", |calls| {
            // SAFETY: the arrays are that long, and the caller vouches for the rest.
            let status = unsafe {
                match (self, calls.add_edges_with_data.is_some()) {
                    (Self::Add, true) => calls.add_edges_with_data(graph, from, to, data, count),
                    (Self::Add, false) => calls.add_edges(graph, from, to, count),
                    (_, true) => calls.remove_edges_with_data(graph, from, to, data, count),
                    (_, false) => calls.remove_edges(graph, from, to, count),
                }
            };
            match (self, status) {
                // A graph that allocates keeps its edges, which does no harm.
                (Self::Remove, Status::NOT_SUPPORTED) => Status::SUCCESS,
                _ => status,
            }
        })
    }
}
