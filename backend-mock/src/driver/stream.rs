use std::sync::Arc;
use std::time::Duration;

use gputick_core::backend::graph::Dependency;

use super::access::{Access, Target};
use super::capture::CaptureId;
use super::scheduler::{Command, Latch, Prerequisites};
use super::state::Home;
use super::{Action, CaptureMode, ContextId, Driver, GraphNode, Result, Status, StreamId};
use crate::{Call, Kernel, Work};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum StreamKind {
    Null,
    PerThread,
    Blocking,
    NonBlocking,
    /// Non-blocking, and on a hardware queue that only others of its kind share.
    HighPriority,
}

impl StreamKind {
    /// Whether the stream and the NULL stream wait for each other.
    pub(super) fn is_blocking(self) -> bool {
        matches!(self, Self::PerThread | Self::Blocking)
    }
}

pub(super) struct StreamState {
    pub(super) home: Home,
    pub(super) kind: StreamKind,
    /// The last command that was handed to the device.
    pub(super) tail: Work,
    pub(super) last_marker: Option<Work>,
    pub(super) capture: Option<CaptureId>,
    /// In a capture, the nodes that its next will wait for.
    pub(super) frontier: Vec<usize>,
    /// Whether it has carried anything but events.
    pub(super) has_worked: bool,
    queue: usize,
    batch: Vec<Batched>,
}

struct Batched {
    command: Command,
    awaited: Option<Work>,
    promise: Work,
}

impl StreamState {
    pub(super) fn is_probe(&self) -> bool {
        self.last_marker.is_some() && !self.has_worked
    }

    pub(super) fn has_batch(&self) -> bool {
        !self.batch.is_empty()
    }
}

impl Driver {
    /// Creates a stream. A `blocking` one and the NULL stream wait for each other.
    pub fn create_stream(&self, context: ContextId, blocking: bool) -> Result<StreamId> {
        let kind = if blocking {
            StreamKind::Blocking
        } else {
            StreamKind::NonBlocking
        };
        self.create_stream_of(context, kind)
    }

    /// Creates a non-blocking stream of high priority. As on AMD's GPUs, such streams have hardware
    /// queues of their own.
    pub fn create_priority_stream(&self, context: ContextId) -> Result<StreamId> {
        self.create_stream_of(context, StreamKind::HighPriority)
    }

    fn create_stream_of(&self, context: ContextId, kind: StreamKind) -> Result<StreamId> {
        let mut access = self.enter(Call::CreateStream, Target::Context(context))?;
        let home = access.context_home(context)?;
        access.count(home.device, |counts| counts.streams.create());
        Ok(access.add_stream(home, kind))
    }

    /// Destroys a stream without waiting. Its work still runs.
    pub fn destroy_stream(&self, id: StreamId) -> Result<()> {
        let outcome = self
            .enter(Call::DestroyStream, Target::Stream(id))
            .map(drop);
        let mut access = self.state();
        let kind = access.streams.get(id).map(|stream| stream.kind);
        if matches!(kind, None | Some(StreamKind::Null | StreamKind::PerThread)) {
            return Err(Status::INVALID_HANDLE);
        }
        access.flush(id);
        access.captures.retain(|_, capture| capture.origin != id);
        let stream = access.streams.remove(id).ok_or(Status::INVALID_HANDLE)?;
        access.count(stream.home.device, |counts| counts.streams.destroy());
        let now = access.now;
        if let Some(context) = access.contexts.get_mut(stream.home.context) {
            context.orphans.push((stream.kind, stream.tail));
            context.orphans.retain(|(_, tail)| !tail.is_done(now));
        }
        outcome
    }

    /// The context of a stream, and whether the stream is ordered with the NULL stream. This is not
    /// counted as a call.
    pub fn describe_stream(&self, stream: StreamId) -> Result<(ContextId, bool)> {
        let mut access = self.state();
        let context = access.stream_home(stream)?.context;
        let kind = access.streams[stream].kind;
        Ok((context, kind == StreamKind::Null || kind.is_blocking()))
    }

    /// The latest event record on a stream. This is not counted as a call.
    pub fn last_marker(&self, stream: StreamId) -> Option<Work> {
        self.state().streams.get(stream)?.last_marker.clone()
    }

    /// Enqueues a kernel, or adds it to the stream's capture.
    pub fn launch(&self, stream: StreamId, kernel: Kernel) -> Result<Work> {
        let mut access = self.enter_to_enqueue(Call::Launch, stream)?;
        if let Some(capture) = access.capture_for_command(stream)? {
            let node = GraphNode::new(Action::Kernel(kernel));
            access.capture_node(capture, stream, node, Dependency::Full);
            return Ok(Work::promised());
        }
        Ok(access.run(stream, kernel))
    }

    /// Enqueues a gate, which holds its hardware queue until `latch` opens or `limit` has passed.
    pub fn gate(&self, stream: StreamId, limit: Duration, latch: Arc<dyn Latch>) -> Result<Work> {
        let mut access = self.enter_to_enqueue(Call::Launch, stream)?;
        access.refuse_if_capturing(stream)?;
        access.streams[stream].has_worked = true;
        let command = Command {
            lead: self.config.delays.dispatch,
            length: limit,
            latch: Some(latch),
        };
        Ok(access.enqueue(stream, command, None))
    }

    /// Looks at the latches of closed gates now. This is not counted as a call.
    pub fn poll_gates(&self) {
        self.state();
    }

    /// Hands a stream's batch to the device.
    pub fn flush(&self, stream: StreamId) -> Result<()> {
        self.enter(Call::Flush, Target::Stream(stream))?
            .flush(stream);
        Ok(())
    }

    /// Succeeds if a stream is done. `mode` is the calling thread's capture mode.
    pub fn query_stream(&self, stream: StreamId, mode: CaptureMode) -> Result<()> {
        let mut access = self.enter(Call::Query, Target::Stream(stream))?;
        let ready = access.outstanding(stream, mode)?.ready();
        if ready.is_some_and(|ready| ready <= access.now) {
            Ok(())
        } else {
            Err(access.not_ready(Call::Query))
        }
    }

    /// **Blocks** until a stream is done. `mode` is the calling thread's capture mode.
    pub fn synchronize_stream(&self, stream: StreamId, mode: CaptureMode) -> Result<()> {
        let mut access = self.enter(Call::Synchronize, Target::Stream(stream))?;
        let outstanding = access.outstanding(stream, mode)?;
        let context = access.streams[stream].home.context;
        access.block_on(context, outstanding)
    }

    /// Begins a call that enqueues, which blocks while too many commands are held behind gates.
    pub(super) fn enter_to_enqueue(&self, call: Call, stream: StreamId) -> Result<Access<'_>> {
        let mut access = self.enter(call, Target::Stream(stream))?;
        while access.scheduler.gated() >= self.config.queue_depth {
            let context = access.streams[stream].home.context;
            access.block_step(context, None)?;
            access.check_health(context)?;
            access.stream_home(stream)?;
        }
        Ok(access)
    }
}

impl Access<'_> {
    pub(super) fn add_stream(&mut self, home: Home, kind: StreamKind) -> StreamId {
        let stream = StreamState {
            home,
            kind,
            tail: Work::instant(self.now),
            last_marker: None,
            capture: None,
            frontier: Vec::new(),
            has_worked: false,
            queue: self
                .gpu(home.device)
                .assign_queue(kind == StreamKind::HighPriority),
            batch: Vec::new(),
        };
        self.streams.insert(stream)
    }

    /// What must finish before a stream counts as done.
    fn outstanding(&mut self, stream: StreamId, mode: CaptureMode) -> Result<Prerequisites> {
        self.refuse_if_capturing(stream)?;
        self.forbid_during_capture(mode)?;
        self.flush(stream);
        let mut outstanding = Prerequisites::new(self.now);
        let stream = &self.streams[stream];
        outstanding.add(&stream.tail);
        if stream.kind == StreamKind::Null {
            self.add_tails(stream.home, &mut outstanding, StreamKind::is_blocking);
        }
        Ok(outstanding)
    }

    fn run(&mut self, stream: StreamId, kernel: Kernel) -> Work {
        let command = self.kernel_command(stream, kernel);
        let work = self.enqueue(stream, command, None);
        self.note_fault(stream, kernel, &work);
        work
    }

    pub(super) fn kernel_command(&mut self, stream: StreamId, kernel: Kernel) -> Command {
        let (delays, now) = (self.driver.config.delays, self.now);
        self.streams[stream].has_worked = true;
        let home = self.streams[stream].home;
        self.count(home.device, |counts| counts.kernels += 1);
        Command {
            lead: self.jittered(delays.dispatch, delays.dispatch_jitter),
            length: self.gpu(home.device).run(kernel, now),
            latch: None,
        }
    }

    pub(super) fn note_fault(&mut self, stream: StreamId, kernel: Kernel, work: &Work) {
        if let Kernel::Faulting(_) = kernel {
            let context = self.streams[stream].home.context;
            self.contexts[context].faults.push(work.clone());
        }
    }

    /// A command's lengths on the host's clock, which may be slewed.
    pub(super) fn slewed(&self, mut command: Command) -> Command {
        let host_speed = self.driver.slew.speed(self.now);
        for time in [&mut command.lead, &mut command.length] {
            *time = Duration::from_nanos((time.as_nanos() as f64 * host_speed).round() as u64);
        }
        command
    }

    pub(super) fn enqueue(
        &mut self,
        stream: StreamId,
        command: Command,
        awaited: Option<Work>,
    ) -> Work {
        let command = self.slewed(command);
        if !self.driver.config.batches {
            return self.submit(stream, command, awaited.as_ref(), None);
        }
        let promise = Work::promised();
        self.streams[stream].batch.push(Batched {
            command,
            awaited,
            promise: promise.clone(),
        });
        promise
    }

    pub(super) fn flush(&mut self, stream: StreamId) {
        let Some(state) = self.streams.get_mut(stream).filter(|it| it.has_batch()) else {
            return;
        };
        for batched in std::mem::take(&mut state.batch) {
            self.submit(
                stream,
                batched.command,
                batched.awaited.as_ref(),
                Some(batched.promise),
            );
        }
        let now = self.now;
        self.scheduler.settle(now);
    }

    fn submit(
        &mut self,
        stream: StreamId,
        command: Command,
        awaited: Option<&Work>,
        promise: Option<Work>,
    ) -> Work {
        let (delays, now) = (self.driver.config.delays, self.now);
        let StreamState {
            home, kind, queue, ..
        } = self.streams[stream];
        let arrival = now + self.jittered(delays.latency, delays.latency_jitter);
        let mut after = Prerequisites::new(arrival);
        // A stream keeps to one hardware queue, so this is its own order too.
        after.add(&self.gpu(home.device).queues[queue]);
        if let Some(awaited) = awaited {
            after.add(awaited);
        }
        if kind == StreamKind::Null {
            self.add_tails(home, &mut after, StreamKind::is_blocking);
        } else if kind.is_blocking() {
            self.add_tails(home, &mut after, |other| other == StreamKind::Null);
        }
        let work = self.scheduler.submit(command, after, promise, now);
        self.gpu(home.device).queues[queue] = work.clone();
        self.streams[stream].tail = work.clone();
        work
    }
}
