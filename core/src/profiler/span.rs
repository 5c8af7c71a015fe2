//! The two handles to an open span: a guard, and a token.

// At the call site a literal label is hashed and compared with a few instructions, and a span that
// is sampled out makes no call. That is most of what lets a 1% budget hold on a host-bound stream.
#![allow(clippy::inline_always)]

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use super::open::Open;
use super::track::{Shape, TrackState};
use super::{SpanId, Value, Watch, nesting};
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
    #[inline(always)]
    pub(super) fn begin(track: &'a TrackState, label: &str) -> Self {
        Self {
            track,
            open: if track.is_off() {
                None
            } else {
                enter(track, label, None)
            },
            on_one_thread: PhantomData,
        }
    }

    /// Ends the span.
    #[inline(always)]
    pub fn end(mut self) {
        if let Some(open) = self.open.take() {
            exit(self.track, open, None);
        }
    }

    /// Ends the span and begins its sibling on the same marker, which halves the cost.
    #[inline(always)]
    pub fn next(mut self, label: &str) -> Self {
        if self.open.is_some() || !self.track.is_off() {
            self.open = enter(self.track, label, self.open.take());
        }
        self
    }

    /// Ends the span, and returns a way to its own result.
    pub fn end_and_watch(mut self) -> Watch {
        let key = self.track.profiler_key();
        Watch::end(
            self.track,
            self.open.take().inspect(|&open| nesting::exit(key, open)),
        )
    }

    /// Gives the span up, as when its work could not be launched. No time is reported.
    pub fn abandon(mut self) {
        if let Some(open) = self.open.take() {
            exit(self.track, open, Some(ErrorKind::Abandoned));
        }
    }

    /// Notes a value on the span, in place of any that `key` had. Three fit without allocating.
    #[inline]
    pub fn set(&self, key: &'static str, value: impl Into<Value>) {
        set(self.track, self.open, key, value);
    }

    /// The id that its record will have, if it is being timed.
    pub fn id(&self) -> Option<SpanId> {
        self.open?.id
    }
}

impl Drop for Span<'_> {
    #[inline]
    fn drop(&mut self) {
        if let Some(open) = self.open {
            let unwinding = open.id.is_some() && std::thread::panicking();
            exit(self.track, open, unwinding.then_some(ErrorKind::Abandoned));
        }
    }
}

/// Begins a guard's span, in place of `previous` if there is one.
#[inline(always)]
fn enter(track: &TrackState, label: &str, previous: Option<Open>) -> Option<Open> {
    let key = track.profiler_key();
    if let Some(previous) = previous {
        nesting::exit(key, previous);
    }
    let open = track.begin(label, track.innermost(), previous, Shape::Span)?;
    nesting::enter(key, open);
    Some(open)
}

#[inline(always)]
fn exit(track: &TrackState, open: Open, give_up: Option<ErrorKind>) {
    nesting::exit(track.profiler_key(), open);
    track.end(open, give_up);
}

/// An open span that is `Send + 'static`, from [`Track::start`](super::Track::start).
///
/// One that is dropped without being ended is abandoned, since the drop may come at any later time.
#[must_use = "the span is abandoned unless it is ended"]
pub struct SpanToken {
    track: Arc<TrackState>,
    parent: Option<Open>,
    /// `None` if the profiler was off, and once the span has ended.
    open: Option<Open>,
}

impl SpanToken {
    pub(super) fn begin(track: &Arc<TrackState>, label: &str, parent: Option<Open>) -> Self {
        Self {
            track: Arc::clone(track),
            parent,
            open: track.begin(label, parent, None, Shape::Span),
        }
    }

    /// Ends the span.
    #[inline]
    pub fn end(mut self) {
        if let Some(open) = self.open.take() {
            self.track.end(open, None);
        }
    }

    /// Ends the span and begins its sibling on the same marker, which halves the cost.
    pub fn next(mut self, label: &str) -> Self {
        self.open = self.track.begin(label, self.parent, self.open, Shape::Span);
        self
    }

    /// Ends the span, and returns a way to its own result.
    pub fn end_and_watch(mut self) -> Watch {
        Watch::end(&self.track, self.open.take())
    }

    /// Begins a span that is nested in this one, on the same track.
    pub fn child(&self, label: &str) -> Self {
        Self::begin(&self.track, label, self.open)
    }

    /// Notes a value on the span, in place of any that `key` had. Three fit without allocating.
    #[inline]
    pub fn set(&self, key: &'static str, value: impl Into<Value>) {
        set(&self.track, self.open, key, value);
    }

    /// The id that its record will have, if it is being timed.
    pub fn id(&self) -> Option<SpanId> {
        self.open?.id
    }
}

impl Drop for SpanToken {
    #[inline]
    fn drop(&mut self) {
        if let Some(open) = self.open {
            self.track.end(open, Some(ErrorKind::Abandoned));
        }
    }
}

#[inline]
fn set(track: &TrackState, open: Option<Open>, key: &'static str, value: impl Into<Value>) {
    if let Some(open) = open {
        track.with_lane(open, |lane, _| {
            let value = value.into();
            lane.lock().set_value(open.slot(), key, value);
        });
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
