//! Graphs. A replay runs its kernels, but does not repeat its copies. Every edge is a full one.

use std::collections::HashMap;
use std::ffi::{c_int, c_uint, c_void};
use std::slice;
use std::sync::{Arc, Weak};
use std::time::Duration;

use gputick_core::backend::graph::{Dependency, NodeKind};
use gputick_mock::driver::{Action, Executable, GraphNode, StreamId};
use gputick_mock::{Graph, Kernel};

use crate::{Handle, Launch, Machine, Out, Result, Status, put, thread};

/// What is left of a destroyed node, so that the others keep their positions.
const DESTROYED: NodeKind = NodeKind::Other("destroyed");
const UPDATE_FAILED: Status = Status(910);

/// The objects behind graph handles. A node's handle is its graph's, with its position added.
#[derive(Debug, Default)]
pub(crate) struct Graphs {
    stored: HashMap<u64, Stored>,
    executables: HashMap<u64, (Executable, Graph)>,
    /// The first reference to each user object, until the program releases it.
    user_objects: HashMap<u64, (Option<Arc<UserObject>>, Weak<UserObject>)>,
    /// The handle of each capture's graph, by the capture's id.
    captures: HashMap<u64, u64>,
    /// What a stream's capture was last said to end in.
    frontiers: HashMap<StreamId, Vec<Handle>>,
    handles: u64,
}

#[derive(Debug)]
enum Stored {
    Capturing(StreamId),
    Whole(Graph),
}

#[derive(Debug)]
struct UserObject(extern "C" fn(usize), usize);

impl Drop for UserObject {
    fn drop(&mut self) {
        self.0(self.1);
    }
}

/// What the node at a position does to memory.
struct Effect(usize, Box<dyn Fn() + Send + Sync>);

impl Graphs {
    fn new_handle(&mut self) -> u64 {
        self.handles += 1;
        self.handles << 32
    }

    fn insert(&mut self, stored: Stored) -> Handle {
        let handle = self.new_handle();
        self.stored.insert(handle, stored);
        Handle(handle)
    }
}

impl Handle {
    fn node(self, position: usize) -> Self {
        Self(self.0 + position as u64 + 1)
    }

    /// A node's graph, and its position there.
    fn locate(self) -> (Self, usize) {
        (
            Self(self.0 >> 32 << 32),
            (self.0 as u32 as usize).wrapping_sub(1),
        )
    }
}

/// Gives the number of `items`, and unless `out` is null as many of them as `count` has room for.
///
/// # Safety
/// `out` is null, or has room for `count` handles.
pub unsafe fn put_list(items: &[Handle], out: *mut Handle, count: &mut usize) {
    if out.is_null() {
        *count = items.len();
    } else {
        *count = items.len().min(*count);
        // SAFETY: the caller vouches for the room.
        unsafe { out.copy_from(items.as_ptr(), *count) };
    }
}

impl Machine {
    /// Begins a capture.
    pub fn begin_capture(&self, stream: Handle, mode: c_int) -> Result<()> {
        let (mode, stream) = (thread::parse_capture_mode(mode)?, self.stream(stream)?);
        self.driver().begin_capture(stream, mode)?;
        let id = self.capture_id(stream)?.ok_or(Status::ILLEGAL_STATE)?;
        let mut all = self.graphs.lock();
        let graph = all.insert(Stored::Capturing(stream));
        all.captures.insert(id, graph.0);
        Ok(())
    }

    /// Ends a capture.
    pub fn end_capture(&self, stream: Handle, out: Out<'_, Handle>) -> Result<()> {
        let stream = self.stream(stream)?;
        let id = self.capture_id(stream)?;
        let graph = self.driver().end_capture(stream)?;
        let mut all = self.graphs.lock();
        let handle = id
            .and_then(|id| all.captures.remove(&id))
            .ok_or(Status::ILLEGAL_STATE)?;
        all.stored.insert(handle, Stored::Whole(graph));
        put(out, Handle(handle))
    }

    /// Describes a stream's capture: its status, id and graph, and the nodes that it ends in.
    pub fn capture_info(
        &self,
        stream: Handle,
        (status, id, graph): (Out<'_, c_int>, Out<'_, u64>, Out<'_, Handle>),
        (nodes, count): (Out<'_, *const Handle>, Out<'_, usize>),
    ) -> Result<()> {
        put(status, self.capture_status(stream)?)?;
        let stream = self.stream(stream)?;
        let capture = self
            .driver()
            .in_capture(stream, |id, _, frontier| (id, frontier.to_vec()))?;
        let Some((capture, frontier)) = capture else {
            return Ok(());
        };
        let mut all = self.graphs.lock();
        let handle = Handle(all.captures[&capture]);
        let kept = all.frontiers.entry(stream).or_default();
        *kept = frontier
            .into_iter()
            .map(|position| handle.node(position))
            .collect();
        put(id, capture)?;
        put(graph, handle)?;
        put(nodes, kept.as_ptr())?;
        put(count, kept.len())
    }

    /// A graph's nodes.
    pub fn nodes(&self, graph: Handle) -> Result<Vec<Handle>> {
        self.with_graph(graph, |whole| {
            let live = whole
                .nodes
                .iter()
                .enumerate()
                .filter(|(_, node)| node.kind != DESTROYED);
            live.map(|(position, _)| graph.node(position)).collect()
        })
    }

    /// What a node is.
    pub fn node_kind(&self, node: Handle) -> Result<NodeKind> {
        self.with_node(node, |node| node.kind.clone())
    }

    /// The number that both vendors give a node's type.
    pub fn node_type(&self, node: Handle) -> Result<c_int> {
        Ok(match self.node_kind(node)? {
            NodeKind::Kernel { .. } => 0,
            NodeKind::Copy { .. } => 1,
            NodeKind::Memset { .. } => 2,
            _ => 5,
        })
    }

    /// The nodes that a node waits for.
    pub fn node_inputs(&self, node: Handle) -> Result<Vec<Handle>> {
        let graph = node.locate().0;
        self.with_node(node, |node| {
            node.inputs
                .iter()
                .map(|input| graph.node(input.0))
                .collect()
        })
    }

    /// Destroys a node.
    pub fn destroy_node(&self, node: Handle) -> Result<()> {
        self.with_node(node, |node| {
            *node = GraphNode::new(Action::Kernel(Kernel::Fixed(Duration::ZERO)));
            node.kind = DESTROYED;
        })
    }

    /// Adds a node with no edges, which runs a stamp.
    ///
    /// # Safety
    /// The launch's arguments point to what its kernel takes.
    pub unsafe fn add_stamp_node(
        &self,
        out: Out<'_, Handle>,
        graph: Handle,
        launch: Launch,
    ) -> Result<()> {
        // SAFETY: the caller's promise is the same.
        let node = GraphNode::new(Action::Clock(unsafe { self.stamp_of(launch) }?));
        let position = self.with_graph(graph, |graph| {
            graph.nodes.push(node);
            graph.nodes.len() - 1
        })?;
        put(out, graph.node(position))
    }

    /// Adds edges, or removes them. Each must be new, or be there.
    ///
    /// # Safety
    /// `from` and `to` have `count` handles.
    pub unsafe fn change_edges(
        &self,
        [from, to]: [*const Handle; 2],
        count: usize,
        add: bool,
    ) -> Result<()> {
        // SAFETY: the caller's promise is the same.
        let [from, to] = [from, to].map(|nodes| unsafe { slice::from_raw_parts(nodes, count) });
        from.iter().zip(to).try_for_each(|(from, &to)| {
            let edge = (from.locate().1, Dependency::Full);
            self.with_node(to, |node| {
                match (node.inputs.iter().position(|it| *it == edge), add) {
                    (None, true) => {
                        node.inputs.push(edge);
                        Ok(())
                    }
                    (Some(index), false) => {
                        node.inputs.remove(index);
                        Ok(())
                    }
                    _ => Err(Status::INVALID_VALUE),
                }
            })?
        })
    }

    /// Copies a graph.
    pub fn clone_graph(&self, out: Out<'_, Handle>, graph: Handle) -> Result<()> {
        let copy = self.with_graph(graph, |graph| graph.clone())?;
        put(out, self.graphs.lock().insert(Stored::Whole(copy)))
    }

    /// Makes a graph ready to launch.
    pub fn instantiate(&self, out: Out<'_, Handle>, graph: Handle) -> Result<()> {
        let executable = self.executable_of(graph)?;
        let mut all = self.graphs.lock();
        let handle = all.new_handle();
        all.executables.insert(handle, executable);
        put(out, Handle(handle))
    }

    /// Gives an executable the parameters of a graph with as many nodes.
    pub fn update_executable(&self, executable: Handle, graph: Handle) -> Result<()> {
        let (updated, mut all) = (self.executable_of(graph)?, self.graphs.lock());
        let old = all
            .executables
            .get_mut(&executable.0)
            .ok_or(Status::INVALID_VALUE)?;
        (old.1.nodes.len() == updated.1.nodes.len())
            .then(|| *old = updated)
            .ok_or(UPDATE_FAILED)
    }

    /// Enqueues an executable.
    pub fn launch_graph(&self, executable: Handle, stream: Handle) -> Result<()> {
        let executable = self.graphs.lock().executables.get(&executable.0).cloned();
        let (executable, graph) = executable.ok_or(Status::INVALID_VALUE)?;
        self.driver()
            .launch_graph(self.stream(stream)?, &executable)?;
        for Effect(position, work) in graph.owners.iter().filter_map(|it| it.downcast_ref()) {
            if graph.nodes[*position].kind != DESTROYED {
                work();
            }
        }
        Ok(())
    }

    /// Destroys a graph or an executable.
    pub fn destroy_graph(&self, handle: Handle) -> Result<()> {
        let mut all = self.graphs.lock();
        let found =
            all.stored.remove(&handle.0).is_some() || all.executables.remove(&handle.0).is_some();
        found.then_some(()).ok_or(Status::INVALID_VALUE)
    }

    /// Makes an object with one reference, whose `destructor` runs when the last has gone.
    pub fn create_user_object(
        &self,
        out: Out<'_, Handle>,
        data: *mut c_void,
        destructor: extern "C" fn(usize),
    ) -> Result<()> {
        let (object, mut all) = (
            Arc::new(UserObject(destructor, data.expose_provenance())),
            self.graphs.lock(),
        );
        let (handle, weak) = (all.new_handle(), Arc::downgrade(&object));
        all.user_objects
            .retain(|_, (_, weak)| weak.strong_count() > 0);
        all.user_objects.insert(handle, (Some(object), weak));
        put(out, Handle(handle))
    }

    /// Gives up the program's reference.
    pub fn release_user_object(&self, object: Handle, references: c_uint) -> Result<()> {
        let first = self
            .graphs
            .lock()
            .user_objects
            .get_mut(&object.0)
            .and_then(|it| it.0.take());
        first
            .filter(|_| references == 1)
            .map(drop)
            .ok_or(Status::INVALID_VALUE)
    }

    /// Gives a graph a reference, which its copies and executables have too.
    pub fn retain_user_object(&self, graph: Handle, object: Handle) -> Result<()> {
        let object = self
            .graphs
            .lock()
            .user_objects
            .get(&object.0)
            .and_then(|it| it.1.upgrade());
        let object = object.ok_or(Status::INVALID_VALUE)?;
        self.with_graph(graph, |graph| graph.owners.push(object))
    }

    /// Says what the command that a stream has just captured is, if it is capturing.
    pub(crate) fn describe_last_node(
        &self,
        stream: StreamId,
        kind: impl FnOnce() -> NodeKind,
    ) -> Result<()> {
        if self.graphs.lock().captures.is_empty() {
            return Ok(());
        }
        let describe = |_, graph: &mut Graph, last: &[usize]| graph.nodes[last[0]].kind = kind();
        self.driver().in_capture(stream, describe).map(drop)
    }

    /// Does a kernel's work on memory: now, or if it was just captured, in each replay.
    pub(crate) fn take_effect(
        &self,
        stream: StreamId,
        work: impl Fn() + Send + Sync + 'static,
    ) -> Result<()> {
        if self.graphs.lock().captures.is_empty() || self.capture_id(stream)?.is_none() {
            work();
            return Ok(());
        }
        let keep = |_, graph: &mut Graph, last: &[usize]| {
            graph.owners.push(Arc::new(Effect(last[0], Box::new(work))));
        };
        self.driver().in_capture(stream, keep).map(drop)
    }

    fn executable_of(&self, graph: Handle) -> Result<(Executable, Graph)> {
        let graph = self.with_graph(graph, |graph| graph.clone())?;
        Ok((self.driver().instantiate(&graph)?, graph))
    }

    fn capture_id(&self, stream: StreamId) -> Result<Option<u64>> {
        self.driver().in_capture(stream, |id, _, _| id)
    }

    fn with_graph<T>(&self, graph: Handle, action: impl FnOnce(&mut Graph) -> T) -> Result<T> {
        match self.graphs.lock().stored.get_mut(&graph.0) {
            Some(Stored::Whole(graph)) => Some(action(graph)),
            Some(&mut Stored::Capturing(stream)) => self
                .driver()
                .in_capture(stream, |_, graph, _| action(graph))?,
            None => None,
        }
        .ok_or(Status::INVALID_VALUE)
    }

    fn with_node<T>(&self, node: Handle, action: impl FnOnce(&mut GraphNode) -> T) -> Result<T> {
        let (graph, position) = node.locate();
        self.with_graph(graph, |graph| graph.nodes.get_mut(position).map(action))?
            .ok_or(Status::INVALID_VALUE)
    }
}
