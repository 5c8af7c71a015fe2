use std::fmt;
use std::sync::Arc;

use super::lane::Ending;
use super::open::Open;
use super::track::{Shape, TrackState};
use super::{Parent, SpanId, Value, Watch};

/// An open span that is `Send + 'static`, from [`Track::start`](super::Track::start).
///
/// ```
/// # use gputick_core::{Context, Profiler};
/// # let context = gputick_mock::Simulator::default().context(0)?;
/// # let track = Profiler::new(&context)?.track("decode", &context.create_stream()?)?;
/// let request = track.start("request");
/// request.child("prefill").end();
/// std::thread::spawn(move || request.end()).join().unwrap();
/// # gputick_core::Result::<()>::Ok(())
/// ```
///
/// One that is dropped without being ended is abandoned, since the drop may come at any later time.
#[must_use = "the span is abandoned unless it is ended"]
pub struct SpanToken {
    track: Arc<TrackState>,
    parent: Option<Parent>,
    /// `None` if the profiler was off, and once the span has ended.
    open: Option<Open>,
}

impl SpanToken {
    pub(super) fn begin(track: &Arc<TrackState>, label: &str, parent: Option<Parent>) -> Self {
        Self {
            track: Arc::clone(track),
            parent,
            open: track.begin(label, parent.as_ref(), None, Shape::Span),
        }
    }

    fn take_ending(&mut self) -> Option<Ending> {
        Some(Ending {
            span: self.open.take()?.timed?,
            loses_parent: false,
        })
    }

    /// Ends the span.
    pub fn end(mut self) {
        if let Some(ending) = self.take_ending() {
            self.track.end(ending);
        }
    }

    /// Ends the span and begins its sibling on the same marker, which halves the cost.
    pub fn next(mut self, label: &str) -> Self {
        let previous = self.take_ending();
        self.open = self
            .track
            .begin(label, self.parent.as_ref(), previous, Shape::Span);
        self
    }

    /// Ends the span, and returns a way to its own result.
    pub fn end_and_watch(mut self) -> Watch {
        let ending = self.take_ending();
        Watch::end(&self.track, ending)
    }

    /// Gives the span up, as when its work could not be launched. No time is reported.
    pub fn abandon(self) {
        drop(self);
    }

    /// Begins a span that is nested in this one, on the same track.
    pub fn child(&self, label: &str) -> Self {
        Self::begin(&self.track, label, self.as_parent())
    }

    /// A handle with which [`Track::start_under`](super::Track::start_under) nests a span in this
    /// one, on any track. There is none if the profiler was off.
    pub fn as_parent(&self) -> Option<Parent> {
        Some(Parent {
            profiler: self.track.shared().id,
            open: self.open?,
            is_doubtful: false,
        })
    }

    /// Notes a value on the span, in place of any that `key` had. Children that begin later
    /// [inherit](super::Record::inherited_values) it.
    pub fn set(&self, key: &'static str, value: impl Into<Value>) {
        if let Some(span) = self.open.and_then(|open| open.timed) {
            self.track.set(span, key, value.into());
        }
    }

    /// The id that its record will have, if it is being timed.
    pub fn id(&self) -> Option<SpanId> {
        self.open?.timed?.record_id()
    }
}

impl Drop for SpanToken {
    fn drop(&mut self) {
        if let Some(ending) = self.take_ending() {
            self.track.abandon(ending);
        }
    }
}

impl fmt::Debug for SpanToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("SpanToken").field(&self.id()).finish()
    }
}
