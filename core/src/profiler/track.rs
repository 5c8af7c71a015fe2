use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::labels::Series;
use super::lane::{NewSpan, Outcome, Slot};
use super::record::Attachments;
use super::registry::{NamedTrack, SharedLane};
use super::route::{Route, ThreadLane};
use super::thread::{self, Lineage};
use super::{Shared, Span, SpanToken};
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
    #[inline]
    pub fn span(&self, label: &str) -> Span<'_> {
        Span::enter(&self.0, self.0.begin_nested(label, Shape::Span))
    }

    /// Begins a span that can be stored, and ended later or on another thread.
    ///
    /// It is nested in any guard that is open on this thread, but only its own
    /// [children](SpanToken::child) are nested in it.
    #[inline]
    pub fn start(&self, label: &str) -> SpanToken {
        SpanToken::new(&self.0, self.0.begin_nested(label, Shape::Span))
    }

    /// Notes when the stream gets to this point, with one marker.
    #[inline]
    pub fn timestamp(&self, label: &str) {
        self.0.begin_nested(label, Shape::Timestamp);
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

/// Where the next span stands to its markers.
pub(super) enum Shape {
    Span,
    Timestamp,
    /// It starts on the marker that ends this one.
    After(Timed),
}

/// A span that has begun.
pub(super) struct Open {
    pub(super) parent: Option<Lineage>,
    pub(super) own: Lineage,
    /// Where its markers are, or why it has none.
    pub(super) timed: Result<Timed, ErrorKind>,
}

pub(super) struct Timed {
    pub(super) slot: Slot,
    /// Absent where the track has only one.
    lane: Option<ThreadLane>,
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
    pub(super) fn begin_nested(&self, label: &str, shape: Shape) -> Option<Open> {
        if self.shared.sampler.is_off() {
            return None;
        }
        self.begin(label, thread::innermost(self.profiler_key()), shape)
    }

    /// Begins a span, unless the profiler is off or belongs to a parent process.
    #[inline]
    pub(super) fn begin(&self, label: &str, parent: Option<Lineage>, shape: Shape) -> Option<Open> {
        if self.shared.sampler.is_off() || self.shared.is_inherited() {
            self.end_predecessor(shape);
            return None;
        }
        let weight = match parent {
            Some(parent) => parent.weight,
            None => self.shared.sampler.draw(&self.dice),
        };
        let mut own = Lineage { span: None, weight };
        let timed = match self
            .named
            .labels
            .get(label)
            .or_else(|| self.add_series(label))
        {
            Some(series) if weight > 0.0 => self.time(series, parent, &mut own, shape),
            Some(series) => {
                series.sampled_out.fetch_add(1, Ordering::Relaxed);
                self.end_predecessor(shape);
                Err(ErrorKind::NotTimed)
            }
            None => {
                self.end_predecessor(shape);
                Err(ErrorKind::LimitReached)
            }
        };
        Some(Open { parent, own, timed })
    }

    #[cold]
    fn add_series(&self, label: &str) -> Option<&Arc<Series>> {
        let mut registry = self.shared.registry.lock();
        let series = registry.series(&self.named, label, &self.shared.limits);
        if series.is_none() {
            registry.count_dropped();
        }
        series
    }

    fn time(
        &self,
        series: &Arc<Series>,
        parent: Option<Lineage>,
        own: &mut Lineage,
        shape: Shape,
    ) -> Result<Timed, ErrorKind> {
        let shared = &*self.shared;
        let is_timestamp = matches!(shape, Shape::Timestamp);
        let ends = match shape {
            Shape::After(timed) if timed.is_here() => Some(timed.slot),
            shape => {
                self.end_predecessor(shape);
                None
            }
        };
        let thread_lane = match &self.route {
            Route::Fixed(_) => None,
            Route::PerThread(lanes) => lanes.lane(shared),
        };
        let Some(lane) = self.lane_or_fixed(thread_lane.as_ref()) else {
            shared.registry.lock().count_dropped();
            series.count_lost();
            return Err(ErrorKind::LimitReached);
        };

        let metered = shared.sampler.is_budgeted();
        let span = NewSpan {
            series,
            parent: parent.and_then(|parent| parent.span),
            weight: own.weight,
            attachments: (!shared.hooks.is_empty()).then(|| self.run_hooks()),
            is_timestamp,
            metered,
        };
        let begun = lane.lock().begin(span, ends, &shared.next_id)?;
        if metered {
            shared
                .sampler
                .charge(begun.submit, own.weight, begun.marker_cost);
        }
        own.span = Some(begun.id);
        Ok(Timed {
            slot: begun.slot,
            lane: thread_lane,
        })
    }

    fn run_hooks(&self) -> Attachments {
        self.shared.hooks.iter().filter_map(|hook| hook()).collect()
    }

    #[inline]
    fn end_predecessor(&self, shape: Shape) {
        if let Shape::After(timed) = shape {
            self.end(&timed, None, None);
        }
    }

    /// Ends a span with a marker, or else for the reason in `give_up`.
    pub(super) fn end(&self, timed: &Timed, give_up: Option<ErrorKind>, outcome: Option<Outcome>) {
        let give_up = give_up.or_else(|| (!timed.is_here()).then_some(ErrorKind::WrongThread));
        if let Some(lane) = self.lane_of(timed) {
            lane.lock().end(timed.slot, give_up, outcome);
        }
    }

    /// The span's lane, unless that belongs to a parent process.
    #[inline]
    pub(super) fn lane_of<'a>(&'a self, timed: &'a Timed) -> Option<&'a SharedLane> {
        self.lane_or_fixed(timed.lane.as_ref())
            .filter(|_| !self.shared.is_inherited())
    }

    #[inline]
    fn lane_or_fixed<'a>(&'a self, thread_lane: Option<&'a ThreadLane>) -> Option<&'a SharedLane> {
        match &self.route {
            Route::Fixed(lane) => Some(lane),
            Route::PerThread(_) => thread_lane.map(|thread_lane| &thread_lane.lane),
        }
    }
}

impl Timed {
    /// Whether the track's handle names the span's stream on the calling thread.
    #[inline]
    fn is_here(&self) -> bool {
        self.lane.as_ref().is_none_or(ThreadLane::is_current)
    }
}
