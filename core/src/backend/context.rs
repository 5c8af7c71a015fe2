use std::sync::Arc;

use super::{ClockDomain, EventOptions, Result, Stream, TimingEvent};

/// A handle to the driver state in which streams and events live.
///
/// Clones are cheap and name the same context. Streams and events keep their context alive.
pub trait Context: Clone + Send + Sync + 'static {
    /// The backend's stream. Clones are cheap and name the same stream.
    type Stream: Stream + Clone;
    /// The backend's event.
    type Event: TimingEvent;

    /// The domain of this context's events.
    ///
    /// Handles whose events the driver can subtract must return the same domain, however they were
    /// obtained; a [`DomainRegistry`](super::DomainRegistry) sees to that.
    fn domain(&self) -> &Arc<ClockDomain>;

    /// Creates a stream that has no implicit ordering with any other, the default stream included.
    ///
    /// # Errors
    /// When the driver refuses.
    fn create_stream(&self) -> Result<Self::Stream>;

    /// Creates the stream on which the [`Clock`](crate::Clock) records its own events. Override this
    /// to keep that stream off the hardware queues that the program's streams use.
    ///
    /// # Errors
    /// When the driver refuses.
    fn create_clock_stream(&self) -> Result<Self::Stream> {
        self.create_stream()
    }

    /// Creates an event that has never been recorded.
    ///
    /// # Errors
    /// When the driver refuses.
    fn create_event(&self, options: EventOptions) -> Result<Self::Event>;
}
