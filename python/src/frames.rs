//! Reads the calling thread's Python frames.

use pyo3::prelude::*;
use pyo3::{ffi, intern};

use crate::interpreter::UnderGil;

// The flags of a code object, as the `inspect` module documents them.
const GENERATOR: u32 = 0x20;
const COROUTINE: u32 = 0x80;
const ASYNC_GENERATOR: u32 = 0x200;

/// Code that was lately found to be a plain function's, by its address. Finding that out takes
/// longer than all the rest of a span that is sampled out.
static PLAIN: UnderGil<[Option<Py<PyAny>>; PLAIN_SLOTS]> =
    UnderGil::new([const { None }; PLAIN_SLOTS]);
const PLAIN_SLOTS: usize = 251;

fn slot_of(code: &Bound<'_, PyAny>) -> usize {
    code.as_ptr().addr() % PLAIN_SLOTS
}

/// A running function.
pub(crate) struct Frame<'py>(Bound<'py, PyAny>);

/// The frame of a generator or a coroutine, which can be left while its spans are open.
pub(crate) struct Suspendable {
    /// Holding it keeps its address from being used again.
    frame: Py<PyAny>,
    pub(crate) is_coroutine: bool,
}

impl Suspendable {
    pub(crate) fn address(&self) -> usize {
        self.frame.as_ptr().addr()
    }
}

impl<'py> Frame<'py> {
    pub(crate) fn current(py: Python<'py>) -> Option<Self> {
        // SAFETY: the thread is attached, and the call gives a borrowed frame or null.
        unsafe { Bound::from_borrowed_ptr_or_opt(py, ffi::PyEval_GetFrame().cast()) }.map(Self)
    }

    pub(crate) fn address(&self) -> usize {
        self.0.as_ptr().addr()
    }

    pub(crate) fn caller(&self) -> PyResult<Option<Self>> {
        let caller = self.0.getattr(intern!(self.0.py(), "f_back"))?;
        Ok((!caller.is_none()).then_some(Self(caller)))
    }

    fn code(&self) -> Bound<'py, PyAny> {
        // SAFETY: this is a live frame, for which the call gives a new reference and never null.
        unsafe {
            Bound::from_owned_ptr(
                self.0.py(),
                ffi::PyFrame_GetCode(self.0.as_ptr().cast()).cast(),
            )
        }
    }

    /// Whether it is known to have no [`suspendable_owner`](Self::suspendable_owner).
    pub(crate) fn is_known_plain(&self) -> bool {
        let code = self.code();
        let known = PLAIN.borrow(code.py());
        known[slot_of(&code)]
            .as_ref()
            .is_some_and(|plain| plain.is(&code))
    }

    fn remember_as_plain(&self) {
        let code = self.code();
        let _dropped_after_the_borrow =
            PLAIN.borrow(code.py())[slot_of(&code)].replace(code.clone().unbind());
    }

    /// Whether it enters a context manager on behalf of its caller.
    fn enters_for_caller(&self) -> PyResult<bool> {
        let py = self.0.py();
        let name = self.code().getattr(intern!(py, "co_name"))?;
        // Python interns the names of functions.
        Ok(name.is(intern!(py, "__enter__"))
            || name.is(intern!(py, "__aenter__"))
            || name.is(intern!(py, "enter_context"))
            || name.is(intern!(py, "enter_async_context")))
    }

    /// The frame whose `with` block a span that is entered here covers, if that can be suspended.
    ///
    /// It is further up when the span is wrapped, as by `contextmanager` or `ExitStack`.
    pub(crate) fn suspendable_owner(mut self) -> PyResult<Option<Suspendable>> {
        loop {
            let flags: u32 = self
                .code()
                .getattr(intern!(self.0.py(), "co_flags"))?
                .extract()?;
            let is_generator = flags & (GENERATOR | ASYNC_GENERATOR) != 0;
            let is_coroutine = flags & COROUTINE != 0;
            let is_wrapper = self.enters_for_caller()?;
            if (is_wrapper || is_generator)
                && let Some(caller) = self.caller()?
                && (is_wrapper || caller.enters_for_caller()?)
            {
                self = caller;
                continue;
            }
            if !(is_wrapper || is_generator || is_coroutine) {
                self.remember_as_plain();
            }
            return Ok((is_generator || is_coroutine).then(|| Suspendable {
                frame: self.0.unbind(),
                is_coroutine,
            }));
        }
    }
}
