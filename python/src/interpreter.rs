//! Being a good guest: waits that answer Ctrl-C, and callbacks that end before the interpreter does.

use std::cell::{RefCell, RefMut};
use std::panic::resume_unwind;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use pyo3::{IntoPyObjectExt, ffi};

/// A value that the GIL guards. A mutex would be a large part of what a sampled-out span costs.
///
/// No Python code may run while it is borrowed: that could end a span, or let another thread in.
#[derive(Default)]
pub(crate) struct UnderGil<T>(RefCell<T>);

// SAFETY: the cell is only touched by an attached thread, and this module declares that it needs
// the GIL, so there is one such thread at a time.
unsafe impl<T: Send> Sync for UnderGil<T> {}

impl<T> UnderGil<T> {
    pub(crate) const fn new(value: T) -> Self {
        Self(RefCell::new(value))
    }

    pub(crate) fn borrow<'a>(&'a self, _: Python<'a>) -> RefMut<'a, T> {
        self.0.borrow_mut()
    }

    pub(crate) fn get_mut(&mut self) -> &mut T {
        self.0.get_mut()
    }
}

/// The longest that a wait goes without looking for Ctrl-C.
pub(crate) const SIGNAL_INTERVAL: Duration = Duration::from_millis(20);

/// Waits for `blocking` without the GIL. On Ctrl-C it raises, and leaves that call to end by itself.
pub(crate) fn interruptibly<T: Send + 'static>(
    py: Python<'_>,
    blocking: impl FnOnce() -> T + Send + 'static,
) -> PyResult<T> {
    let (running, mut ended) = std::sync::mpsc::channel::<()>();
    let worker = thread::Builder::new().spawn(move || {
        let _until_return_or_panic = running;
        blocking()
    })?;
    loop {
        let ended = &mut ended;
        let wait = py.detach(move || ended.recv_timeout(SIGNAL_INTERVAL));
        if wait != Err(std::sync::mpsc::RecvTimeoutError::Timeout) {
            return Ok(worker.join().unwrap_or_else(|panic| resume_unwind(panic)));
        }
        py.check_signals()?;
    }
}

/// Calls Python code, in a way that is safe on a thread that is still running at exit.
///
/// Before 3.14, Python ends such a thread by unwinding it, and the Rust frames on the way would drop
/// objects without the GIL. This stops the thread for good instead, as Python now does itself.
pub(crate) fn call<'py>(
    function: &Bound<'py, PyAny>,
    arguments: impl IntoPyObject<'py, Target = PyTuple>,
) -> PyResult<Bound<'py, PyAny>> {
    unsafe extern "C-unwind" {
        fn PyObject_CallObject(
            function: *mut ffi::PyObject,
            arguments: *mut ffi::PyObject,
        ) -> *mut ffi::PyObject;
    }
    struct StopThread;
    impl Drop for StopThread {
        fn drop(&mut self) {
            loop {
                thread::park();
            }
        }
    }

    let py = function.py();
    let arguments = arguments.into_bound_py_any(py)?;
    let if_unwound = StopThread;
    // SAFETY: the thread is attached, both objects are live, and the arguments are a tuple.
    let result = unsafe { PyObject_CallObject(function.as_ptr(), arguments.as_ptr()) };
    std::mem::forget(if_unwound);
    // SAFETY: the call gives a new reference, or null with an exception set.
    unsafe { Bound::from_owned_ptr_or_err(py, result) }
}

/// [Calls](call) a function of the package's Python half.
pub(crate) fn call_helper<'py>(
    py: Python<'py>,
    module: &str,
    name: &str,
    arguments: impl IntoPyObject<'py, Target = PyTuple>,
) -> PyResult<Bound<'py, PyAny>> {
    call(&py.import(module)?.getattr(name)?, arguments)
}

/// Refuses what would do nothing when gputick calls it.
pub(crate) fn check_function(function: &Bound<'_, PyAny>) -> PyResult<()> {
    let is = |kind| call_helper(function.py(), "inspect", kind, (function,))?.is_truthy();
    if !function.is_callable() || is("iscoroutinefunction")? || is("isgeneratorfunction")? {
        let message =
            format!("{function} must be a plain function: not async, and not a generator");
        return Err(PyTypeError::new_err(message));
    }
    Ok(())
}

static IS_EXITING: AtomicBool = AtomicBool::new(false);

/// Calls the program's `function` from one of gputick's threads. Nobody there could catch an
/// exception, so that is printed, and given back as text.
pub(crate) fn call_back(
    function: &Py<PyAny>,
    argument: impl for<'py> IntoPyObject<'py>,
) -> Result<(), String> {
    let attached = |py: Python<'_>| {
        let function = function.bind(py);
        call(function, (argument,)).map(drop).map_err(|error| {
            let text = error.to_string();
            if !IS_EXITING.load(Ordering::SeqCst) {
                error.write_unraisable(py, Some(function));
            }
            text
        })
    };
    let outcome = (!IS_EXITING.load(Ordering::SeqCst)).then(|| Python::try_attach(attached));
    outcome
        .flatten()
        .unwrap_or_else(|| Err("Python is exiting".into()))
}

/// Keeps gputick's threads out of Python from now on.
#[pyfunction]
pub(crate) fn end_callbacks() {
    IS_EXITING.store(true, Ordering::SeqCst);
}
