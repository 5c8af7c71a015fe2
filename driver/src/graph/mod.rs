//! Core's [graph traits](gputick_core::backend::graph), for both vendors.

mod edges;
mod stamps;
mod stream;

use std::any::Any;
use std::collections::HashMap;
use std::ffi::{c_uint, c_void};
use std::sync::Arc;

use gputick_core::backend::ClockDomain;
use gputick_core::backend::graph::{Executable, Graph, Node, NodeId, NodeKind, Rewrite};
use gputick_core::{Error, ErrorKind, Result};
use parking_lot::Mutex;

use self::edges::Change;
pub use self::edges::EdgeData;
use self::stamps::Stamps;
pub use self::stream::LaunchConfig;
use crate::{
    Calls, GpuContext, GpuDevice, LaunchShape, OnGpu, Owner, RawExecutable, RawFunction, RawGraph,
    RawNode, Status,
};

/// What a [`Vendor`](crate::Vendor) does its own way in graphs.
///
/// # Safety
/// Each method does what it says, and a graph's copies and executables keep its user objects.
pub unsafe trait GraphVendor {
    /// The source of `gputick_read_clock(header)`, and of a kernel for each
    /// [`StampForm`](gputick_core::backend::graph::StampForm): `gputick_plain_stamp` and so on. The
    /// overlapping one is needed only [with programmatic edges](Self::has_programmatic_edges).
    ///
    /// Stamps take `(ring, all_runs, own_runs, own_words, first_run, settings)`, all `u64`. The two
    /// counts are in the device's memory, and the stamp's own words in the log. From the highest
    /// bit, `settings` has the ticks to linger or the stamps to publish (32), the ring's `entry_bits`
    /// (8) and the index (24). Publishing has at least a thread for each stamp.
    fn stamp_source(&self, device: &GpuDevice) -> String;

    /// Whether stamps on `device` can have programmatic edges.
    fn has_programmatic_edges(&self, _device: &GpuDevice) -> bool {
        false
    }

    /// Describes a node.
    ///
    /// # Safety
    /// The node is live.
    unsafe fn node_kind(&self, context: &GpuContext, node: RawNode) -> Result<NodeKind>;

    /// Adds a node with no edges, which runs `kernel`.
    ///
    /// # Safety
    /// The graph is live, the kernel is loaded, and `arguments` point to what it takes.
    unsafe fn add_kernel_node(
        &self,
        context: &GpuContext,
        graph: RawGraph,
        kernel: RawFunction,
        shape: LaunchShape,
        arguments: &mut [*mut c_void],
    ) -> Result<RawNode>;
}

/// The kind of a node that has no parameters to read, by the number that both vendors give its type.
pub fn shared_node_kind(code: i32) -> NodeKind {
    match code {
        3 => NodeKind::Other("host function"),
        4 => NodeKind::ChildGraph,
        5 => NodeKind::Empty,
        6 => NodeKind::Other("wait for an event"),
        7 => NodeKind::Other("record an event"),
        8 | 9 => NodeKind::Other("semaphore"),
        10 => NodeKind::Other("allocate"),
        11 => NodeKind::Other("free"),
        _ => NodeKind::Other("node"),
    }
}

/// A CUDA or HIP graph, to make a [`Twin`](gputick_core::profiler::Twin) of.
#[derive(Debug)]
pub struct GpuGraph {
    /// The drivers do not let two threads use one graph.
    raw: Mutex<RawGraph>,
    is_ours: bool,
    context: GpuContext,
}

/// A node, the graph that it is in, and the position of the node that holds that graph.
type Located = (RawNode, RawGraph, Option<usize>);

impl GpuGraph {
    /// Borrows a `CUgraph`, `cudaGraph_t` or `hipGraph_t`. It is never destroyed from here.
    ///
    /// # Safety
    /// `raw` is a graph of `context` that outlives the result, and that no other thread uses
    /// meanwhile. It is sound to launch the graph whenever anything made from it is launched, so
    /// its kernels and memory must still be there.
    ///
    /// # Errors
    /// [`InvalidArgument`](ErrorKind::InvalidArgument) for null, or if `context` is not a GPU's.
    pub unsafe fn from_raw(context: &impl OnGpu<GpuContext>, raw: *mut c_void) -> Result<Self> {
        if raw.is_null() {
            let error = Error::new(ErrorKind::InvalidArgument, "attach to a graph");
            return Err(error.with_detail("it is null"));
        }
        Ok(Self::new(context.on_gpu()?, RawGraph(raw), false))
    }

    fn new(context: &GpuContext, raw: RawGraph, is_ours: bool) -> Self {
        Self {
            raw: Mutex::new(raw),
            is_ours,
            context: context.clone(),
        }
    }

    /// The driver's handle, valid while `self` lives.
    pub fn as_raw(&self) -> *mut c_void {
        self.raw.lock().0
    }

    /// Removes every node. That suits a framework which must do its own part of each replay, and
    /// whose graph a twin has taken over.
    ///
    /// # Errors
    /// When the driver refuses.
    pub fn clear(&self) -> Result<()> {
        let raw = self.raw.lock();
        self.own_nodes(*raw)?.into_iter().try_for_each(|node| {
            // SAFETY: the node is live until this call.
            (self.context).run("clear a graph", |calls| unsafe { calls.node_destroy(node) })
        })
    }

    fn own_nodes(&self, graph: RawGraph) -> Result<Vec<RawNode>> {
        // SAFETY: the graph is live, and `list` gives room for as many nodes as it says.
        list(
            &self.context,
            "list a graph's nodes",
            |calls, out, count| unsafe { calls.graph_nodes(graph, out, count) },
        )
    }

    /// The nodes of `graph` and then of its child graphs, each with its kind.
    fn locate(&self, graph: RawGraph) -> Result<Vec<(Located, NodeKind)>> {
        let (context, mut nodes) = (&self.context, Vec::new());
        let mut graphs = vec![(graph, None)];
        while let Some((graph, within)) = graphs.pop() {
            for node in self.own_nodes(graph)? {
                // SAFETY: the node is live.
                let kind = unsafe { graph_vendor(context)?.node_kind(context, node) }?;
                if kind == NodeKind::ChildGraph {
                    graphs.push((self.child_graph(node)?, Some(nodes.len())));
                }
                nodes.push(((node, graph, within), kind));
            }
        }
        Ok(nodes)
    }

    fn child_graph(&self, node: RawNode) -> Result<RawGraph> {
        // SAFETY: the node is live, and the output is valid.
        self.context
            .create("open a child graph", |calls, out| unsafe {
                calls.node_child_graph(node, out)
            })
    }
}

impl Graph for GpuGraph {
    fn domain(&self) -> &Arc<ClockDomain> {
        self.context.domain()
    }

    fn id(&self) -> u64 {
        self.as_raw().addr() as u64
    }

    fn nodes(&self) -> Result<Vec<Node>> {
        let raw = self.raw.lock();
        let nodes = self.locate(*raw)?;
        let positions: HashMap<_, _> = nodes.iter().map(|(it, _)| it.0).zip(0..).collect();
        let describe = |((node, _, within), kind)| {
            // SAFETY: the node is live.
            let inputs = unsafe { edges::inputs(&self.context, node) }?.into_iter();
            let inputs = inputs.filter_map(|(input, how)| Some((*positions.get(&input)?, how)));
            Ok(Node {
                id: node.id(),
                kind,
                inputs: inputs.collect(),
                within,
            })
        };
        nodes.into_iter().map(describe).collect()
    }

    fn duplicate(&self) -> Result<Box<dyn Graph>> {
        let raw = self.raw.lock();
        // SAFETY: the graph is live, and the output is valid.
        let copy = self.context.create("copy a graph", |calls, out| unsafe {
            calls.graph_clone(out, *raw)
        })?;
        Ok(Box::new(Self::new(&self.context, copy, true)))
    }

    fn rewrite(&self, rewrite: &Rewrite) -> Result<()> {
        const OPERATION: &str = "add stamps to a graph";
        let (context, raw) = (&self.context, self.raw.lock());
        let stamps = Stamps::of(context)?;
        let mut nodes: Vec<_> = self.locate(*raw)?.into_iter().map(|it| it.0).collect();
        let at = |nodes: &[Located], position: usize| {
            let node = nodes.get(position).copied();
            node.ok_or(Error::new(ErrorKind::InvalidArgument, OPERATION))
        };
        for new in &rewrite.stamps {
            let child = new
                .within
                .map(|child| self.child_graph(at(&nodes, child)?.0));
            let graph = child.transpose()?.unwrap_or(*raw);
            // SAFETY: the graph is live.
            let node = unsafe { stamps.add_node(context, graph, new) }?;
            nodes.push((node, graph, new.within));
        }
        for (change, edges) in [
            (Change::Add, &rewrite.added),
            (Change::Remove, &rewrite.removed),
        ] {
            // In a call that mixes kinds of edge, CUDA 13.0 gives all of them the first one's kind.
            let mut batches = HashMap::<_, (Vec<_>, Vec<_>)>::new();
            for edge in edges {
                let (from, to) = (at(&nodes, edge.from)?, at(&nodes, edge.to)?);
                let batch = batches.entry((to.1, edge.dependency)).or_default();
                batch.extend([(from.0, to.0)]);
            }
            for ((graph, dependency), (from, to)) in batches {
                // SAFETY: the nodes are live, and core removes no edge that it has not replaced.
                unsafe { change.apply(context, graph, &from, &to, dependency) }?;
            }
        }
        Ok(())
    }

    fn keep(&self, owner: Owner) -> Result<()> {
        // SAFETY: the graph is live.
        unsafe { keep(&self.context, *self.raw.lock(), owner) }
    }

    fn instantiate(&self) -> Result<Box<dyn Executable>> {
        let raw = self.raw.lock();
        // SAFETY: the graph is live, and the output is valid.
        let executable = self
            .context
            .create("instantiate a graph", |calls, out| unsafe {
                calls.graph_instantiate(out, *raw, 0)
            })?;
        Ok(Box::new(GpuExecutable {
            raw: Mutex::new(executable),
            context: self.context.clone(),
        }))
    }
}

impl Drop for GpuGraph {
    fn drop(&mut self) {
        if self.is_ours {
            let raw = *self.raw.get_mut();
            // SAFETY: the graph is ours, and this is its last use.
            _ = (self.context).run("destroy a graph", |calls| unsafe {
                calls.graph_destroy(raw)
            });
        }
    }
}

struct GpuExecutable {
    raw: Mutex<RawExecutable>,
    context: GpuContext,
}

impl Executable for GpuExecutable {
    fn update(&mut self, graph: &dyn Graph) -> Result<bool> {
        const OPERATION: &str = "update a graph";
        const NEEDS_INSTANTIATING: i32 = 910;
        let graph = (graph as &dyn Any).downcast_ref::<GpuGraph>();
        let graph = graph.ok_or(Error::new(ErrorKind::WrongBackend, OPERATION))?;
        self.context.check_same(&graph.context, OPERATION)?;
        let (executable, graph) = (*self.raw.get_mut(), graph.raw.lock());
        let (mut culprit, mut reason) = (RawNode::default(), 0);
        // SAFETY: the executable and the graph are live, and the outputs are valid.
        let updated = self.context.run(OPERATION, |calls| unsafe {
            calls.executable_update(executable, *graph, &raw mut culprit, &raw mut reason)
        });
        match updated {
            Err(error)
                if error
                    .vendor()
                    .is_some_and(|it| it.code == NEEDS_INSTANTIATING) =>
            {
                Ok(false)
            }
            updated => updated.map(|()| true),
        }
    }
}

impl Drop for GpuExecutable {
    fn drop(&mut self) {
        let raw = *self.raw.get_mut();
        // SAFETY: this is its last use, and the driver lets replays under way finish.
        _ = (self.context).run("destroy a graph", |calls| unsafe {
            calls.executable_destroy(raw)
        });
    }
}

impl RawNode {
    fn id(self) -> NodeId {
        NodeId(self.0.addr() as u64)
    }
}

fn graph_vendor(context: &GpuContext) -> Result<&'static dyn GraphVendor> {
    let vendor = context.vendor().graphs();
    vendor.ok_or(Error::new(ErrorKind::Unsupported, "time work in graphs"))
}

/// Makes a call that counts what it has when given null, and otherwise lists that many.
fn list<T: Clone + Default>(
    context: &GpuContext,
    operation: &'static str,
    mut call: impl FnMut(&Calls, *mut T, *mut usize) -> Status,
) -> Result<Vec<T>> {
    let mut count = context.create(operation, |calls, out| {
        call(calls, std::ptr::null_mut(), out)
    })?;
    let mut items = vec![T::default(); count];
    if count > 0 {
        context.run(operation, |calls| {
            call(calls, items.as_mut_ptr(), &raw mut count)
        })?;
    }
    items.truncate(count);
    Ok(items)
}

/// Gives `owner` to a graph as a user object.
///
/// # Safety
/// The graph is live.
unsafe fn keep(context: &GpuContext, graph: RawGraph, owner: Owner) -> Result<()> {
    const OPERATION: &str = "tie an object to a graph";
    const DESTRUCTOR_IS_NOT_AWAITED: c_uint = 1;

    unsafe extern "C" fn release(owner: *mut c_void) {
        // SAFETY: this is the box that is made below, and the driver calls this once.
        drop(unsafe { Box::from_raw(owner.cast::<Owner>()) });
    }

    let owner = Box::into_raw(Box::new(owner)).cast();
    // SAFETY: the output is valid, the graph is live, and the box is freed once: by the driver if it
    // made the object, and here if not.
    unsafe {
        let object = context.create(OPERATION, |calls, out| {
            calls.user_object_create(out, owner, release, 1, DESTRUCTOR_IS_NOT_AWAITED)
        });
        let object = object.inspect_err(|_| release(owner))?;
        let kept = context.run(OPERATION, |calls| calls.graph_retain(graph, object, 1, 0));
        kept.and(context.run(OPERATION, |calls| calls.user_object_release(object, 1)))
    }
}
