//! What the calling thread is in the middle of, and what it has deferred until that is over.
//!
//! A command's closure has the use of a stream, and may complete a host event whose dependents need
//! that stream or another. Enqueuing them is deferred until the submission is over. Deferred steps
//! run from one loop, so a long chain of held commands takes no stack.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::mem::ManuallyDrop;

use scopeguard::defer;

use super::info::EventId;
use crate::backend::{Error, ErrorKind, Result};

struct Scope {
    is_submitting: Cell<bool>,
    is_running_deferred: Cell<bool>,
    deferred: RefCell<VecDeque<Box<dyn FnOnce()>>>,
    /// The host tasks whose bodies are running. An executor may run one from within another.
    tasks: RefCell<Vec<EventId>>,
}

thread_local! {
    /// With no destructor it can be used while the thread exits. Idle, it owns no memory.
    static SCOPE: ManuallyDrop<Scope> = const {
        ManuallyDrop::new(Scope {
            is_submitting: Cell::new(false),
            is_running_deferred: Cell::new(false),
            deferred: RefCell::new(VecDeque::new()),
            tasks: RefCell::new(Vec::new()),
        })
    };
}

impl Scope {
    fn run_deferred(&self) {
        if self.deferred.borrow().is_empty()
            || self.is_submitting.get()
            || self.is_running_deferred.replace(true)
        {
            return;
        }
        defer!(self.is_running_deferred.set(false));
        let next = || self.deferred.borrow_mut().pop_front();
        while let Some(step) = next() {
            step();
        }
        self.deferred.take();
    }
}

/// The thread's right to use a queue's streams. Dropping it runs what was deferred meanwhile.
pub(super) struct Submitting(());

impl Submitting {
    pub(super) fn begin(operation: &'static str) -> Result<Self> {
        if SCOPE.with(|scope| scope.is_submitting.replace(true)) {
            return Err(Error::new(ErrorKind::Nested, operation));
        }
        Ok(Self(()))
    }
}

impl Drop for Submitting {
    fn drop(&mut self) {
        SCOPE.with(|scope| {
            scope.is_submitting.set(false);
            scope.run_deferred();
        });
    }
}

/// Runs `step` as soon as this thread is not submitting, which may be now.
pub(super) fn run_soon(step: impl FnOnce() + 'static) {
    SCOPE.with(|scope| {
        scope.deferred.borrow_mut().push_back(Box::new(step));
        scope.run_deferred();
    });
}

pub(super) fn is_submitting() -> bool {
    SCOPE.with(|scope| scope.is_submitting.get())
}

pub(super) fn running_tasks() -> Vec<EventId> {
    SCOPE.with(|scope| scope.tasks.borrow().clone())
}

/// Runs a host task's body, which must not panic. An executor may do that from within a deferred
/// step, and what the body defers cannot wait for that step to end.
pub(super) fn run_task<T>(task: EventId, body: impl FnOnce() -> T) -> T {
    SCOPE.with(|scope| {
        let outer_tasks = scope.tasks.replace([running_tasks(), vec![task]].concat());
        let was_running = scope.is_running_deferred.replace(false);
        let mut outer_steps = scope.deferred.take();
        let value = body();
        outer_steps.extend(scope.deferred.take());
        scope.deferred.replace(outer_steps);
        scope.is_running_deferred.set(was_running);
        scope.tasks.replace(outer_tasks);
        value
    })
}
