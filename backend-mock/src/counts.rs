/// A kind of driver call, for counting calls and for aiming a [`Fault`](crate::Fault).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Call {
    /// Creating a context, or retaining the primary one.
    OpenContext,
    /// Releasing or destroying a context.
    CloseContext,
    /// Creating a stream.
    CreateStream,
    /// Destroying a stream.
    DestroyStream,
    /// Creating an event.
    CreateEvent,
    /// Destroying an event.
    DestroyEvent,
    /// Recording an event.
    Record,
    /// Asking whether an event or a stream is done.
    Query,
    /// Reading the time between two events.
    Elapsed,
    /// Blocking the host on an event, a stream or a context.
    Synchronize,
    /// Making a stream wait for an event, on the device.
    WaitEvent,
    /// Launching a kernel, a gate or a graph.
    Launch,
    /// Flushing a stream.
    Flush,
    /// Asking whether a stream is capturing.
    IsCapturing,
    /// Beginning or ending a capture.
    Capture,
    /// A call that the simulator only counts, such as an allocation.
    Other,
}

const CALL_KINDS: usize = Call::Other as usize + 1;

/// How many objects of one kind there have been.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    /// How many were ever created.
    pub created: u64,
    /// How many have not been destroyed.
    pub live: u64,
}

impl Tally {
    pub(crate) fn create(&mut self) {
        self.created += 1;
        self.live += 1;
    }

    pub(crate) fn destroy(&mut self) {
        self.live -= 1;
    }
}

/// What the driver has been asked to do so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    calls: [u64; CALL_KINDS],
    /// Contexts.
    pub contexts: Tally,
    /// Streams, apart from the NULL and per-thread ones.
    pub streams: Tally,
    /// Events.
    pub events: Tally,
    /// Kernels that were enqueued to run, those of replayed graphs included.
    pub kernels: u64,
}

impl Counts {
    /// The number of calls of one kind, failed ones included.
    pub fn calls(&self, call: Call) -> u64 {
        self.calls[call as usize]
    }

    /// The number of calls of all kinds.
    pub fn total_calls(&self) -> u64 {
        self.calls.iter().sum()
    }

    /// The number of contexts, streams and events that have not been destroyed.
    pub fn live_objects(&self) -> u64 {
        self.contexts.live + self.streams.live + self.events.live
    }

    pub(crate) fn note(&mut self, call: Call) {
        self.calls[call as usize] += 1;
    }
}

/// The streams that have carried events and nothing else, which is how a clock's probes look to a
/// driver.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Probes {
    /// The number of such streams that are alive.
    pub streams: usize,
    /// The number of live events that were last recorded on one: the base events.
    pub events: usize,
}
