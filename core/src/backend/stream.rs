use std::sync::Arc;
use std::time::Duration;

use super::graph::GraphStream;
use super::{ClockDomain, Error, ErrorKind, Result, TimingEvent};

/// A queue of device work that runs in order.
///
/// Dropping the last handle does not wait, and work already enqueued still runs.
///
/// A backend that only times needs the first four methods. [`spin`](Self::spin),
/// [`gate`](Self::gate) and [`flush_l2`](Self::flush_l2) are optional abilities; their first use in
/// a context may block while the backend loads what it needs.
pub trait Stream: Send + Sync + 'static {
    /// The domain of the context that this stream belongs to.
    fn domain(&self) -> &Arc<ClockDomain>;

    /// Enqueues `event`, which completes when all earlier work on this stream has.
    ///
    /// Recording again, pending or not, replaces the earlier recording.
    ///
    /// # Errors
    /// [`WrongBackend`](ErrorKind::WrongBackend) or [`WrongContext`](ErrorKind::WrongContext) for
    /// an event from elsewhere. After a driver error the event counts as never recorded.
    fn record(&self, event: &dyn TimingEvent) -> Result<()>;

    /// Makes later work on this stream wait, on the device, for `event`'s present recording.
    ///
    /// The event may belong to any context or device of the same backend, and may be recorded again
    /// or dropped straight afterwards.
    ///
    /// # Errors
    /// [`WrongBackend`](ErrorKind::WrongBackend), [`NeverRecorded`](ErrorKind::NeverRecorded) or a
    /// driver error.
    fn wait_event(&self, event: &dyn TimingEvent) -> Result<()>;

    /// **Blocks** until all work enqueued so far has completed.
    ///
    /// # Errors
    /// When the work or the device failed.
    fn synchronize(&self) -> Result<()>;

    /// Whether an event recorded now would enter a graph capture, or break one.
    ///
    /// # Errors
    /// When the driver cannot tell.
    fn is_capturing(&self) -> Result<bool> {
        Ok(false)
    }

    /// Whether this handle names a different stream on each thread.
    fn is_per_thread(&self) -> bool {
        false
    }

    /// Hands enqueued work to the device. Only a backend that [batches](super::Quirks::batches)
    /// needs this.
    ///
    /// # Errors
    /// When the driver refuses.
    fn flush(&self) -> Result<()> {
        Ok(())
    }

    /// Enqueues work that lasts `duration` by the device's own clock. Zero is an empty launch.
    ///
    /// # Errors
    /// [`Unsupported`](ErrorKind::Unsupported) or a driver error.
    fn spin(&self, duration: Duration) -> Result<()> {
        let _ = duration;
        Err(Error::new(ErrorKind::Unsupported, "spin"))
    }

    /// Enqueues a gate, which holds later work on this stream until the host opens it, or until it
    /// has held for `limit`. The limit is kept without the host's help.
    ///
    /// # Errors
    /// [`Unsupported`](ErrorKind::Unsupported) or a driver error.
    fn gate(&self, limit: Duration) -> Result<Box<dyn Gate>> {
        let _ = limit;
        Err(Error::new(ErrorKind::Unsupported, "gate a stream"))
    }

    /// Enqueues work that evicts the program's data from the device's L2 cache.
    ///
    /// # Errors
    /// [`Unsupported`](ErrorKind::Unsupported) or a driver error.
    fn flush_l2(&self) -> Result<()> {
        Err(Error::new(ErrorKind::Unsupported, "flush the L2 cache"))
    }

    /// The stream's [graph calls](super::graph), which are optional too. This loads nothing.
    ///
    /// # Errors
    /// [`Unsupported`](ErrorKind::Unsupported).
    fn graphs(&self) -> Result<Box<dyn GraphStream>> {
        Err(Error::new(ErrorKind::Unsupported, "time work in graphs"))
    }
}

/// A hold on a stream, from [`Stream::gate`]. Dropping it opens it, and never waits.
pub trait Gate: Send {
    /// Lets the stream go on. Opening twice is harmless.
    fn open(&self);

    /// Whether the limit ran out before the host opened the gate. The answer is final once work
    /// behind the gate has completed.
    fn timed_out(&self) -> bool;
}
