//! Which guards are open on the calling thread.
//!
//! Guards normally end in the reverse of the order in which they began. Tasks that hold guards
//! across an `await` break that order, and then the innermost guard may well be another task's. So
//! a guard that outlives an earlier one is a doubtful parent. If the guards
//! that begin after that do the same, all are doubtful until the overlap is over.

use std::cell::RefCell;
use std::ops::Range;

use super::open::Open;
use super::{Parent, SpanId};

/// Numbers the guards of a thread in the order in which they began.
pub(super) type Serial = u64;

struct Guard {
    serial: Serial,
    profiler: SpanId,
    /// `None` once it has ended, while later guards keep it in the list.
    open: Option<Open>,
    doubtful_parent: Option<Serial>,
}

struct Guards {
    /// Oldest first. The last one is open.
    list: Vec<Guard>,
    ended: usize,
    next: Serial,
    doubtful: Option<Range<Serial>>,
}

thread_local! {
    static GUARDS: RefCell<Guards> = const {
        RefCell::new(Guards { list: Vec::new(), ended: 0, next: 0, doubtful: None })
    };
}

/// While a thread is exiting its guards are gone, and spans do not nest.
fn with_guards<T>(action: impl FnOnce(&mut Guards) -> Option<T>) -> Option<T> {
    GUARDS.try_with(|it| action(&mut it.borrow_mut())).ok()?
}

/// The parent of a span of `profiler` that begins now on this thread, and that parent's number.
pub(super) fn innermost(profiler: SpanId) -> Option<(Parent, Serial)> {
    with_guards(|guards| {
        let mut own = guards.list.iter().filter(|it| it.profiler == profiler);
        let guard = own.rfind(|guard| guard.open.is_some())?;
        let doubtful = guards.doubtful.as_ref();
        let parent = Parent {
            profiler,
            open: guard.open?,
            is_doubtful: doubtful.is_some_and(|it| it.contains(&guard.serial)),
        };
        Some((parent, guard.serial))
    })
}

/// Makes `open` the innermost guard.
pub(super) fn enter(
    profiler: SpanId,
    open: Open,
    doubtful_parent: Option<Serial>,
) -> Option<Serial> {
    with_guards(|guards| {
        guards.next += 1;
        guards.list.push(Guard {
            serial: guards.next,
            profiler,
            open: Some(open),
            doubtful_parent,
        });
        Some(guards.next)
    })
}

/// Ends a guard. Returns whether it has outlived a doubtful parent, which was therefore none.
pub(super) fn exit(serial: Serial) -> bool {
    let parent_ended = with_guards(|guards| {
        let parent = if guards.list.last()?.serial == serial {
            guards.end_innermost()
        } else {
            guards.end_out_of_order(serial)
        }?;
        Some(guards.find_open(parent).is_none())
    });
    parent_ended == Some(true)
}

impl Guards {
    #[cold]
    fn find_open(&mut self, serial: Serial) -> Option<&mut Guard> {
        let index = self.list.binary_search_by_key(&serial, |it| it.serial);
        Some(&mut self.list[index.ok()?]).filter(|guard| guard.open.is_some())
    }

    /// Returns the guard's doubtful parent.
    fn end_innermost(&mut self) -> Option<Serial> {
        let parent = self.list.pop()?.doubtful_parent;
        if let Some(doubtful) = &self.doubtful {
            while self.list.pop_if(|guard| guard.open.is_none()).is_some() {
                self.ended -= 1;
            }
            if self.list.last().is_none_or(|it| it.serial < doubtful.start) {
                self.doubtful = None;
            }
        }
        parent
    }

    /// Returns the guard's doubtful parent.
    #[cold]
    fn end_out_of_order(&mut self, serial: Serial) -> Option<Serial> {
        let guard = self.find_open(serial)?;
        guard.open = None;
        let parent = guard.doubtful_parent;

        let innermost = self.list.last()?.serial;
        self.doubtful = Some(match self.doubtful.take() {
            None => serial..innermost + 1,
            Some(earlier) if innermost < earlier.end => earlier.start.min(serial)..earlier.end,
            Some(earlier) => earlier.start.min(serial)..Serial::MAX,
        });
        // Removing ended guards together keeps the work for each constant.
        self.ended += 1;
        if self.ended > self.list.len() / 2 {
            self.list.retain(|guard| guard.open.is_some());
            self.ended = 0;
        }
        parent
    }
}
