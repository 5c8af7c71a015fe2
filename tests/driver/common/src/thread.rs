//! What the drivers keep for each thread.
//!
//! None of it has a destructor, since a program may call in from the destructors of its own
//! thread-locals.

use std::cell::Cell;
use std::ffi::c_int;

use gputick_mock::CaptureMode;

use crate::{Handle, Result, Status};

const MAX_CONTEXTS: usize = 16;
const CAPTURE_MODES: [CaptureMode; 3] = [
    CaptureMode::Global,
    CaptureMode::ThreadLocal,
    CaptureMode::Relaxed,
];

thread_local! {
    /// HIP's current device.
    pub static DEVICE: Cell<c_int> = const { Cell::new(0) };
    /// HIP's last error.
    pub static LAST_ERROR: Cell<c_int> = const { Cell::new(0) };
    /// CUDA's stack of contexts, top first and padded with nulls.
    static CONTEXTS: Cell<[Handle; MAX_CONTEXTS]> = const { Cell::new([Handle::NULL; MAX_CONTEXTS]) };
    static CAPTURE_MODE: Cell<c_int> = const { Cell::new(0) };
}

/// The current CUDA context, or null.
pub fn context() -> Handle {
    CONTEXTS.get()[0]
}

/// Makes a CUDA context current, above the one that was.
pub fn push_context(context: Handle) -> Result<()> {
    let mut stack = CONTEXTS.get();
    stack.rotate_right(1);
    if std::mem::replace(&mut stack[0], context) != Handle::NULL {
        return Err(Status::OUT_OF_MEMORY);
    }
    CONTEXTS.set(stack);
    Ok(())
}

/// Takes the current CUDA context off the stack, and gives it or null.
pub fn pop_context() -> Handle {
    let mut stack = CONTEXTS.get();
    let top = std::mem::replace(&mut stack[0], Handle::NULL);
    stack.rotate_left(1);
    CONTEXTS.set(stack);
    top
}

/// Swaps the thread's capture mode with `mode`.
pub fn exchange_capture_mode(mode: Option<&mut c_int>) -> Result<()> {
    let mode = mode.ok_or(Status::INVALID_VALUE)?;
    parse_capture_mode(*mode)?;
    *mode = CAPTURE_MODE.replace(*mode);
    Ok(())
}

pub(crate) fn capture_mode() -> CaptureMode {
    CAPTURE_MODES[CAPTURE_MODE.get() as usize]
}

pub(crate) fn parse_capture_mode(mode: c_int) -> Result<CaptureMode> {
    CAPTURE_MODES
        .get(mode as usize)
        .copied()
        .ok_or(Status::INVALID_VALUE)
}
