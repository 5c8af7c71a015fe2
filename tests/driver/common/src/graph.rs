//! Graphs. A replay takes its kernels' time, but does not repeat what they do to memory.

use std::ffi::c_int;

use gputick_mock::Graph;
use slotmap::{DefaultKey, SlotMap};

use crate::{Handle, Machine, Out, Result, Status, put, thread};

/// Captured and instantiated graphs alike.
pub(crate) type Graphs = SlotMap<DefaultKey, Graph>;

impl Machine {
    /// Begins a capture.
    pub fn begin_capture(&self, stream: Handle, mode: c_int) -> Result<()> {
        let mode = thread::parse_capture_mode(mode)?;
        self.driver().begin_capture(self.stream(stream)?, mode)
    }

    /// Ends a capture.
    pub fn end_capture(&self, stream: Handle, out: Out<'_, Handle>) -> Result<()> {
        let graph = self.driver().end_capture(self.stream(stream)?)?;
        put(out, Handle::of(self.graphs.lock().insert(graph)))
    }

    /// Counts a graph's nodes. Listing them, with `nodes` not null, is not simulated.
    pub fn count_nodes(&self, graph: Handle, nodes: Handle, out: Out<'_, usize>) -> Result<()> {
        if nodes != Handle::NULL {
            return Err(Status::NOT_SUPPORTED);
        }
        put(out, self.graph(graph)?.kernels().len())
    }

    /// Makes a graph ready to launch.
    pub fn instantiate(&self, out: Out<'_, Handle>, graph: Handle) -> Result<()> {
        let graph = self.graph(graph)?;
        put(out, Handle::of(self.graphs.lock().insert(graph)))
    }

    /// Enqueues a graph.
    pub fn launch_graph(&self, graph: Handle, stream: Handle) -> Result<()> {
        self.driver()
            .replay(self.stream(stream)?, &self.graph(graph)?)
            .map(drop)
    }

    /// Destroys a graph.
    pub fn destroy_graph(&self, graph: Handle) -> Result<()> {
        let graph = self.graphs.lock().remove(graph.key()?);
        graph.map(drop).ok_or(Status::INVALID_VALUE)
    }

    fn graph(&self, graph: Handle) -> Result<Graph> {
        self.graphs
            .lock()
            .get(graph.key()?)
            .cloned()
            .ok_or(Status::INVALID_VALUE)
    }
}
