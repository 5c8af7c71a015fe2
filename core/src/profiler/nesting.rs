//! Which guards are open on the calling thread.

use std::cell::RefCell;

use super::track::Open;

thread_local! {
    /// Each open guard, innermost last, with its profiler's address.
    static GUARDS: RefCell<Vec<(usize, Open)>> = const { RefCell::new(Vec::new()) };
}

/// While a thread is exiting its guards are gone, and spans do not nest.
#[inline]
fn with_guards<T>(action: impl FnOnce(&mut Vec<(usize, Open)>) -> T) -> Option<T> {
    GUARDS
        .try_with(|guards| action(&mut guards.borrow_mut()))
        .ok()
}

/// The innermost guard of `profiler` that is open on this thread.
#[inline]
pub(super) fn innermost(profiler: usize) -> Option<Open> {
    with_guards(|guards| Some(guards.iter().rfind(|guard| guard.0 == profiler)?.1))?
}

#[inline]
pub(super) fn enter(profiler: usize, span: Open) {
    with_guards(|guards| guards.push((profiler, span)));
}

/// Guards need not end in the reverse of the order that they began in.
#[inline]
pub(super) fn exit(profiler: usize, span: Open) {
    with_guards(|guards| {
        let is_it = |guard: &(usize, Open)| *guard == (profiler, span);
        if guards.pop_if(|guard| is_it(guard)).is_none()
            && let Some(index) = guards.iter().rposition(is_it)
        {
            guards.remove(index);
        }
    });
}
