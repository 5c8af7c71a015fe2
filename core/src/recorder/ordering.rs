//! What a queue needs beyond times: markers that others wait for, whose completion is certain.

use std::any::Any;
use std::sync::Arc;

use super::{Marker, MarkerId, Placement, Recorder, Role};
use crate::backend::{
    Elapsed, Error, ErrorKind, EventOptions, EventState, Result, Timestamp, TimingEvent,
};

/// What became of a marker. The errors are boxed to keep the usual answers small.
pub(crate) enum Reading {
    Placed(Placement),
    /// The stream reached it, and no time was asked for.
    Reached,
    /// The stream reached it, and its time is lost.
    Unplaced(Box<Error>),
    /// The stream cannot be known to reach it.
    Failed(Box<Error>),
}

impl<T> Recorder<T> {
    /// Records a marker that only shows completion, which is several times cheaper.
    ///
    /// # Errors
    /// As for [`mark`](Self::mark).
    pub(crate) fn mark_untimed(&mut self, payload: T) -> Result<()> {
        self.check_not_capturing()?;
        let event = match self.untimed_pool.pop() {
            Some(event) => event,
            None => self.clock.create_event(EventOptions::UNTIMED)?,
        };
        self.stream.record(&*event)?;
        self.pending.push_back(Marker {
            event: Ok(event),
            enqueued: Timestamp::ZERO,
            role: Role::END,
            timed: false,
            payload,
        });
        Ok(())
    }

    /// The payloads that have not come back, oldest first.
    #[inline]
    pub(crate) fn payloads(&self) -> impl DoubleEndedIterator<Item = &T> {
        self.pending.iter().map(|marker| &marker.payload)
    }

    /// A marker's event, until it has been read back.
    pub(crate) fn event(&self, id: MarkerId) -> Option<&dyn TimingEvent> {
        let marker = self.pending.get(id.checked_sub(self.oldest)? as usize)?;
        marker.event.as_deref().ok()
    }

    /// As [`event`](Self::event), for keeps: the event will not be recorded again.
    pub(crate) fn lend(&mut self, id: MarkerId) -> Option<Arc<dyn TimingEvent>> {
        if let Some(lent) = Lent::within(self.event(id)?) {
            return Some(Arc::clone(&lent.0));
        }
        let slot = &mut self.pending[(id - self.oldest) as usize].event;
        let event = Arc::from(std::mem::replace(slot, Err(ErrorKind::NeverRecorded)).ok()?);
        *slot = Ok(Box::new(Lent(Arc::clone(&event))));
        self.has_lent = true;
        Some(event)
    }

    /// Whether the stream is known not to have reached its newest marker.
    #[inline]
    pub(crate) fn is_newest_pending(&self) -> bool {
        self.pending.back().is_some_and(|newest| {
            newest.event.as_deref().is_ok_and(|event| {
                if newest.timed {
                    let reading = event.elapsed_since(event);
                    reading.is_err_and(|error| error.kind() == ErrorKind::NotReady)
                } else {
                    matches!(event.query(), Ok(false))
                }
            })
        })
    }

    /// The last placed marker as the start of something that came no earlier than `floor`.
    ///
    /// The next marker's time follows from the result, so no duration carries the shift.
    #[inline]
    pub(crate) fn start_from_last(&mut self, floor: Timestamp) -> Option<Placement> {
        self.reader.raise(floor)
    }

    /// As [`read_next`](Self::read_next), but a failed reading is not taken for completion.
    #[inline]
    pub(crate) fn confirm_next(&mut self, after: Option<Placement>) -> Option<(T, Reading)> {
        let oldest = self.pending.front()?;
        let reading = if oldest.timed && oldest.event.is_ok() {
            match self.place_oldest(after)? {
                Ok(placement) => Reading::Placed(placement),
                Err(error) => self.query_oldest(Reading::Unplaced(Box::new(error)))?,
            }
        } else {
            self.query_oldest(Reading::Reached)?
        };
        let placed = matches!(reading, Reading::Placed(_));
        Some((self.take_oldest(placed)?, reading))
    }

    /// What became of the oldest marker, which is `if_reached` unless the query fails.
    fn query_oldest(&self, if_reached: Reading) -> Option<Reading> {
        let event = self.pending.front()?.event.as_deref();
        match event.map_or(Ok(true), TimingEvent::query) {
            Ok(reached) => reached.then_some(if_reached),
            Err(error) => Some(Reading::Failed(Box::new(error))),
        }
    }

    /// Gives up on every marker, oldest first, with no driver call but to destroy its event.
    pub(crate) fn abandon(&mut self) -> impl Iterator<Item = T> {
        self.oldest = self.next_id();
        self.pending.drain(..).map(|marker| marker.payload)
    }
}

/// An event that the program holds too.
pub(super) struct Lent(Arc<dyn TimingEvent>);

impl Lent {
    pub(super) fn within(event: &dyn TimingEvent) -> Option<&Self> {
        (event as &dyn Any).downcast_ref()
    }
}

impl TimingEvent for Lent {
    fn state(&self) -> &EventState {
        self.0.state()
    }

    fn as_any(&self) -> &dyn Any {
        self.0.as_any()
    }

    fn query(&self) -> Result<bool> {
        self.0.query()
    }

    fn wait(&self) -> Result<()> {
        self.0.wait()
    }

    fn elapsed_since(&self, earlier: &dyn TimingEvent) -> Result<Elapsed> {
        self.0.elapsed_since(earlier)
    }
}
