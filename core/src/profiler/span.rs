#![allow(
    clippy::inline_always,
    reason = "see the note on speed in the `lane` module"
)]

use std::fmt;
use std::marker::PhantomData;

use super::lane::Ending;
use super::nesting::{self, Serial};
use super::open::Timed;
use super::track::{Shape, TrackState};
use super::{SpanId, Value, Watch};

/// An open span that ends when it is dropped, from [`Track::span`](super::Track::span).
///
/// ```
/// # use gputick_core::{Context, Profiler};
/// # let context = gputick_mock::Simulator::default().context(0)?;
/// # let track = Profiler::new(&context)?.track("decode", &context.create_stream()?)?;
/// let step = track.span("step");
/// step.set("batch", 32);
/// let layer = track.span("attention"); // A child of `step`.
/// let layer = layer.next("mlp"); // Its sibling, which starts on the same marker.
/// layer.end();
/// step.end();
/// # gputick_core::Result::<()>::Ok(())
/// ```
///
/// One that is dropped by a panic is abandoned. It stays on its thread, where later spans nest in
/// it; across an `await`, a [`SpanToken`](super::SpanToken) gives truer parents.
#[must_use = "the span ends when this is dropped"]
pub struct Span<'a> {
    track: &'a TrackState,
    /// `None` if the profiler was off, and once the span has ended.
    serial: Option<Serial>,
    timed: Option<Timed>,
    on_one_thread: PhantomData<*const ()>,
}

impl<'a> Span<'a> {
    // This, `end` and `drop` are inlined, so that a guard costs only a branch while the profiler is off.
    #[inline]
    pub(super) fn begin(track: &'a TrackState, label: &str) -> Self {
        let mut span = Self {
            track,
            serial: None,
            timed: None,
            on_one_thread: PhantomData,
        };
        if !track.is_off() {
            span.enter(label, None);
        }
        span
    }

    fn enter(&mut self, label: &str, previous: Option<Ending>) {
        let profiler = self.track.shared().id;
        let (parent, parent_serial) = nesting::innermost(profiler).unzip();
        let is_doubtful = parent.is_some_and(|parent| parent.is_doubtful);
        if let Some(open) = self
            .track
            .begin(label, parent.as_ref(), previous, Shape::Span)
        {
            self.serial = nesting::enter(profiler, open, parent_serial.filter(|_| is_doubtful));
            self.timed = open.timed;
        }
    }

    /// Takes the guard off its thread, and returns what its end marker needs, if it is timed.
    #[inline(always)]
    fn leave(&mut self) -> Option<Ending> {
        let loses_parent = self.serial.take().is_some_and(nesting::exit);
        let span = self.timed.take()?;
        Some(Ending { span, loses_parent })
    }

    #[inline]
    fn is_open(&self) -> bool {
        self.serial.is_some() || self.timed.is_some()
    }

    fn close(&mut self, is_abandoned: fn() -> bool) {
        match self.leave() {
            Some(ending) if is_abandoned() => self.track.abandon(ending),
            Some(ending) => self.track.end(ending),
            None => {}
        }
    }

    /// Ends the span.
    #[inline]
    pub fn end(mut self) {
        if self.is_open() {
            self.close(|| false);
        }
    }

    /// Ends the span and begins its sibling on the same marker, which halves the cost.
    pub fn next(mut self, label: &str) -> Self {
        let previous = self.leave();
        self.enter(label, previous);
        self
    }

    /// Ends the span, and returns a way to its own result.
    pub fn end_and_watch(mut self) -> Watch {
        Watch::end(self.track, self.leave())
    }

    /// Gives the span up, as when its work could not be launched. No time is reported.
    pub fn abandon(mut self) {
        self.close(|| true);
    }

    /// Notes a value on the span, in place of any that `key` had. Children that begin later
    /// [inherit](super::Record::inherited_values) it.
    pub fn set(&self, key: &'static str, value: impl Into<Value>) {
        if let Some(span) = self.timed {
            self.track.set(span, key, value.into());
        }
    }

    /// The id that its record will have, if it is being timed.
    pub fn id(&self) -> Option<SpanId> {
        self.timed?.record_id()
    }
}

impl Drop for Span<'_> {
    #[inline]
    fn drop(&mut self) {
        if self.is_open() {
            self.close(std::thread::panicking);
        }
    }
}

impl fmt::Debug for Span<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Span").field(&self.id()).finish()
    }
}
