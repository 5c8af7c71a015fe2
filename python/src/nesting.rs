//! Finds the span that a new one is nested in.
//!
//! A stack for each thread would do, but that generators and coroutines are left while their spans
//! are open. So each of those has a stack of its own, which counts only while its frame is among
//! the callers. A task has no caller that made it, so it learns that one's span from a context
//! variable. Such variables alone would not do: a generator's would leak to whoever iterates it.

use std::collections::VecDeque;
use std::mem;
use std::thread::{self, ThreadId};

use foldhash::HashMap;
use gputick::profiler::{Parent, SpanToken};
use pyo3::intern;
use pyo3::prelude::*;

use crate::frames::{Frame, Suspendable};
use crate::interpreter::UnderGil;

/// One profiler's open spans.
pub(crate) struct Nesting {
    stacks: UnderGil<Stacks>,
    /// A `ContextVar`: the frame's address and the serial number of a coroutine's latest span.
    task_span: Py<PyAny>,
}

#[derive(Default)]
struct Stacks {
    /// The stack of the thread that last asked, which spares it a look-up.
    latest_thread: (Option<ThreadId>, Stack),
    other_threads: HashMap<ThreadId, Stack>,
    /// By the frame's address. None is empty.
    frames: HashMap<usize, Stack>,
    last_serial: u64,
}

/// Open spans with their serial numbers, outermost first.
type Stack = VecDeque<(u64, SpanToken)>;

#[derive(Clone, Copy)]
enum Scope {
    Thread(ThreadId),
    Frame(usize),
}

/// Where an open span is kept.
pub(crate) struct Position {
    scope: Scope,
    serial: u64,
    _owner: Option<Suspendable>,
    /// What restores the context variable.
    reset: Option<Py<PyAny>>,
}

impl Nesting {
    pub(crate) fn new(py: Python<'_>) -> PyResult<Self> {
        let variable = py.import("contextvars")?.getattr("ContextVar")?;
        Ok(Self {
            stacks: UnderGil::default(),
            task_span: variable.call1(("gputick span",))?.unbind(),
        })
    }

    /// Has `begin` begin a span under the innermost one, and makes that the innermost.
    pub(crate) fn enter(
        &self,
        py: Python<'_>,
        begin: impl FnOnce(Option<Parent>) -> SpanToken,
    ) -> PyResult<Position> {
        let owner = match Frame::current(py) {
            Some(frame) if !frame.is_known_plain() => frame.suspendable_owner()?,
            _ => None,
        };
        let (around, parent) = self.innermost(py)?;
        let token = begin(parent);
        let scope = owner
            .as_ref()
            .map_or(around, |it| Scope::Frame(it.address()));
        let serial = self.stacks.borrow(py).push(scope, token);
        let reset = owner.as_ref().filter(|it| it.is_coroutine).and_then(|it| {
            let span = (it.address(), serial);
            self.task_span
                .call_method1(py, intern!(py, "set"), (span,))
                .ok()
        });
        Ok(Position {
            scope,
            serial,
            _owner: owner,
            reset,
        })
    }

    /// The span that the calling code is in.
    pub(crate) fn parent(&self, py: Python<'_>) -> PyResult<Option<Parent>> {
        Ok(self.innermost(py)?.1)
    }

    /// The stack that the calling code adds to, and the span that it is in.
    fn innermost(&self, py: Python<'_>) -> PyResult<(Scope, Option<Parent>)> {
        thread_local!(static THREAD: ThreadId = thread::current().id());
        let thread = THREAD.with(|id| *id);
        let mut stacks = self.stacks.borrow(py);
        let mut task: Option<(usize, u64)> = None;
        if !stacks.frames.is_empty() {
            drop(stacks);
            let mut next = Frame::current(py);
            while let Some(frame) = next {
                if let Some(stack) = self.stacks.borrow(py).frames.get(&frame.address()) {
                    let parent = stack.back().and_then(|(_, span)| span.as_parent());
                    return Ok((Scope::Frame(frame.address()), parent));
                }
                next = frame.caller()?;
            }
            let variable = self.task_span.bind(py);
            task = variable
                .call_method1(intern!(py, "get"), (py.None(),))?
                .extract()?;
            stacks = self.stacks.borrow(py);
        }

        stacks.of_thread(thread);
        let of_thread = stacks.latest_thread.1.back();
        let of_task = task.and_then(|(frame, made_in)| {
            let mut still_open = stacks.frames.get(&frame)?.iter();
            still_open.rfind(|(serial, _)| *serial <= made_in)
        });
        let latest = of_thread
            .into_iter()
            .chain(of_task)
            .max_by_key(|(serial, _)| serial);
        Ok((
            Scope::Thread(thread),
            latest.and_then(|(_, span)| span.as_parent()),
        ))
    }

    /// Gives `action` the span at `position`.
    pub(crate) fn with<T>(
        &self,
        py: Python<'_>,
        position: &Position,
        action: impl FnOnce(&SpanToken) -> T,
    ) -> Option<T> {
        let mut stacks = self.stacks.borrow(py);
        let (stack, index) = stacks.find(position)?;
        Some(action(&stack[index].1))
    }

    /// Ends the span at `position`, and begins one called `label` in its place.
    pub(crate) fn next(&self, py: Python<'_>, position: &Position, label: &str) {
        if let Some((stack, index)) = self.stacks.borrow(py).find(position)
            && let Some((serial, span)) = stack.remove(index)
        {
            stack.insert(index, (serial, span.next(label)));
        }
    }

    /// Takes the span at `position` out, for the caller to end.
    pub(crate) fn exit(&self, py: Python<'_>, position: Position) -> Option<SpanToken> {
        let span = self.stacks.borrow(py).remove(&position);
        if let Some(reset) = position.reset {
            // This fails when the garbage collector closes a task, whose context is then gone too.
            let _ = self
                .task_span
                .call_method1(py, intern!(py, "reset"), (reset,));
        }
        span
    }
}

impl Stacks {
    fn of_thread(&mut self, thread: ThreadId) -> &mut Stack {
        if self.latest_thread.0 != Some(thread) {
            let stack = self.other_threads.remove(&thread).unwrap_or_default();
            if let (Some(other), stack) =
                mem::replace(&mut self.latest_thread, (Some(thread), stack))
                && !stack.is_empty()
            {
                self.other_threads.insert(other, stack);
            }
        }
        &mut self.latest_thread.1
    }

    fn push(&mut self, scope: Scope, span: SpanToken) -> u64 {
        self.last_serial += 1;
        let serial = self.last_serial;
        let stack = match scope {
            Scope::Thread(thread) => self.of_thread(thread),
            Scope::Frame(frame) => self.frames.entry(frame).or_default(),
        };
        stack.push_back((serial, span));
        serial
    }

    fn find(&mut self, position: &Position) -> Option<(&mut Stack, usize)> {
        let stack = match position.scope {
            Scope::Thread(thread) => Some(self.of_thread(thread)),
            Scope::Frame(frame) => self.frames.get_mut(&frame),
        }?;
        let index = stack
            .binary_search_by_key(&position.serial, |it| it.0)
            .ok()?;
        Some((stack, index))
    }

    fn remove(&mut self, position: &Position) -> Option<SpanToken> {
        let (stack, index) = self.find(position)?;
        let is_innermost = index + 1 == stack.len();
        let (_, span) = if is_innermost {
            stack.pop_back()
        } else {
            stack.remove(index)
        }?;
        if let (Scope::Frame(frame), true) = (position.scope, stack.is_empty()) {
            self.frames.remove(&frame);
        }
        Some(span)
    }
}
