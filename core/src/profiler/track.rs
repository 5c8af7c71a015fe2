use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use super::labels::Series;
use super::lane::NewSpan;
use super::lane_lock::SharedLane;
use super::open::Open;
use super::record::Attachments;
use super::registry::NamedTrack;
use super::route::Route;
use super::{Shared, Span, SpanId, SpanToken, nesting};
use crate::backend::{DeviceInfo, ErrorKind, Result, Stream};

/// What a [`Track`] is called, and where it is.
#[derive(Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TrackInfo {
    /// Its place among its profiler's tracks, counted from zero.
    pub index: usize,
    /// The name that it was given.
    pub name: Box<str>,
    /// The device that its stream is on.
    pub device: DeviceInfo,
}

/// A stream that is being profiled, from [`Profiler::track`](super::Profiler::track).
///
/// Beginning and ending a span cannot fail and never waits for the device. What goes wrong is
/// [counted](super::Profiler::counts). Clones are cheap, and any thread may use one.
#[derive(Clone)]
pub struct Track(pub(super) Arc<TrackState>);

impl Track {
    pub(super) fn new<S: Stream + Clone>(
        shared: &Arc<Shared>,
        name: &str,
        stream: &S,
    ) -> Result<Self> {
        let route = Route::new(shared, stream)?;
        let named = shared
            .registry
            .lock()
            .track(name, stream.domain(), &shared.limits)?;
        Ok(Self(Arc::new(TrackState {
            shared: Arc::clone(shared),
            named,
            route,
            dice: AtomicU64::new(shared.seeds.lock().u64(..)),
        })))
    }

    /// Begins a span, which covers what is enqueued on the stream until the guard is dropped.
    ///
    /// Until then, the profiler's spans that begin on this thread are nested in it.
    #[allow(clippy::inline_always, reason = "a literal label folds away")]
    #[inline(always)]
    pub fn span(&self, label: &str) -> Span<'_> {
        Span::begin(&self.0, label)
    }

    /// Begins a span that can be stored, and ended later or on another thread.
    ///
    /// It is nested in any guard that is open on this thread, but only its own
    /// [children](SpanToken::child) are nested in it.
    #[inline]
    pub fn start(&self, label: &str) -> SpanToken {
        SpanToken::begin(&self.0, label, self.0.innermost())
    }

    /// Notes when the stream gets to this point, with one marker.
    #[inline]
    pub fn timestamp(&self, label: &str) {
        if !self.0.is_off() {
            self.0
                .begin(label, self.0.innermost(), None, Shape::Timestamp);
        }
    }

    /// The track's name and device.
    pub fn info(&self) -> &TrackInfo {
        &self.0.named.info
    }
}

impl fmt::Debug for Track {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Track").field(self.info()).finish()
    }
}

/// Whether a span has two markers or one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Shape {
    Span,
    Timestamp,
}

pub(super) struct TrackState {
    pub(super) shared: Arc<Shared>,
    named: Arc<NamedTrack>,
    route: Route,
    /// The state of the random numbers for sampling.
    dice: AtomicU64,
}

impl TrackState {
    /// Tells this profiler's guards from others' on a thread.
    #[inline]
    pub(super) fn profiler_key(&self) -> usize {
        Arc::as_ptr(&self.shared).addr()
    }

    #[inline]
    pub(super) fn is_off(&self) -> bool {
        self.shared.sampler.is_off()
    }

    /// The guard that a span is nested in if it begins now.
    #[inline]
    pub(super) fn innermost(&self) -> Option<Open> {
        nesting::innermost(self.profiler_key())
    }

    /// Ends `previous` and begins a span on the same marker, unless the profiler is off.
    #[allow(clippy::inline_always, reason = "a sampled-out span is little else")]
    #[inline(always)]
    pub(super) fn begin(
        &self,
        label: &str,
        parent: Option<Open>,
        previous: Option<Open>,
        shape: Shape,
    ) -> Option<Open> {
        let mut untimed = None;
        if !self.is_off() {
            let weight = match parent {
                Some(parent) => parent.weight(),
                None => self.shared.sampler.draw(&self.dice),
            };
            match self
                .named
                .labels
                .get(label)
                .or_else(|| self.add_series(label))
            {
                Some(series) if weight > 0.0 => {
                    return Some(self.time(
                        series,
                        parent.and_then(|parent| parent.id),
                        weight,
                        previous,
                        shape,
                    ));
                }
                Some(series) => series.sampled_out.increment(),
                None => {}
            }
            untimed = Some(Open::untimed(weight));
        }
        if let Some(previous) = previous {
            self.end(previous, None);
        }
        untimed
    }

    #[cold]
    fn add_series(&self, label: &str) -> Option<&Arc<Series>> {
        let mut registry = self.shared.lock(&self.shared.registry)?;
        registry.series(&self.named, label, &self.shared.limits)
    }

    #[inline(never)]
    fn time(
        &self,
        series: &Arc<Series>,
        parent: Option<SpanId>,
        weight: f32,
        previous: Option<Open>,
        shape: Shape,
    ) -> Open {
        let shared = &*self.shared;
        if shared.is_inherited() {
            return Open::untimed(weight);
        }
        let mut previous = previous.filter(|previous| previous.id.is_some());
        let thread_lane;
        let lane = match &self.route {
            Route::Fixed(lane) => Some(lane),
            Route::PerThread(lanes) => {
                if let Some(strayed) =
                    previous.take_if(|&mut span| self.with_lane(span, |_, here| here) != Some(true))
                {
                    self.end(strayed, None);
                }
                thread_lane = lanes.lane_here(shared);
                thread_lane.as_ref()
            }
        };

        let begun = if let Some(lane) = lane {
            let mut span = NewSpan {
                series,
                parent,
                weight,
                attachments: (!shared.hooks.is_empty()).then(|| self.run_hooks()),
                is_timestamp: shape == Shape::Timestamp,
                follows: previous.map(Open::slot),
            };
            lane.lock().begin(&mut span, shared)
        } else {
            shared.registry.lock().count_dropped(series);
            None
        };
        begun.map_or(Open::untimed(weight), |(slot, id)| {
            Open::timed(id, slot, weight)
        })
    }

    #[cold]
    fn run_hooks(&self) -> Attachments {
        self.shared.hooks.iter().filter_map(|hook| hook()).collect()
    }

    /// Ends a span with a marker, or else for the reason in `give_up`.
    #[inline]
    pub(super) fn end(&self, span: Open, give_up: Option<ErrorKind>) {
        if span.id.is_some() {
            self.end_timed(span, give_up);
        }
    }

    #[inline(never)]
    fn end_timed(&self, span: Open, give_up: Option<ErrorKind>) {
        self.with_lane(span, |lane, here| {
            lane.lock().end(
                span.slot(),
                give_up.or((!here).then_some(ErrorKind::WrongThread)),
            );
        });
    }

    /// Gives `action` a timed span's lane, and whether the track's handle names that stream on the
    /// calling thread. In a forked child it does nothing.
    #[inline]
    pub(super) fn with_lane<T>(
        &self,
        span: Open,
        action: impl FnOnce(&SharedLane, bool) -> T,
    ) -> Option<T> {
        let id = span.id.filter(|_| !self.shared.is_inherited())?;
        let found;
        let (lane, here) = match &self.route {
            Route::Fixed(lane) => (lane, true),
            Route::PerThread(lanes) => {
                found = lanes.lane_of(span.slot(), id)?;
                (&found.0, found.1)
            }
        };
        Some(action(lane, here))
    }
}
