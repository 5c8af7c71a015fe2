use std::mem;

use super::{Error, ErrorKind, Result};

/// The process in which something was made, to tell when a forked child has inherited it.
///
/// A child gets its parent's memory but none of its threads. Driver handles are dead there, and a
/// lock may stay held for ever, so neither may be touched. The check is one read of memory.
///
/// ```
/// # use gputick_core::backend::Process;
/// let owner = Process::current();
/// assert!(!owner.is_inherited());
/// ```
#[derive(Clone, Debug)]
pub struct Process(forkguard::Guard);

impl Process {
    /// The calling process.
    pub fn current() -> Self {
        Self(forkguard::new())
    }

    /// Whether the caller is a forked descendant of this process.
    pub fn is_inherited(&self) -> bool {
        // A guard reports each fork only once, so ask a copy.
        self.0.clone().detected_fork()
    }

    /// Checks that the caller is this process.
    ///
    /// # Errors
    /// [`Forked`](ErrorKind::Forked).
    pub fn check(&self, operation: &'static str) -> Result<()> {
        if self.is_inherited() {
            Err(Error::new(ErrorKind::Forked, operation))
        } else {
            Ok(())
        }
    }
}

/// A value that a forked child can neither use nor drop, such as one that owns a thread or a file.
///
/// ```
/// # use gputick_core::backend::ProcessLocal;
/// let mut lines = ProcessLocal::new(Vec::new());
/// lines.get_mut("add a line")?.push("in the parent");
/// # gputick_core::Result::<()>::Ok(())
/// ```
#[derive(Debug)]
pub struct ProcessLocal<T> {
    owner: Process,
    /// Empty only while it is dropped.
    value: Option<T>,
}

impl<T> ProcessLocal<T> {
    /// Binds `value` to the calling process.
    pub fn new(value: T) -> Self {
        Self {
            owner: Process::current(),
            value: Some(value),
        }
    }

    /// The value, for use in `operation`.
    ///
    /// # Errors
    /// [`Forked`](ErrorKind::Forked).
    pub fn get(&self, operation: &'static str) -> Result<&T> {
        let value = self.value.as_ref().filter(|_| !self.owner.is_inherited());
        value.ok_or_else(|| Error::new(ErrorKind::Forked, operation))
    }

    /// The value, for a change in `operation`.
    ///
    /// # Errors
    /// [`Forked`](ErrorKind::Forked).
    pub fn get_mut(&mut self, operation: &'static str) -> Result<&mut T> {
        let value = self.value.as_mut().filter(|_| !self.owner.is_inherited());
        value.ok_or_else(|| Error::new(ErrorKind::Forked, operation))
    }
}

impl<T> Drop for ProcessLocal<T> {
    fn drop(&mut self) {
        if self.owner.is_inherited() {
            mem::forget(self.value.take());
        }
    }
}
