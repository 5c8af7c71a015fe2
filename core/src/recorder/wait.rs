use std::time::Duration;

use crate::backend::HostClock;

/// Work that ends this soon is caught by polling alone, since a sleep would overshoot it.
const SPIN_FOR: Duration = Duration::from_micros(200);
/// Short enough that the clock's base stays fresh through a long wait.
const MAX_NAP: Duration = Duration::from_millis(10);

/// Device work whose outcome can be asked for without waiting, and which a
/// [`Collector`](crate::Collector) can therefore turn into a future.
pub trait Completion: Send + Sync + 'static {
    /// The outcome.
    type Output;

    /// The outcome if the work has finished. This never waits, and may be called again.
    fn try_complete(&self) -> Option<Self::Output>;
}

/// **Blocks** until `poll` gives a value, or for `timeout`. It polls at least once.
///
/// Polling, unlike the driver's wait, holds no lock, can time out, and keeps the clock renewed.
/// Each nap is a sixteenth of the wait so far, which bounds the share by which it overshoots.
pub(crate) fn poll_until<T>(
    host: &dyn HostClock,
    timeout: Duration,
    mut poll: impl FnMut() -> Option<T>,
) -> Option<T> {
    let began = host.now();
    loop {
        let waited = host.now() - began;
        if let Some(value) = poll() {
            return Some(value);
        }
        let left = timeout.checked_sub(waited).filter(|left| !left.is_zero())?;
        host.sleep(if waited < SPIN_FOR {
            Duration::ZERO
        } else {
            (waited / 16).min(MAX_NAP).min(left)
        });
    }
}
