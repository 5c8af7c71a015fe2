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

#[cfg(test)]
mod tests {
    use parking_lot::Mutex;

    use super::*;
    use crate::backend::Timestamp;

    const YIELD: Duration = Duration::from_micros(50);

    /// A clock that moves only by sleeping, and remembers each sleep.
    #[derive(Default)]
    struct Naps(Mutex<Vec<Duration>>);

    impl HostClock for Naps {
        fn now(&self) -> Timestamp {
            let naps = self.0.lock();
            let lengths = naps
                .iter()
                .map(|&nap| if nap.is_zero() { YIELD } else { nap });
            Timestamp::from_nanos(1_000) + lengths.sum()
        }

        fn sleep(&self, duration: Duration) {
            self.0.lock().push(duration);
        }
    }

    #[test]
    fn a_wait_with_no_time_polls_once_and_never_sleeps() {
        let host = Naps::default();
        assert_eq!(poll_until(&host, Duration::ZERO, || Some(7)), Some(7));
        assert_eq!(poll_until(&host, Duration::ZERO, || None::<()>), None);
        assert!(host.0.lock().is_empty());
    }

    #[test]
    fn a_wait_spins_then_naps_for_longer_and_ends_on_time() {
        let host = Naps::default();
        let (began, timeout) = (host.now(), Duration::from_millis(300));
        assert_eq!(poll_until(&host, timeout, || None::<()>), None);
        assert_eq!(host.now() - began, timeout);

        let naps = host.0.into_inner();
        assert_eq!(naps[..4], [Duration::ZERO; 4]);
        assert_eq!(naps[4], Duration::from_nanos(12_500));
        assert_eq!(naps.iter().max(), Some(&MAX_NAP));
    }
}
