//! Captures, launches and stamps on a stream.

use std::any::Any;
use std::ffi::{c_int, c_uint};
use std::sync::Arc;
use std::{ptr, slice};

use gputick_core::backend::graph::{
    Capture, Executable, Graph, GraphStream, NodeId, Stamp, StampForm, StampLog,
};
use gputick_core::{Error, ErrorKind, Result};

use super::stamps::ONE_THREAD;
use super::{GpuExecutable, GpuGraph, Stamps, edges, graph_vendor, keep};
use crate::{GpuStream, Owner, RawGraph, RawNode, RawStream, Status};

const LOOK: &str = "look at a capture";

/// CUDA's `CUlaunchConfig`.
#[derive(Debug)]
#[repr(C)]
pub struct LaunchConfig {
    grid_and_block: [c_uint; 6],
    shared_bytes: c_uint,
    stream: RawStream,
    attributes: *const LaunchAttribute,
    attribute_count: c_uint,
}

/// CUDA's `CUlaunchAttribute`.
#[repr(C)]
struct LaunchAttribute {
    id: c_int,
    value: [u64; 8],
}

const ALLOW_PROGRAMMATIC_EDGE: LaunchAttribute = LaunchAttribute {
    id: 6,
    value: [1, 0, 0, 0, 0, 0, 0, 0],
};

/// An unbroken capture, as one of its streams sees it.
struct RawCapture {
    id: u64,
    graph: RawGraph,
    frontier: Vec<RawNode>,
}

impl GpuStream {
    /// As [`Stream::graphs`](gputick_core::Stream::graphs).
    ///
    /// # Errors
    /// [`Unsupported`](ErrorKind::Unsupported) on a driver that lacks the calls.
    pub fn graphs(&self) -> Result<Box<dyn GraphStream>> {
        graph_vendor(self.context())?;
        Ok(Box::new(self.clone()))
    }

    fn raw_capture(&self) -> Result<Option<RawCapture>> {
        const ACTIVE: c_int = 1;
        let (mut state, mut id, mut graph) = (0, 0, RawGraph::default());
        let (mut nodes, mut data, mut count) = (ptr::null(), ptr::null(), 0);
        // SAFETY: the stream is live, and the outputs are valid.
        let asked = self.call(LOOK, |calls, raw| unsafe {
            let (state, id, graph) = (&raw mut state, &raw mut id, &raw mut graph);
            let (nodes, data, count) = (&raw mut nodes, &raw mut data, &raw mut count);
            match calls.capture_info_with_data(raw, state, id, graph, nodes, data, count) {
                Status::NOT_SUPPORTED => calls.capture_info(raw, state, id, graph, nodes, count),
                status => status,
            }
        });
        // The legacy stream answers so while another captures.
        if !asked
            .as_ref()
            .is_err_and(|it| it.kind() == ErrorKind::Capturing)
        {
            asked?;
        }
        Ok((state == ACTIVE).then(|| RawCapture {
            id,
            graph,
            frontier: match count {
                0 => Vec::new(),
                // SAFETY: the driver's array is that long, and lasts until the stream's next call.
                _ => unsafe { slice::from_raw_parts(nodes, count) }.to_vec(),
            },
        }))
    }

    fn launch_stamp(&self, stamp: Stamp) -> Result<()> {
        let context = self.context();
        let stamps = Stamps::of(context)?;
        let mut words = stamps.arguments(stamp, StampForm::Overlapping)?;
        let Some(kernel) = stamps.overlapping else {
            // SAFETY: these are the kernel's arguments.
            return unsafe { self.launch_with_words(stamps.plain, ONE_THREAD, words) };
        };
        let mut arguments = words.each_mut().map(|word| ptr::from_mut(word).cast());
        let config = LaunchConfig {
            grid_and_block: [1; 6],
            shared_bytes: 0,
            stream: self.as_raw(),
            attributes: &ALLOW_PROGRAMMATIC_EDGE,
            attribute_count: 1,
        };
        // SAFETY: the stream is live, and these are the kernel's arguments.
        context.run("launch a stamp", |calls| unsafe {
            let arguments = arguments.as_mut_ptr();
            calls.launch_with_attributes(&raw const config, kernel, arguments, ptr::null_mut())
        })
    }

    /// A capture fails if a forked stream has a node after the event that joins it, as the stamp at a
    /// span's end may be. A node that has been taken out of the frontier is let off, even if it is put back.
    fn excuse_from_joining(&self) -> Result<()> {
        const REPLACE: c_uint = 1;
        let Some(RawCapture { mut frontier, .. }) = self.raw_capture()? else {
            return Ok(());
        };
        // SAFETY: the stream is live, and the nodes are those that it waits for already.
        self.call("add a stamp to a capture", |calls, raw| unsafe {
            calls.capture_set_frontier(raw, frontier.as_mut_ptr(), frontier.len(), REPLACE)
        })
    }

    fn active_capture(&self) -> Result<RawCapture> {
        let missing = Error::new(ErrorKind::InvalidArgument, LOOK);
        self.raw_capture()?
            .ok_or_else(|| missing.with_detail("the stream is not capturing"))
    }
}

impl GraphStream for GpuStream {
    fn begin_capture(&self) -> Result<()> {
        const THREAD_LOCAL: c_int = 1;
        // SAFETY: the stream is live.
        self.call("begin a capture", |calls, raw| unsafe {
            calls.capture_begin(raw, THREAD_LOCAL)
        })
    }

    fn end_capture(&self) -> Result<Box<dyn Graph>> {
        let mut graph = RawGraph::default();
        // SAFETY: the stream is live, and the output is valid.
        self.call("end a capture", |calls, raw| unsafe {
            calls.capture_end(raw, &raw mut graph)
        })?;
        Ok(Box::new(GpuGraph::new(self.context(), graph, true)))
    }

    fn capture(&self) -> Result<Option<Capture>> {
        let Some(RawCapture {
            id,
            graph,
            frontier,
        }) = self.raw_capture()?
        else {
            return Ok(None);
        };
        let (context, vendor) = (self.context(), graph_vendor(self.context())?);
        // SAFETY: the node lives while the capture does.
        let describe = |node: RawNode| Ok((node.id(), unsafe { vendor.node_kind(context, node) }?));
        Ok(Some(Capture {
            id,
            graph: graph.0.addr() as u64,
            frontier: frontier.into_iter().map(describe).collect::<Result<_>>()?,
        }))
    }

    fn captured_nodes(&self) -> Result<usize> {
        let graph = self.active_capture()?.graph;
        // SAFETY: the graph lives while the capture does, and the output is valid.
        self.context().create(LOOK, |calls, out| unsafe {
            calls.graph_nodes(graph, ptr::null_mut(), out)
        })
    }

    fn chain_length(&self, since: Option<NodeId>) -> Result<Option<usize>> {
        let (mut behind, mut length) = (self.active_capture()?.frontier, 0);
        loop {
            let inputs = match behind[..] {
                [] => return Ok(since.is_none().then_some(length)),
                [node] if since == Some(node.id()) => return Ok(Some(length)),
                // SAFETY: the node lives while the capture does.
                [node] => unsafe { edges::inputs(self.context(), node) }?,
                _ => return Ok(None),
            };
            behind = inputs.into_iter().map(|(input, _)| input).collect();
            length += 1;
        }
    }

    fn keep_with_capture(&self, owner: Owner) -> Result<()> {
        // SAFETY: the graph lives while the capture does.
        unsafe { keep(self.context(), self.active_capture()?.graph, owner) }
    }

    fn launch(&self, executable: &dyn Executable) -> Result<()> {
        const OPERATION: &str = "launch a graph";
        let executable = (executable as &dyn Any).downcast_ref::<GpuExecutable>();
        let executable = executable.ok_or(Error::new(ErrorKind::WrongBackend, OPERATION))?;
        self.context().check_same(&executable.context, OPERATION)?;
        // SAFETY: the executable and the stream are live. Whoever captured or lent the graph
        // vouched for its work.
        self.call(OPERATION, |calls, raw| unsafe {
            calls.graph_launch(*executable.raw.lock(), raw)
        })
    }

    fn stamp_log(&self) -> Result<Arc<StampLog>> {
        Ok(Arc::clone(&Stamps::of(self.context())?.log))
    }

    fn stamp(&self, stamp: Stamp) -> Result<()> {
        self.launch_stamp(stamp)?;
        // The stamp is in the graph by now, and on most streams needs no excuse.
        _ = self.excuse_from_joining();
        Ok(())
    }

    fn read_clock(&self) -> Result<()> {
        let stamps = Stamps::of(self.context())?;
        // SAFETY: the kernel writes only the log's header.
        unsafe { self.launch_with_words(stamps.read_clock, ONE_THREAD, [stamps.log_address]) }
    }
}
