use std::error::Error as StdError;
use std::fmt;
use std::ops::Deref;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

/// A result whose error is gputick's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What failed, why, and what to do about it.
///
/// Making one allocates nothing, unless it is given [a detail](Self::with_detail) or
/// [a source](Self::with_source).
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "cannot {operation}: {}{kind}{}",
    detail.as_ref().map(|detail| format!("{detail}: ")).unwrap_or_default(),
    vendor.map(|vendor| format!(" [{vendor}]")).unwrap_or_default()
)]
pub struct Error {
    kind: ErrorKind,
    operation: &'static str,
    vendor: Option<VendorStatus>,
    detail: Option<Arc<str>>,
    source: Option<Source>,
}

impl Error {
    /// An error in `operation`, which completes the phrase "cannot …".
    pub const fn new(kind: ErrorKind, operation: &'static str) -> Self {
        Self {
            kind,
            operation,
            vendor: None,
            detail: None,
            source: None,
        }
    }

    /// Adds the status that the driver returned.
    #[must_use]
    pub fn with_vendor(mut self, code: i32, name: &'static str) -> Self {
        self.vendor = Some(VendorStatus { code, name });
        self
    }

    /// Adds what is particular to this failure, such as a name or a compiler's log.
    #[must_use]
    pub fn with_detail(mut self, detail: impl Into<Arc<str>>) -> Self {
        self.detail = Some(detail.into());
        self
    }

    /// Keeps the error that led to this one, which [`source`](StdError::source) gives back.
    #[must_use]
    pub fn with_source(mut self, source: impl Into<Box<dyn StdError + Send + Sync>>) -> Self {
        self.source = Some(Source(Arc::new(AssertUnwindSafe(source.into()))));
        self
    }

    /// The cause, for matching on.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// What was being done.
    pub fn operation(&self) -> &'static str {
        self.operation
    }

    /// The driver's status, if the error came from a driver.
    pub fn vendor(&self) -> Option<VendorStatus> {
        self.vendor
    }

    /// What is particular to this failure.
    pub fn detail(&self) -> Option<&str> {
        self.detail.as_deref()
    }
}

/// Another library's error, wrapped so that [`Error`] can still be cloned and compared.
#[derive(Clone, Debug)]
struct Source(Arc<AssertUnwindSafe<Box<dyn StdError + Send + Sync>>>);

impl Deref for Source {
    type Target = dyn StdError + Send + Sync;

    fn deref(&self) -> &Self::Target {
        self.0.0.as_ref()
    }
}

impl PartialEq for Source {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Source {}

/// A driver's own word for a failure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct VendorStatus {
    /// The number that the driver returned.
    pub code: i32,
    /// The vendor's name for it.
    pub name: &'static str,
}

impl fmt::Display for VendorStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, code {}", self.name, self.code)
    }
}

/// The cause of an [`Error`]. Its message gives the remedy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, thiserror::Error)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The event has no recording.
    #[error("the event was never recorded; record it on a stream first")]
    NeverRecorded,
    /// The work has not finished yet.
    #[error("the work has not finished; wait for it, or ask again later")]
    NotReady,
    /// The event was made without timing.
    #[error("timing is off for this event; create it with timing on")]
    TimingOff,
    /// The objects belong to different [`ClockDomain`](super::ClockDomain)s.
    #[error("the objects belong to different contexts; use objects of one context")]
    WrongContext,
    /// The objects belong to different backends.
    #[error("the objects belong to different backends; use objects of one backend")]
    WrongBackend,
    /// A per-thread stream was used from a thread that it does not belong to.
    #[error("the stream belongs to another thread; use it on the thread where it was first used")]
    WrongThread,
    /// The driver reported success with a time that cannot be true.
    #[error("the driver gave an impossible time; discard it, and run `gputick doctor`")]
    InvalidReading,
    /// The stream is being captured into a graph.
    #[error("the stream is being captured into a graph; time the graph's replay instead")]
    Capturing,
    /// The span was given up before its end.
    #[error("the span was abandoned; end it to get its time")]
    Abandoned,
    /// The span got no markers, as when the profiler was off or did not sample it.
    #[error("the span got no markers; see the profiler's sampling setting and its counts")]
    NotTimed,
    /// One of the profiler's limits was reached.
    #[error("a limit was reached; stay below it, or raise it")]
    LimitReached,
    /// The event's queue was built without profiling.
    #[error("the event's queue does not profile; build it with `profiling(true)`, or use tags")]
    ProfilingOff,
    /// The event is a default or a native one, which nothing timed.
    #[error("the event has no queue, and so no times; ask an event that a queue returned")]
    NoQueue,
    /// The event's command went into a graph capture, and did not run.
    #[error("the event was recorded into a graph capture; use the event of the graph's launch")]
    Captured,
    /// The command must be held on the host, and its closure may borrow.
    #[error("the command must wait for the host; use `submit_or_hold`, or wait first")]
    MustHold,
    /// Something that the command depended on failed.
    #[error("a dependency failed; fix that failure, and submit again")]
    DependencyFailed,
    /// The program's own work failed or panicked, or was dropped unfinished.
    #[error("the work did not finish; fix the cause, and try again")]
    WorkFailed,
    /// The queue has nothing to run host tasks on.
    #[error("the queue has no executor; give its builder one")]
    NoExecutor,
    /// The call would wait for the command or host task that it was made from.
    #[error("the call was made inside a command or host task; make it outside")]
    Nested,
    /// A time limit ran out.
    #[error("the time limit ran out; allow longer, or look for a stalled stream")]
    TimedOut,
    /// The program asked for the call to stop.
    #[error("it was interrupted")]
    Interrupted,
    /// The backend lacks an optional ability.
    #[error("this backend does not have that ability; use one that does")]
    Unsupported,
    /// The backend is unknown, or was left out of this build.
    #[error("that backend is not built in; check its name, and enable its Cargo feature")]
    BackendMissing,
    /// There is no such device.
    #[error("check that the GPU and its driver are installed and visible to this process")]
    NoDevice,
    /// The context faulted or was destroyed, so its pending work will never finish.
    #[error("the context faulted or was destroyed; fix the first failure, and make a new context")]
    DeviceLost,
    /// The driver is out of memory.
    #[error("the driver is out of memory; free some, or ask for less")]
    OutOfMemory,
    /// The caller passed something that cannot work.
    #[error("correct the argument and try again")]
    InvalidArgument,
    /// The object was made before this process forked.
    #[error("GPU state does not survive a fork; use it in the parent, or exec first")]
    Forked,
    /// Any other failure of a driver call.
    #[error("the driver refused; look its status up in the vendor's documentation")]
    Driver,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_message_gives_operation_detail_remedy_and_status() {
        let error = Error::new(ErrorKind::OutOfMemory, "allocate")
            .with_detail("64 GiB")
            .with_vendor(2, "OUT_OF_MEMORY");
        assert_eq!(
            error.to_string(),
            "cannot allocate: 64 GiB: the driver is out of memory; free some, or ask for less \
             [OUT_OF_MEMORY, code 2]"
        );
    }

    #[test]
    fn a_source_keeps_its_type_through_a_clone() {
        let error = Error::new(ErrorKind::WorkFailed, "submit").with_source(fmt::Error);
        let copy = error.clone();
        assert!(copy.source().unwrap().is::<fmt::Error>());
        assert_eq!(copy, error);
    }
}
