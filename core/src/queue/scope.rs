//! What the calling thread is in the middle of, and what it has put off until that is over.
//!
//! A command's closure runs under its queue's lock, and may complete a host event whose dependents
//! need that lock or another queue's. Such work is put off until the thread holds no queue. It then
//! runs from one loop, so a long chain of held commands takes no stack.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::mem::ManuallyDrop;

use super::EventId;
use crate::backend::{Error, ErrorKind, Result};

type Errands = VecDeque<Box<dyn FnOnce()>>;

/// A host task whose body is running.
#[derive(Clone, Copy)]
pub(super) struct Task {
    pub(super) queue: u64,
    pub(super) event: EventId,
}

struct Scope {
    holds_queue: Cell<bool>,
    runs_errands: Cell<bool>,
    task: Cell<Option<Task>>,
    errands: RefCell<Errands>,
}

thread_local! {
    /// With no destructor it can be used while the thread exits. Idle, it owns no memory.
    static SCOPE: ManuallyDrop<Scope> = const {
        ManuallyDrop::new(Scope {
            holds_queue: Cell::new(false),
            runs_errands: Cell::new(false),
            task: Cell::new(None),
            errands: RefCell::new(VecDeque::new()),
        })
    };
}

/// Calls its function when it is dropped, by a panic too.
struct Finally<F: FnMut()>(F);

impl<F: FnMut()> Drop for Finally<F> {
    fn drop(&mut self) {
        self.0();
    }
}

/// The thread's right to lock one queue. Dropping it runs what was put off meanwhile.
pub(super) struct Permit(());

impl Permit {
    #[inline]
    pub(super) fn take(operation: &'static str) -> Result<Self> {
        if SCOPE.with(|scope| scope.holds_queue.replace(true)) {
            return Err(Error::new(ErrorKind::Nested, operation));
        }
        Ok(Self(()))
    }
}

impl Drop for Permit {
    #[inline]
    fn drop(&mut self) {
        SCOPE.with(|scope| {
            scope.holds_queue.set(false);
            if !scope.errands.borrow().is_empty() {
                scope.run_errands();
            }
        });
    }
}

impl Scope {
    #[cold]
    fn run_errands(&self) {
        if self.holds_queue.get() || self.runs_errands.replace(true) {
            return;
        }
        let _done = Finally(|| self.runs_errands.set(false));
        let next = || self.errands.borrow_mut().pop_front();
        while let Some(errand) = next() {
            errand();
        }
        self.errands.take();
    }
}

/// Runs `errand` as soon as this thread holds no queue, which may be now.
pub(super) fn when_free(errand: impl FnOnce() + 'static) {
    SCOPE.with(|scope| {
        scope.errands.borrow_mut().push_back(Box::new(errand));
        scope.run_errands();
    });
}

pub(super) fn holds_queue() -> bool {
    SCOPE.with(|scope| scope.holds_queue.get())
}

pub(super) fn task() -> Option<Task> {
    SCOPE.with(|scope| scope.task.get())
}

/// Runs a host task's body, which must not panic. An executor may do that from within an errand,
/// and the body's own errands cannot wait for that one to end.
pub(super) fn run_task<T>(task: Task, body: impl FnOnce() -> T) -> T {
    SCOPE.with(|scope| {
        let outer_task = scope.task.replace(Some(task));
        let was_running = scope.runs_errands.replace(false);
        let mut outer_errands = scope.errands.take();
        let value = body();
        outer_errands.extend(scope.errands.take());
        scope.errands.replace(outer_errands);
        scope.runs_errands.set(was_running);
        scope.task.set(outer_task);
        value
    })
}
