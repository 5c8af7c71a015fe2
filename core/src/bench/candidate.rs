use std::fmt;

use crate::backend::Error;

type Step<'a, S, E> = Box<dyn FnMut(&S) -> Result<(), E> + 'a>;

/// Work to be timed on a stream of type `S`, which fails with `E`.
///
/// ```
/// use std::time::Duration;
/// use gputick_core::bench::Candidate;
/// use gputick_core::{Bench, Stream};
/// use gputick_mock::MockStream;
///
/// # let context = gputick_mock::Simulator::default().context(0)?;
/// let copy = |stream: &MockStream| stream.spin(Duration::from_micros(10));
/// let result = Bench::new(&context)?.measure(&mut Candidate::new("copy", copy).bytes(8 << 20))?;
/// assert!(result.bytes_per_second() > Some(800e9));
/// # Ok::<(), gputick_core::Error>(())
/// ```
pub struct Candidate<'a, S, E = Error> {
    name: String,
    pub(super) work: Step<'a, S, E>,
    pub(super) setup: Option<Step<'a, S, E>>,
    pub(super) bytes: Option<u64>,
    pub(super) operations: Option<u64>,
}

impl<'a, S, E> Candidate<'a, S, E> {
    /// `work` enqueues one launch, or several that are to be timed as one.
    pub fn new(name: impl Into<String>, work: impl FnMut(&S) -> Result<(), E> + 'a) -> Self {
        Self {
            name: name.into(),
            work: Box::new(work),
            setup: None,
            bytes: None,
            operations: None,
        }
    }

    /// Enqueues untimed work before each sample, and before its flush. It must not wait either.
    #[must_use]
    pub fn setup(mut self, setup: impl FnMut(&S) -> Result<(), E> + 'a) -> Self {
        self.setup = Some(Box::new(setup));
        self
    }

    /// Sets how many bytes one launch reads and writes, for a figure in GB/s.
    #[must_use]
    pub fn bytes(mut self, bytes: u64) -> Self {
        self.bytes = Some(bytes);
        self
    }

    /// Sets how many operations one launch does, for a figure in FLOP/s.
    #[must_use]
    pub fn operations(mut self, operations: u64) -> Self {
        self.operations = Some(operations);
        self
    }

    /// The name that it was given.
    pub fn name(&self) -> &str {
        &self.name
    }
}

impl<S, E> fmt::Debug for Candidate<'_, S, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Candidate")
            .field("name", &self.name)
            .finish_non_exhaustive()
    }
}
