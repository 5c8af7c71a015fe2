//! Which guards are open on the calling thread.

use std::cell::{Cell, RefCell};

use super::open::Open;

/// A guard's span, with its profiler's address.
type Guard = (usize, Open);

thread_local! {
    /// The innermost guard is kept apart, so that a span that is not nested touches nothing else.
    static INNERMOST: Cell<Option<Guard>> = const { Cell::new(None) };
    static HAS_OUTER: Cell<bool> = const { Cell::new(false) };
    /// The others, outermost first.
    static OUTER: RefCell<Vec<Guard>> = const { RefCell::new(Vec::new()) };
}

/// While a thread is exiting the outer guards are gone, and spans nest only one deep.
#[inline(never)]
fn with_outer(action: impl FnOnce(&mut Vec<Guard>) -> Option<Guard>) -> Option<Guard> {
    let with = |outer: &RefCell<Vec<Guard>>| {
        let mut outer = outer.borrow_mut();
        let found = action(&mut outer);
        HAS_OUTER.set(!outer.is_empty());
        found
    };
    OUTER.try_with(with).ok()?
}

/// The innermost guard of `profiler` that is open on this thread.
#[inline]
pub(super) fn innermost(profiler: usize) -> Option<Open> {
    let (_, span) = match INNERMOST.get()? {
        guard if guard.0 == profiler => guard,
        _ => with_outer(|outer| outer.iter().copied().rfind(|guard| guard.0 == profiler))?,
    };
    Some(span)
}

#[inline]
pub(super) fn enter(profiler: usize, span: Open) {
    if let Some(guard) = INNERMOST.replace(Some((profiler, span))) {
        with_outer(|outer| {
            outer.push(guard);
            None
        });
    }
}

#[inline]
pub(super) fn exit(profiler: usize, span: Open) {
    if HAS_OUTER.get() {
        exit_nested(profiler, span);
    } else {
        INNERMOST.set(None);
    }
}

/// Guards need not end in the reverse of the order that they began in.
#[inline(never)]
fn exit_nested(profiler: usize, span: Open) {
    let guard = (profiler, span);
    if INNERMOST.get() == Some(guard) {
        INNERMOST.set(with_outer(Vec::pop));
    } else {
        with_outer(|outer| Some(outer.remove(outer.iter().rposition(|open| *open == guard)?)));
    }
}
