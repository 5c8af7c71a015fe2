//! What a check is, and how it comes to a finding.

use std::any::Any;
use std::cmp::Reverse;
use std::panic::{self, AssertUnwindSafe};

use super::rig::Rig;
use super::{Finding, Status};
use crate::backend::{Context, Error, ErrorKind, Result};

/// A check passes with a sentence that says what it saw, or stops with another verdict.
pub(super) type Outcome<T = String> = Result<T, Verdict>;

pub(super) struct Verdict {
    status: Status,
    sentence: String,
}

impl Verdict {
    fn new(status: Status, sentence: impl Into<String>) -> Self {
        let sentence = sentence.into();
        Self { status, sentence }
    }

    pub(super) fn fail(sentence: impl Into<String>) -> Self {
        Self::new(Status::Fail, sentence)
    }

    pub(super) fn warn(sentence: impl Into<String>) -> Self {
        Self::new(Status::Warn, sentence)
    }

    pub(super) fn skip(sentence: impl Into<String>) -> Self {
        Self::new(Status::Skip, sentence)
    }

    pub(super) fn into_finding(self, name: &'static str) -> Finding {
        Finding {
            name,
            status: self.status,
            detail: self.sentence,
        }
    }
}

/// An error that a check did not expect fails it. A missing ability must go through [`optional`].
impl From<Error> for Verdict {
    fn from(error: Error) -> Self {
        Self::fail(error.to_string())
    }
}

/// Skips the check if `outcome` is that of an ability which the backend lacks.
pub(super) fn optional<T>(outcome: Result<T>) -> Outcome<T> {
    outcome.map_err(|error| match error.kind() {
        ErrorKind::Unsupported => {
            Verdict::skip(format!("this backend cannot {}", error.operation()))
        }
        _ => error.into(),
    })
}

/// Fails the check unless `attempt`, which completes "… gave", was refused with `kind`.
pub(super) fn refused<T>(outcome: Result<T>, kind: ErrorKind, attempt: &str) -> Outcome<()> {
    match outcome.map(drop).map_err(|error| error.kind()) {
        Err(actual) if actual == kind => Ok(()),
        Err(actual) => Err(Verdict::fail(format!(
            "{attempt} gave {actual:?}, and should give {kind:?}"
        ))),
        Ok(()) => Err(Verdict::fail(format!(
            "{attempt} succeeded, and should give {kind:?}"
        ))),
    }
}

pub(super) struct Check<C: Context> {
    name: &'static str,
    body: fn(&Rig<'_, C>) -> Outcome,
    diagnostic: bool,
    once: bool,
}

impl<C: Context> Check<C> {
    /// A check that runs on each device in turn.
    pub(super) fn new(name: &'static str, body: fn(&Rig<'_, C>) -> Outcome) -> Self {
        Self {
            name,
            body,
            diagnostic: false,
            once: false,
        }
    }

    /// Makes it part of a [diagnosis](super::Suite::diagnose) too.
    pub(super) fn diagnostic(mut self) -> Self {
        self.diagnostic = true;
        self
    }

    /// Runs it only once, since it looks at all devices together.
    pub(super) fn once(mut self) -> Self {
        self.once = true;
        self
    }

    pub(super) fn is_diagnostic(&self) -> bool {
        self.diagnostic
    }

    pub(super) fn run(&self, rigs: &[Rig<'_, C>]) -> Finding {
        let rigs = if self.once { &rigs[..1] } else { rigs };
        let (rig, mut verdict) = (rigs.iter())
            .map(|rig| (rig, self.run_on(rig)))
            .min_by_key(|(_, verdict)| Reverse(verdict.status))
            .expect("a suite with no device runs no check");
        if rigs.len() > 1 && verdict.status >= Status::Warn {
            verdict.sentence = format!("on {}, {}", rig.device(), verdict.sentence);
        }
        verdict.into_finding(self.name)
    }

    fn run_on(&self, rig: &Rig<'_, C>) -> Verdict {
        let body = || rig.keeping_thread_state(|| (self.body)(rig));
        match panic::catch_unwind(AssertUnwindSafe(body)) {
            Ok(Ok(sentence)) => Verdict::new(Status::Pass, sentence),
            Ok(Err(verdict)) => verdict,
            Err(panic) => Verdict::fail(format!("a call panicked: {}", message(&*panic))),
        }
    }
}

fn message(panic: &(dyn Any + Send)) -> &str {
    let formatted = panic.downcast_ref::<String>().map(String::as_str);
    formatted
        .or_else(|| panic.downcast_ref::<&str>().copied())
        .unwrap_or("no message")
}
