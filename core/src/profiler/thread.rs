use arrayvec::ArrayString;

/// The host thread that began a span.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct HostThread {
    id: u32,
    name: ArrayString<24>,
}

impl HostThread {
    /// The calling thread.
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
