use crate::backend::{Error, ErrorKind};

pub(super) const OPERATION: &str = "run a benchmark";

/// Why a benchmark has no result. If the work's errors are gputick's own, `?` makes it an [`Error`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum BenchError<E> {
    /// The work or its set-up returned this.
    #[error(transparent)]
    Work(E),
    /// Timing failed, or the device did.
    #[error(transparent)]
    Timing(#[from] Error),
    /// One of several candidates faulted or hung the device, so that no other could be timed.
    #[error("{error}")]
    Fatal {
        /// The candidate's place in the list given.
        index: usize,
        /// What happened, with the candidate's name in its detail.
        error: Error,
    },
}

impl From<BenchError<Error>> for Error {
    fn from(error: BenchError<Error>) -> Self {
        match error {
            BenchError::Work(error)
            | BenchError::Timing(error)
            | BenchError::Fatal { error, .. } => error,
        }
    }
}

impl<E> BenchError<E> {
    /// Puts a candidate's name into an error of timing. The work's own error stays as it is.
    pub(super) fn named(self, name: &str) -> Self {
        match self {
            Self::Timing(error) if !name.is_empty() => Self::Timing(with_name(error, name)),
            other => other,
        }
    }
}

pub(super) fn with_name(error: Error, name: &str) -> Error {
    let detail = error.detail().map(|detail| format!(": {detail}"));
    error.with_detail(format!("{name:?}{}", detail.unwrap_or_default()))
}

pub(super) fn refusal(why: &str) -> Error {
    Error::new(ErrorKind::InvalidArgument, OPERATION).with_detail(why)
}
