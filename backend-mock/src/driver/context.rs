use std::any::Any;
use std::collections::HashMap;
use std::sync::Arc;
use std::thread::{self, ThreadId};

use super::access::{Access, Target};
use super::scheduler::Prerequisites;
use super::state::Home;
use super::stream::StreamKind;
use super::{CaptureMode, ContextId, Driver, Result, Status, StreamId};
use crate::{Call, Dialect, Work};

pub(super) struct ContextState {
    pub(super) device: u32,
    /// The context faults at the end of whichever of these ends first.
    pub(super) faults: Vec<Work>,
    pub(super) null_stream: Option<StreamId>,
    /// The last commands of destroyed streams, which still run.
    pub(super) orphans: Vec<(StreamKind, Work)>,
    per_thread: HashMap<ThreadId, StreamId>,
    references: u64,
    resident: Option<Arc<dyn Any + Send + Sync>>,
}

impl Driver {
    /// Takes a reference to a device's primary context, which is made if nobody holds it.
    pub fn retain_primary(&self, device: u32) -> Result<ContextId> {
        let mut access = self.enter(Call::OpenContext, Target::Device(device))?;
        let primary = access.gpu(device).primary;
        let context = primary.unwrap_or_else(|| access.add_context(device));
        access.gpu(device).primary = Some(context);
        access.contexts[context].references += 1;
        Ok(context)
    }

    /// A device's primary context, if anybody holds it. This is not counted as a call.
    pub fn primary(&self, device: u32) -> Option<ContextId> {
        self.state().gpus.get(device as usize)?.primary
    }

    /// Creates a context of its own, or retains the primary one where a device has only that.
    pub fn create_context(&self, device: u32) -> Result<ContextId> {
        if self.config.dialect != Dialect::Cuda {
            return self.retain_primary(device);
        }
        let mut access = self.enter(Call::OpenContext, Target::Device(device))?;
        let context = access.add_context(device);
        access.contexts[context].references += 1;
        Ok(context)
    }

    /// Gives a reference back. The last one destroys the context.
    pub fn release_context(&self, context: ContextId) -> Result<()> {
        self.close_context(context, 1)
    }

    /// Destroys a context, whoever holds it. Its streams and events count as live until they are
    /// destroyed too.
    pub fn destroy_context(&self, context: ContextId) -> Result<()> {
        self.close_context(context, u64::MAX)
    }

    fn close_context(&self, id: ContextId, references: u64) -> Result<()> {
        let outcome = self
            .enter(Call::CloseContext, Target::Context(id))
            .map(drop);
        let mut access = self.state();
        let context = access.contexts.get_mut(id);
        let context = context.ok_or(Status::CONTEXT_DESTROYED)?;
        context.references = context.references.saturating_sub(references);
        if context.references == 0 {
            access.remove_context(id);
        }
        // Closing a context is the way out of its fault.
        outcome.or_else(|status| {
            (status == Status::ILLEGAL_ADDRESS)
                .then_some(())
                .ok_or(status)
        })
    }

    /// The device of a context. This is not counted as a call.
    pub fn context_device(&self, context: ContextId) -> Result<u32> {
        Ok(self.state().context_home(context)?.device)
    }

    /// The one object that lives as long as a context, which `make` makes on first use.
    pub(crate) fn resident<T: Any + Send + Sync>(
        &self,
        context: ContextId,
        make: impl FnOnce() -> T,
    ) -> Result<Arc<T>> {
        let mut access = self.state();
        access.check_health(context)?;
        let resident = &mut access.contexts[context].resident;
        let resident = Arc::clone(resident.get_or_insert_with(|| Arc::new(make())));
        resident.downcast().map_err(|_| Status::INVALID_VALUE)
    }

    /// A context's NULL stream. This is not counted as a call.
    pub fn null_stream(&self, context: ContextId) -> Result<StreamId> {
        let mut access = self.state();
        let home = access.context_home(context)?;
        let known = access.contexts[context].null_stream;
        let stream = known.unwrap_or_else(|| access.add_stream(home, StreamKind::Null));
        access.contexts[context].null_stream = Some(stream);
        Ok(stream)
    }

    /// The calling thread's default stream in a context. This is not counted as a call.
    pub fn per_thread_stream(&self, context: ContextId) -> Result<StreamId> {
        let mut access = self.state();
        let home = access.context_home(context)?;
        let thread = thread::current().id();
        if let Some(&stream) = access.contexts[context].per_thread.get(&thread) {
            return Ok(stream);
        }
        let stream = access.add_stream(home, StreamKind::PerThread);
        access.contexts[context].per_thread.insert(thread, stream);
        Ok(stream)
    }

    /// **Blocks** until all work in a context has finished. That breaks any capture in it.
    pub fn synchronize_context(&self, context: ContextId) -> Result<()> {
        let mut access = self.enter(Call::Synchronize, Target::Context(context))?;
        access.break_captures(|capture| capture.context == context)?;
        access.drain(context)
    }

    /// Counts a call that the simulator does not model, and gives faults their chance at it.
    ///
    /// If the call is one that captures forbid, `mode` is the calling thread's capture mode.
    pub fn other_call(&self, context: ContextId, mode: Option<CaptureMode>) -> Result<()> {
        let mut access = self.enter(Call::Other, Target::Context(context))?;
        mode.map_or(Ok(()), |mode| access.forbid_during_capture(mode))
    }

    /// **Blocks** as freeing memory does: until all work in a context has finished, but with no harm
    /// to its captures.
    pub fn wait_until_idle(&self, context: ContextId) -> Result<()> {
        self.enter(Call::Synchronize, Target::Context(context))?
            .drain(context)
    }
}

impl Access<'_> {
    fn add_context(&mut self, device: u32) -> ContextId {
        self.count(device, |counts| counts.contexts.create());
        self.contexts.insert(ContextState {
            device,
            faults: Vec::new(),
            null_stream: None,
            orphans: Vec::new(),
            per_thread: HashMap::new(),
            references: 0,
            resident: None,
        })
    }

    fn remove_context(&mut self, id: ContextId) {
        let Some(context) = self.contexts.remove(id) else {
            return;
        };
        self.count(context.device, |counts| counts.contexts.destroy());
        self.gpu(context.device).primary.take_if(|it| *it == id);
        self.captures.retain(|_, capture| capture.context != id);
        for stream in context.per_thread.into_values().chain(context.null_stream) {
            self.streams.remove(stream);
        }
    }

    /// Makes `after` wait for the last command of each of a context's streams of a `wanted` kind.
    pub(super) fn add_tails(
        &self,
        home: Home,
        after: &mut Prerequisites,
        wanted: impl Fn(StreamKind) -> bool,
    ) {
        let streams = self.streams.values().filter(|stream| stream.home == home);
        let orphans = self.contexts.get(home.context).into_iter();
        let orphans = orphans.flat_map(|context| &context.orphans);
        streams
            .map(|stream| (stream.kind, &stream.tail))
            .chain(orphans.map(|(kind, tail)| (*kind, tail)))
            .filter(|(kind, _)| wanted(*kind))
            .for_each(|(_, tail)| after.add(tail));
    }

    /// Blocks until every stream of a context is done.
    pub(super) fn drain(&mut self, context: ContextId) -> Result<()> {
        let home = self.context_home(context)?;
        let streams = self.streams.iter();
        let batched = streams.filter(|(_, stream)| stream.home == home && stream.has_batch());
        for stream in batched.map(|(id, _)| id).collect::<Vec<_>>() {
            self.flush(stream);
        }
        let mut all = Prerequisites::new(self.now);
        self.add_tails(home, &mut all, |_| true);
        self.block_on(context, all)
    }
}
