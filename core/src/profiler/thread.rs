//! What the profiler knows of the calling thread: who it is, and which guards are open on it.

use std::cell::RefCell;

use arrayvec::ArrayString;

use super::SpanId;

/// The host thread that began a span.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct HostThread {
    id: u32,
    name: ArrayString<24>,
}

impl HostThread {
    /// The calling thread.
    #[inline]
    pub fn current() -> Self {
        thread_local!(static CURRENT: HostThread = HostThread::identify());
        CURRENT.with(|thread| *thread)
    }

    fn identify() -> Self {
        let mut name = ArrayString::new();
        for character in std::thread::current().name().unwrap_or_default().chars() {
            if name.try_push(character).is_err() {
                break;
            }
        }
        Self {
            id: thread_id(),
            name,
        }
    }

    /// The kernel's thread id on Linux; elsewhere a number that is unique in the process.
    pub fn id(&self) -> u32 {
        self.id
    }

    /// The first 24 bytes of the thread's name, if it has one.
    pub fn name(&self) -> Option<&str> {
        Some(self.name.as_str()).filter(|name| !name.is_empty())
    }
}

#[cfg(target_os = "linux")]
fn thread_id() -> u32 {
    rustix::thread::gettid().as_raw_nonzero().get() as u32
}

#[cfg(not(target_os = "linux"))]
fn thread_id() -> u32 {
    use std::sync::atomic::{AtomicU32, Ordering};
    static NEXT: AtomicU32 = AtomicU32::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

/// What a span passes on to the spans nested in it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Lineage {
    /// `None` if the span is not being timed.
    pub(super) span: Option<SpanId>,
    /// Zero if its tree was sampled out.
    pub(super) weight: f32,
}

thread_local! {
    /// Each open guard, innermost last, with its profiler's address.
    static GUARDS: RefCell<Vec<(usize, Lineage)>> = const { RefCell::new(Vec::new()) };
}

/// While a thread is exiting its guards are gone, and spans do not nest.
#[inline]
fn with_guards<T>(action: impl FnOnce(&mut Vec<(usize, Lineage)>) -> T) -> Option<T> {
    GUARDS
        .try_with(|guards| action(&mut guards.borrow_mut()))
        .ok()
}

/// The innermost guard of `profiler` that is open on this thread.
#[inline]
pub(super) fn innermost(profiler: usize) -> Option<Lineage> {
    with_guards(|guards| Some(guards.iter().rfind(|guard| guard.0 == profiler)?.1))?
}

#[inline]
pub(super) fn enter(profiler: usize, lineage: Lineage) {
    with_guards(|guards| guards.push((profiler, lineage)));
}

/// Guards need not end in the reverse of the order that they began in.
#[inline]
pub(super) fn exit(profiler: usize, lineage: Lineage) {
    with_guards(|guards| {
        if guards
            .pop_if(|guard| *guard == (profiler, lineage))
            .is_none()
            && let Some(index) = guards
                .iter()
                .rposition(|guard| *guard == (profiler, lineage))
        {
            guards.remove(index);
        }
    });
}
