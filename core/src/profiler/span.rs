//! The two handles to an open span: a guard, and a token.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use super::track::{Open, Shape, TrackState};
use super::{SpanId, Value, Watch, thread};
use crate::backend::ErrorKind;

/// An open span that ends when it is dropped, from [`Track::span`](super::Track::span).
///
/// One that is dropped by a panic is abandoned. It stays on its thread, where later spans nest in
/// it; across an `await`, use a [`SpanToken`].
#[must_use = "the span ends when this is dropped"]
pub struct Span<'a> {
    track: &'a TrackState,
    /// `None` if the profiler was off, and once the span has ended.
    open: Option<Open>,
    on_one_thread: PhantomData<*const ()>,
}

impl<'a> Span<'a> {
    #[inline]
    pub(super) fn enter(track: &'a TrackState, open: Option<Open>) -> Self {
        if let Some(open) = &open {
            thread::enter(track.profiler_key(), open.own);
        }
        Self {
            track,
            open,
            on_one_thread: PhantomData,
        }
    }

    #[inline]
    fn exit(&mut self) -> Option<Open> {
        let open = self.open.take()?;
        thread::exit(self.track.profiler_key(), open.own);
        Some(open)
    }

    /// Ends the span.
    #[inline]
    pub fn end(mut self) {
        end(self.track, self.exit(), None);
    }

    /// Ends the span and begins its sibling on the same marker, which halves the cost.
    #[inline]
    pub fn next(mut self, label: &str) -> Self {
        let open = self.exit();
        Self::enter(self.track, next(self.track, open, label))
    }

    /// Ends the span, and returns a way to its own result.
    pub fn end_and_watch(mut self) -> Watch {
        Watch::end(self.track, self.exit())
    }

    /// Gives the span up, as when its work could not be launched. No time is reported.
    pub fn abandon(mut self) {
        end(self.track, self.exit(), Some(ErrorKind::Abandoned));
    }

    /// Notes a value on the span, in place of any that `key` had. Three fit without allocating.
    pub fn set(&self, key: &'static str, value: impl Into<Value>) {
        set(self.track, self.open.as_ref(), key, value);
    }

    /// The id that its record will have, if it is being timed.
    pub fn id(&self) -> Option<SpanId> {
        self.open.as_ref()?.own.span
    }
}

impl Drop for Span<'_> {
    #[inline]
    fn drop(&mut self) {
        if self.open.is_some() {
            let give_up = std::thread::panicking().then_some(ErrorKind::Abandoned);
            end(self.track, self.exit(), give_up);
        }
    }
}

/// An open span that is `Send + 'static`, from [`Track::start`](super::Track::start).
///
/// One that is dropped without being ended is abandoned, since the drop may come at any later time.
#[must_use = "the span is abandoned unless it is ended"]
pub struct SpanToken {
    track: Arc<TrackState>,
    /// `None` if the profiler was off, and once the span has ended.
    open: Option<Open>,
}

impl SpanToken {
    #[inline]
    pub(super) fn new(track: &Arc<TrackState>, open: Option<Open>) -> Self {
        Self {
            track: Arc::clone(track),
            open,
        }
    }

    /// Ends the span.
    #[inline]
    pub fn end(mut self) {
        end(&self.track, self.open.take(), None);
    }

    /// Ends the span and begins its sibling on the same marker, which halves the cost.
    #[inline]
    pub fn next(mut self, label: &str) -> Self {
        self.open = next(&self.track, self.open.take(), label);
        self
    }

    /// Ends the span, and returns a way to its own result.
    pub fn end_and_watch(mut self) -> Watch {
        Watch::end(&self.track, self.open.take())
    }

    /// Begins a span that is nested in this one, on the same track.
    pub fn child(&self, label: &str) -> Self {
        let parent = self.open.as_ref().map(|open| open.own);
        Self::new(&self.track, self.track.begin(label, parent, Shape::Span))
    }

    /// Notes a value on the span, in place of any that `key` had. Three fit without allocating.
    pub fn set(&self, key: &'static str, value: impl Into<Value>) {
        set(&self.track, self.open.as_ref(), key, value);
    }

    /// The id that its record will have, if it is being timed.
    pub fn id(&self) -> Option<SpanId> {
        self.open.as_ref()?.own.span
    }
}

impl Drop for SpanToken {
    #[inline]
    fn drop(&mut self) {
        end(&self.track, self.open.take(), Some(ErrorKind::Abandoned));
    }
}

#[inline]
fn end(track: &TrackState, open: Option<Open>, give_up: Option<ErrorKind>) {
    if let Some(Open {
        timed: Ok(timed), ..
    }) = open
    {
        track.end(&timed, give_up, None);
    }
}

#[inline]
fn next(track: &TrackState, open: Option<Open>, label: &str) -> Option<Open> {
    match open {
        Some(open) => track.begin(
            label,
            open.parent,
            open.timed.map_or(Shape::Span, Shape::After),
        ),
        None => track.begin_nested(label, Shape::Span),
    }
}

fn set(track: &TrackState, open: Option<&Open>, key: &'static str, value: impl Into<Value>) {
    if let Some(Open {
        timed: Ok(timed), ..
    }) = open
        && let Some(lane) = track.lane_of(timed)
    {
        let value = value.into();
        lane.lock().set_value(timed.slot, key, value);
    }
}

impl fmt::Debug for Span<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Span").field(&self.id()).finish()
    }
}

impl fmt::Debug for SpanToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("SpanToken").field(&self.id()).finish()
    }
}
