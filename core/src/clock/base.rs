//! Base events: the probes' own events, against which a driver can time the program's.

use std::collections::VecDeque;
use std::sync::Arc;

use super::bounds::Bounds;
use super::fit::Calibration;
use super::probe::Markers;
use super::timebase::Timebase;
use crate::backend::{Elapsed, ErrorKind, EventOptions, Result, Stream, Timestamp, TimingEvent};

pub(super) type EventFactory = dyn Fn(EventOptions) -> Result<Box<dyn TimingEvent>> + Send + Sync;

/// A completed event whose host time is known.
pub(super) struct Base {
    pub(super) event: Box<dyn TimingEvent>,
    pub(super) calibration: Calibration,
}

/// Makes the base events of one clock, on a stream of their own.
pub(super) struct BaseEvents {
    stream: Box<dyn Stream>,
    create_event: Arc<EventFactory>,
    /// The base of the round in progress, which is yet to be calibrated.
    sent: Option<Arc<Base>>,
    pub(super) newest: Option<Arc<Base>>,
    /// Earlier bases, to be recorded again once no pending marker needs them.
    retired: VecDeque<Arc<Base>>,
}

impl BaseEvents {
    pub(super) fn new(stream: Box<dyn Stream>, create_event: Arc<EventFactory>) -> Self {
        Self {
            stream,
            create_event,
            sent: None,
            newest: None,
            retired: VecDeque::with_capacity(64),
        }
    }

    /// A base that nobody else holds. Bases are used again whole, so that a probe allocates nothing.
    fn spare(&mut self) -> Result<Arc<Base>> {
        // The oldest are the likeliest to be free. Those still in use go to the back.
        for _ in 0..self.retired.len().min(4) {
            match self.retired.pop_front() {
                Some(base) if Arc::strong_count(&base) == 1 => return Ok(base),
                in_use => self.retired.extend(in_use),
            }
        }
        Ok(Arc::new(Base {
            event: (self.create_event)(EventOptions::MARKER)?,
            calibration: Calibration::first(Bounds::default(), Timestamp::ZERO),
        }))
    }
}

impl Markers for BaseEvents {
    fn send(&mut self, timebase: &Timebase) -> Result<i64> {
        // An event whose round failed may be at fault, and is not used again.
        self.sent = None;
        let base = self.spare()?;
        let opened = timebase.now();
        self.stream.record(&*base.event)?;
        self.stream.flush()?;
        self.sent = Some(base);
        Ok(opened)
    }

    fn poll(&mut self) -> Result<Option<Elapsed>> {
        let sent = self.sent.as_ref().ok_or_else(Elapsed::invalid)?;
        let previous = self.newest.as_ref().unwrap_or(sent);
        match sent.event.elapsed_since(&*previous.event) {
            Err(error) if error.kind() == ErrorKind::NotReady => Ok(None),
            reading => reading.map(Some),
        }
    }

    fn accept(&mut self, calibration: Calibration) {
        if let Some(base) = self.sent.as_mut().and_then(Arc::get_mut) {
            base.calibration = calibration;
            let previous = std::mem::replace(&mut self.newest, self.sent.take());
            self.retired.extend(previous);
        }
    }
}
