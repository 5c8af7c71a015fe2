//! Graph capture, and the calls that break it.

use std::thread::{self, ThreadId};

use gputick_core::backend::graph::{Dependency, NodeKind};

use super::access::{Access, Target};
use super::stream::StreamKind;
use super::{ContextId, Driver, Graph, GraphNode, Result, Status, StreamId};
use crate::Call;

slotmap::new_key_type! { pub(super) struct CaptureId; }

/// How strictly a capture, or a thread, treats calls such as queries and waits.
///
/// Such a call fails and breaks a capture, unless the capture or the calling thread is relaxed, or
/// the two are on different threads and either is thread-local.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum CaptureMode {
    /// They are forbidden on every thread.
    #[default]
    Global,
    /// They are forbidden on the capturing thread.
    ThreadLocal,
    /// They are allowed.
    Relaxed,
}

/// Whether a stream is being captured.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CaptureStatus {
    /// It is not.
    None,
    /// It is.
    Active,
    /// It is, and the capture has been broken.
    Broken,
}

pub(super) struct Capture {
    pub(super) context: ContextId,
    pub(super) origin: StreamId,
    pub(super) graph: Graph,
    graph_id: u64,
    mode: CaptureMode,
    thread: ThreadId,
    broken: bool,
}

impl Driver {
    /// Begins to capture a stream's commands in place of running them.
    pub fn begin_capture(&self, stream: StreamId, mode: CaptureMode) -> Result<()> {
        let mut access = self.enter(Call::Capture, Target::Stream(stream))?;
        if access.streams[stream].kind == StreamKind::Null {
            return Err(Status::CAPTURE_UNSUPPORTED);
        }
        if access.capture_of(stream).is_some() {
            return Err(Status::ILLEGAL_STATE);
        }
        access.graph_ids += 1;
        access.streams[stream].frontier.clear();
        let capture = Capture {
            context: access.streams[stream].home.context,
            origin: stream,
            graph: Graph::default(),
            graph_id: access.graph_ids,
            mode,
            thread: thread::current().id(),
            broken: false,
        };
        access.streams[stream].capture = Some(access.captures.insert(capture));
        Ok(())
    }

    /// Ends the capture that began on a stream. It fails if the capture was broken.
    pub fn end_capture(&self, stream: StreamId) -> Result<Graph> {
        let mut access = self.enter(Call::Capture, Target::Stream(stream))?;
        let id = access.capture_of(stream);
        let id = id.filter(|&id| access.captures[id].origin == stream);
        match id.and_then(|id| access.captures.remove(id)) {
            None => Err(Status::ILLEGAL_STATE),
            Some(capture) if capture.broken => Err(Status::CAPTURE_INVALIDATED),
            Some(capture) => Ok(capture.graph),
        }
    }

    /// Whether a stream is being captured. For the NULL stream beside a capturing blocking stream,
    /// this fails with [`CAPTURE_IMPLICIT`](Status::CAPTURE_IMPLICIT) and breaks nothing.
    pub fn capture_status(&self, stream: StreamId) -> Result<CaptureStatus> {
        let access = self.enter(Call::IsCapturing, Target::Stream(stream))?;
        if access.implicit_capture(stream).is_some() {
            return Err(Status::CAPTURE_IMPLICIT);
        }
        Ok(match access.capture_of(stream) {
            None => CaptureStatus::None,
            Some(id) if access.captures[id].broken => CaptureStatus::Broken,
            Some(_) => CaptureStatus::Active,
        })
    }

    /// Gives `action` the id of a stream's unbroken capture, its graph so far, and the nodes that
    /// the stream's next node will wait for.
    pub fn in_capture<T>(
        &self,
        stream: StreamId,
        action: impl FnOnce(u64, &mut Graph, &[usize]) -> T,
    ) -> Result<Option<T>> {
        let mut access = self.enter(Call::IsCapturing, Target::Stream(stream))?;
        let frontier = access.streams[stream].frontier.clone();
        let capture = access.capture_of(stream).map(|id| &mut access.captures[id]);
        let capture = capture.filter(|capture| !capture.broken);
        Ok(capture.map(|capture| action(capture.graph_id, &mut capture.graph, &frontier)))
    }

    /// Adds a node to a stream's capture, after the stream's last.
    pub fn capture_node(
        &self,
        stream: StreamId,
        node: GraphNode,
        dependency: Dependency,
    ) -> Result<()> {
        let mut access = self.enter(Call::Launch, Target::Stream(stream))?;
        let capture = access.capture_for_command(stream)?;
        let capture = capture.ok_or(Status::ILLEGAL_STATE)?;
        access.capture_node(capture, stream, node, dependency);
        Ok(())
    }

    /// The id of the graph that a stream is being captured into.
    pub(crate) fn capture_id(&self, stream: StreamId) -> Option<u64> {
        let access = self.state();
        let capture = access.streams.get(stream)?.capture?;
        Some(access.captures.get(capture)?.graph_id)
    }

    pub(crate) fn new_graph_id(&self) -> u64 {
        let mut access = self.state();
        access.graph_ids += 1;
        access.graph_ids
    }

    /// Finds out whether waiting for a stream would break a capture, and does that no harm.
    pub(crate) fn check_not_capturing(&self, stream: StreamId) -> Result<()> {
        let mut access = self.state();
        access.stream_home(stream)?;
        let capture = access
            .capture_of(stream)
            .or_else(|| access.implicit_capture(stream));
        capture.map_or(Ok(()), |_| Err(Status::CAPTURE_UNSUPPORTED))
    }
}

impl Access<'_> {
    /// Only an edge between two kernels can be anything but full.
    pub(super) fn capture_node(
        &mut self,
        capture: CaptureId,
        stream: StreamId,
        mut node: GraphNode,
        dependency: Dependency,
    ) {
        let position = self.captures[capture].graph.nodes.len();
        let frontier = std::mem::replace(&mut self.streams[stream].frontier, vec![position]);
        let nodes = &mut self.captures[capture].graph.nodes;
        let edge = |input: usize| match (&nodes[input].kind, &node.kind) {
            (NodeKind::Kernel { .. }, NodeKind::Kernel { .. }) => (input, dependency),
            _ => (input, Dependency::Full),
        };
        node.inputs = frontier.into_iter().map(edge).collect();
        nodes.push(node);
    }

    fn capture_of(&self, stream: StreamId) -> Option<CaptureId> {
        let capture = self.streams[stream].capture;
        capture.filter(|&id| self.captures.contains_key(id))
    }

    /// The capture that a command would break by being on the NULL stream.
    fn implicit_capture(&self, stream: StreamId) -> Option<CaptureId> {
        let null = &self.streams[stream];
        if null.kind != StreamKind::Null || self.captures.is_empty() {
            return None;
        }
        self.streams
            .iter()
            .filter(|(_, other)| other.home == null.home && other.kind.is_blocking())
            .find_map(|(other, _)| self.capture_of(other))
    }

    /// The capture that a command on `stream` enters, if any.
    pub(super) fn capture_for_command(&mut self, stream: StreamId) -> Result<Option<CaptureId>> {
        if let Some(capture) = self.implicit_capture(stream) {
            return Err(self.break_capture(capture, Status::CAPTURE_IMPLICIT));
        }
        match self.capture_of(stream) {
            Some(id) if self.captures[id].broken => Err(Status::CAPTURE_INVALIDATED),
            capture => Ok(capture),
        }
    }

    /// For a call that cannot be captured.
    pub(super) fn refuse_if_capturing(&mut self, stream: StreamId) -> Result<()> {
        match self.capture_for_command(stream)? {
            Some(capture) => Err(self.break_capture(capture, Status::CAPTURE_UNSUPPORTED)),
            None => Ok(()),
        }
    }

    /// For a call that [`CaptureMode`] governs, made by a thread in `mode`.
    pub(super) fn forbid_during_capture(&mut self, mode: CaptureMode) -> Result<()> {
        use CaptureMode::{Global, Relaxed};
        let mode = if self.driver.config.relaxed_mode_is_safe {
            mode
        } else {
            Global
        };
        self.break_captures(|capture| match (mode, capture.mode) {
            (Relaxed, _) | (_, Relaxed) => false,
            (Global, Global) => true,
            _ => capture.thread == thread::current().id(),
        })
    }

    pub(super) fn break_captures(&mut self, affected: impl Fn(&Capture) -> bool) -> Result<()> {
        let captures = self.captures.iter();
        let affected = captures.filter(|(_, capture)| affected(capture));
        let mut outcome = Ok(());
        for id in affected.map(|(id, _)| id).collect::<Vec<_>>() {
            outcome = Err(self.break_capture(id, Status::CAPTURE_UNSUPPORTED));
        }
        outcome
    }

    /// Breaks a capture if it is still going, and hands `status` back.
    pub(super) fn break_capture(&mut self, id: CaptureId, status: Status) -> Status {
        if let Some(capture) = self.captures.get_mut(id).filter(|it| !it.broken) {
            capture.broken = true;
            self.broken_captures += 1;
        }
        status
    }
}
