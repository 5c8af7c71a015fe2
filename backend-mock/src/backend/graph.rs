//! gputick's graph traits, over the simulated driver.

use std::any::Any;
use std::sync::Arc;

use gputick_core::backend::ClockDomain;
use gputick_core::backend::graph::{
    Capture, Dependency, Executable, Graph, GraphStream, Node, NodeId, NodeKind, Rewrite, Stamp,
    StampForm, StampLog,
};
use gputick_core::{Context, Error, ErrorKind, Result, Stream};
use parking_lot::Mutex;

use super::stamps::{ReadClockKernel, StampKernel};
use crate::driver::{self, Action, GraphNode};
use crate::{CaptureMode, Kernel, MockContext, MockStream, Status, Work};

/// A graph on a simulated GPU, from [`MockStream::end_capture`].
#[derive(Debug)]
pub struct MockGraph {
    context: MockContext,
    id: u64,
    graph: Mutex<driver::Graph>,
}

impl MockGraph {
    /// A node of this kind stops a graph from being copied, as on CUDA.
    pub const ALLOCATION: NodeKind = NodeKind::Other("allocation");

    pub(super) fn new(context: &MockContext, id: u64, graph: driver::Graph) -> Self {
        Self {
            context: context.clone(),
            id,
            graph: Mutex::new(graph),
        }
    }

    /// The program's kernels, in the order in which they were captured.
    pub fn kernels(&self) -> Vec<Kernel> {
        self.graph.lock().kernels()
    }

    /// How many event records the capture swallowed.
    pub fn records(&self) -> usize {
        self.graph.lock().records()
    }

    /// Reads or changes the graph, as one driver call.
    fn call<T>(
        &self,
        operation: &'static str,
        call: impl FnOnce(&mut driver::Graph) -> driver::Result<T>,
    ) -> Result<T> {
        self.context.call(operation, |driver| {
            driver.touch_graph(self.context.raw())?;
            call(&mut self.graph.lock())
        })
    }
}

impl Graph for MockGraph {
    fn domain(&self) -> &Arc<ClockDomain> {
        self.context.domain()
    }

    fn id(&self) -> u64 {
        self.id
    }

    fn nodes(&self) -> Result<Vec<Node>> {
        let describe = |(position, node): (usize, &GraphNode)| Node {
            id: NodeId(position as u64),
            kind: node.kind.clone(),
            inputs: node.inputs.clone(),
            within: None,
        };
        self.call("list a graph's nodes", |graph| {
            Ok(graph.nodes.iter().enumerate().map(describe).collect())
        })
    }

    fn duplicate(&self) -> Result<Box<dyn Graph>> {
        let copy = self.call("copy a graph", |graph| {
            let allocates = graph.nodes.iter().any(|node| node.kind == Self::ALLOCATION);
            let copy = (!allocates).then(|| graph.clone());
            copy.ok_or(Status::NOT_SUPPORTED)
        })?;
        let id = self.context.simulator().driver().new_graph_id();
        Ok(Box::new(Self::new(&self.context, id, copy)))
    }

    fn rewrite(&self, rewrite: &Rewrite) -> Result<()> {
        let stamps = self.context.stamps()?;
        self.call("add stamps to a graph", |graph| {
            let nodes = &mut graph.nodes;
            nodes.extend(rewrite.stamps.iter().map(|node| {
                let kernel = StampKernel(Arc::clone(&stamps), node.stamp, node.form);
                GraphNode::new(Action::Clock(Arc::new(kernel)))
            }));
            for edge in &rewrite.added {
                let to = nodes.get_mut(edge.to).ok_or(Status::INVALID_VALUE)?;
                to.inputs.push((edge.from, edge.dependency));
            }
            for edge in &rewrite.removed {
                let to = nodes.get_mut(edge.to).ok_or(Status::INVALID_VALUE)?;
                let found = to.inputs.iter().position(|input| input.0 == edge.from);
                to.inputs.swap_remove(found.ok_or(Status::INVALID_VALUE)?);
            }
            Ok(())
        })
    }

    fn keep(&self, owner: Arc<dyn Any + Send + Sync>) -> Result<()> {
        self.call("tie an object to a graph", |graph| {
            graph.owners.push(owner);
            Ok(())
        })
    }

    fn instantiate(&self) -> Result<Box<dyn Executable>> {
        Ok(Box::new(MockExecutable::new(self)?))
    }
}

/// A [`MockGraph`] that is ready to launch.
#[derive(Debug)]
pub struct MockExecutable(driver::Executable);

impl MockExecutable {
    /// Instantiates `graph` as it is now.
    ///
    /// # Errors
    /// When the driver refuses.
    pub fn new(graph: &MockGraph) -> Result<Self> {
        let driver = graph.context.simulator().driver();
        let executable = graph.call("instantiate a graph", |graph| driver.instantiate(graph));
        executable.map(Self)
    }

    /// Enqueues a replay, and gives the truth about each of the graph's kernels.
    ///
    /// # Errors
    /// When the driver refuses.
    pub fn launch(&self, stream: &MockStream) -> Result<Vec<Work>> {
        stream.call("launch a graph", |driver, id| {
            driver.launch_graph(id, &self.0)
        })
    }
}

impl Executable for MockExecutable {
    fn update(&mut self, _: &dyn Graph) -> Result<bool> {
        Ok(false)
    }
}

impl MockStream {
    /// Ends the capture.
    ///
    /// # Errors
    /// [`Capturing`](ErrorKind::Capturing) if a forbidden call broke it.
    pub fn end_capture(&self) -> Result<MockGraph> {
        self.call("end a capture", |driver, stream| {
            let id = driver.capture_id(stream);
            let graph = driver.end_capture(stream)?;
            Ok(MockGraph::new(self.context(), id.unwrap_or(0), graph))
        })
    }

    /// Enqueues a graph, and gives the truth about each of its kernels.
    ///
    /// # Errors
    /// When the driver refuses.
    pub fn replay(&self, graph: &MockGraph) -> Result<Vec<Work>> {
        self.call("replay a graph", |driver, id| {
            driver.replay(id, &graph.graph.lock())
        })
    }

    /// Captures `kernel` as a node of any `kind`, which waits for the stream's last in any way.
    ///
    /// # Errors
    /// When the stream is not capturing.
    pub fn capture_node(
        &self,
        kind: NodeKind,
        dependency: Dependency,
        kernel: impl Into<Kernel>,
    ) -> Result<()> {
        let node = GraphNode {
            kind,
            ..GraphNode::new(Action::Kernel(kernel.into()))
        };
        self.call("capture a node", |driver, id| {
            driver.capture_node(id, node, dependency)
        })
    }
}

/// Apart from the stream, whose own methods have some of the same names.
pub(super) struct MockGraphStream(pub(super) MockStream);

impl MockGraphStream {
    fn in_capture<T>(&self, action: impl FnOnce(&mut driver::Graph, &[usize]) -> T) -> Result<T> {
        self.0.call("look at a capture", |driver, id| {
            let outcome = driver.in_capture(id, |_, graph, frontier| action(graph, frontier))?;
            outcome.ok_or(Status::ILLEGAL_STATE)
        })
    }

    fn flush(&self) -> Result<()> {
        if self.0.domain().quirks().batches {
            self.0.flush()?;
        }
        Ok(())
    }
}

impl GraphStream for MockGraphStream {
    fn begin_capture(&self) -> Result<()> {
        self.0.begin_capture(CaptureMode::ThreadLocal)
    }

    fn end_capture(&self) -> Result<Box<dyn Graph>> {
        Ok(Box::new(self.0.end_capture()?))
    }

    fn capture(&self) -> Result<Option<Capture>> {
        self.0.call("look at a capture", |driver, stream| {
            driver.in_capture(stream, |id, graph, frontier| Capture {
                id,
                graph: id,
                frontier: (frontier.iter())
                    .map(|&node| (NodeId(node as u64), graph.nodes[node].kind.clone()))
                    .collect(),
            })
        })
    }

    fn captured_nodes(&self) -> Result<usize> {
        self.in_capture(|graph, _| graph.nodes.len())
    }

    fn chain_length(&self, since: Option<NodeId>) -> Result<Option<usize>> {
        self.in_capture(|graph, frontier| {
            let (mut behind, mut length) = (frontier.to_vec(), 0);
            loop {
                match behind[..] {
                    [] => return since.is_none().then_some(length),
                    [node] if since == Some(NodeId(node as u64)) => return Some(length),
                    [node] => behind = graph.nodes[node].inputs.iter().map(|it| it.0).collect(),
                    _ => return None,
                }
                length += 1;
            }
        })
    }

    fn keep_with_capture(&self, owner: Arc<dyn Any + Send + Sync>) -> Result<()> {
        self.in_capture(|graph, _| graph.owners.push(owner))
    }

    fn launch(&self, executable: &dyn Executable) -> Result<()> {
        let executable = (executable as &dyn Any).downcast_ref::<MockExecutable>();
        let executable = executable.ok_or(Error::new(ErrorKind::WrongBackend, "launch a graph"))?;
        executable.launch(&self.0)?;
        self.flush()
    }

    fn stamp_log(&self) -> Result<Arc<StampLog>> {
        Ok(Arc::clone(&self.0.context().stamps()?.log))
    }

    fn stamp(&self, stamp: Stamp) -> Result<()> {
        let kernel = Arc::new(StampKernel(
            self.0.context().stamps()?,
            stamp,
            StampForm::Overlapping,
        ));
        self.0.call("launch a stamp", |driver, id| {
            driver.launch_clock_kernel(id, kernel, Dependency::Programmatic)
        })
    }

    fn read_clock(&self) -> Result<()> {
        let kernel = Arc::new(ReadClockKernel(self.0.context().stamps()?));
        self.0.call("read the device's clock", |driver, id| {
            driver.launch_clock_kernel(id, kernel, Dependency::Full)
        })?;
        self.flush()
    }
}
