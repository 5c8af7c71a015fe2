//! What every exported call goes through.

use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU64, Ordering::Relaxed};

use crate::{Machine, Result, Status, thread};

static FORKED: AtomicBool = AtomicBool::new(false);

/// Defines a library's exported functions, each from an expression that gives a [`Result`].
#[macro_export]
macro_rules! exports {
    ($MACHINE:ident as $machine:ident; $($functions:tt)*) => {
        $crate::exports! { $MACHINE as $machine, prefix ""; $($functions)* }
    };
    ($MACHINE:ident as $machine:ident, prefix $prefix:literal; $($name:ident($($argument:ident: $type:ty),*) => $body:expr;)*) => {$(
        #[unsafe(export_name = concat!($prefix, stringify!($name)))]
        #[allow(non_snake_case, clippy::too_many_arguments, reason = "the signature is the vendor's")]
        unsafe extern "C" fn $name($($argument: $type),*) -> std::ffi::c_int {
            let $machine = &*$MACHINE;
            $machine.call(concat!($prefix, stringify!($name)), || $body)
        }
    )*};
}

/// Counts calls, and fails the one that a test has chosen. Unlike the simulator's own faults, this
/// reaches calls that only keep a thread's books. It takes no lock, so it works in a forked child.
#[derive(Debug, Default)]
pub(crate) struct Turnstile {
    pub(crate) calls: AtomicU64,
    pub(crate) failing_call: AtomicU64,
    pub(crate) failing_status: AtomicI32,
    pub(crate) refused_destroys: AtomicU64,
}

impl Machine {
    /// Runs the body of the exported function `name`, and gives its status code.
    pub fn call(&self, name: &str, body: impl FnOnce() -> Result<()>) -> c_int {
        let turnstile = &self.turnstile;
        let turn = turnstile.calls.fetch_add(1, Relaxed) + 1;
        let outcome = if FORKED.load(Relaxed) {
            Err(Self::NOT_INITIALIZED)
        } else if turn == turnstile.failing_call.load(Relaxed) {
            // A backend that cannot tell whether a context is alive leaves its handles alone.
            let destroys = name.contains("Destroy") || name == "cuCtxGetId";
            turnstile
                .refused_destroys
                .fetch_add(destroys.into(), Relaxed);
            Err(Status(turnstile.failing_status.load(Relaxed)))
        } else {
            body()
        };
        let Err(status) = outcome else {
            return 0;
        };
        // A real driver reads freed memory here, so no test may get away with it.
        if self.used_freed_memory(name, status) {
            eprintln!("simulated driver: {name} was given a destroyed stream or event");
            std::process::abort();
        }
        thread::LAST_ERROR.set(status.0);
        status.0
    }

    fn used_freed_memory(&self, name: &str, status: Status) -> bool {
        match status {
            Status::INVALID_HANDLE => self.simulator.stale_uses() > 0,
            // CUDA knows the handles of a destroyed context only until it makes another.
            Status::CONTEXT_DESTROYED
                if name.starts_with("cuEvent") || name.starts_with("cuStream") =>
            {
                self.simulator.counts().contexts.created
                    > self.contexts_at_last_destroy.load(Relaxed)
            }
            _ => false,
        }
    }
}

pub(crate) fn watch_for_forks() {
    extern "C" fn in_child() {
        FORKED.store(true, Relaxed);
    }
    // SAFETY: the handler only writes an atomic.
    unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
}
