use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::graph::TrackGraphs;
use super::labels::{Label, Name};
use super::lane::{Ending, Lane, NewSpan};
use super::open::{Kinship, Open, Timed};
use super::record::Attachments;
use super::registry::NamedTrack;
use super::route::Route;
use super::sampling::{Dice, Draw};
use super::stats::PathId;
use super::value::Values;
use super::{Parent, Profiler, Record, Shared, Span, SpanId, SpanToken, Value, nesting};
use crate::backend::{DeviceInfo, ErrorKind, Result, Stream, Timestamp};
use crate::recorder::{Placement, Timing};

/// What a [`Track`] is called, and where it is.
#[derive(Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TrackInfo {
    /// The place of its statistics among those of its profiler's tracks, counted from zero.
    pub index: usize,
    /// The name that it was given.
    pub name: Box<str>,
    /// The device that its stream is on.
    pub device: DeviceInfo,
}

/// A stream that is being profiled, from [`Profiler::track`]. [`Profiler`] has an example.
///
/// Beginning and ending a span cannot fail and never waits for the device. What goes wrong is
/// [counted](Profiler::counts). Clones are cheap, and any thread may use one.
#[derive(Clone)]
pub struct Track(pub(super) Arc<TrackState>);

impl Track {
    pub(super) fn new<S: Stream + Clone>(
        profiler: &Profiler,
        name: &str,
        stream: &S,
    ) -> Result<Self> {
        let shared = &*profiler.shared;
        let route = Route::new(shared, stream)?;
        let device = stream.domain().device();
        let named = shared.registry.lock().track(name, device, &shared.limits);
        let info = if *named.info.name == *name {
            Arc::clone(&named.info)
        } else {
            Arc::new(TrackInfo {
                index: named.info.index,
                name: name.into(),
                device: device.clone(),
            })
        };
        Ok(Self(Arc::new(TrackState {
            graphs: TrackGraphs::new(shared, Box::new(stream.clone()))?,
            route,
            info,
            named,
            dice: shared.sampler.new_dice(),
            profiler: profiler.clone(),
        })))
    }

    /// Begins a span, which covers what is enqueued on the stream until the guard is dropped.
    ///
    /// Until then, the profiler's spans that begin on this thread are nested in it.
    #[inline]
    pub fn span(&self, label: &str) -> Span<'_> {
        Span::begin(&self.0, label)
    }

    /// Begins a span that can be stored, and ended later or on another thread.
    ///
    /// It is nested in any guard that is open on this thread, but only its own
    /// [children](SpanToken::child) are nested in it.
    pub fn start(&self, label: &str) -> SpanToken {
        SpanToken::begin(&self.0, label, self.0.parent_here())
    }

    /// As [`start`](Self::start), but nested in `parent` or in nothing, whatever guards are open.
    /// Another profiler's span is no parent.
    pub fn start_under(&self, parent: Option<Parent>, label: &str) -> SpanToken {
        let parent = parent.filter(|parent| parent.profiler == self.0.shared().id);
        SpanToken::begin(&self.0, label, parent)
    }

    /// Notes when the stream gets to this point, with one marker.
    pub fn timestamp(&self, label: &str) {
        let parent = self.0.parent_here();
        self.0.begin(label, parent, None, Shape::Timestamp);
    }

    /// Whether sampling is [off](super::Sampling::Off), so that spans do nothing.
    pub fn is_off(&self) -> bool {
        self.0.is_off()
    }

    /// The track's name and device.
    pub fn info(&self) -> &TrackInfo {
        &self.0.info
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
    /// Dropped before the route, so that it never holds the last handle to the stream.
    pub(super) graphs: TrackGraphs,
    pub(super) route: Route,
    info: Arc<TrackInfo>,
    /// Where its statistics go, which past the limit on names is under another name.
    named: Arc<NamedTrack>,
    dice: Dice,
    pub(super) profiler: Profiler,
}

impl TrackState {
    #[inline]
    pub(super) fn shared(&self) -> &Shared {
        &self.profiler.shared
    }

    #[inline]
    pub(super) fn is_off(&self) -> bool {
        self.shared().sampler.is_off()
    }

    /// The guard that a token or a timestamp is nested in if it begins now.
    pub(super) fn parent_here(&self) -> Option<Parent> {
        nesting::count_span();
        nesting::innermost(self.shared().id).map(|(parent, _)| parent)
    }

    /// Ends `previous` and begins a span on the same marker, unless the profiler is off.
    pub(super) fn begin(
        &self,
        label: &str,
        parent: Option<Parent>,
        mut previous: Option<Ending>,
        shape: Shape,
    ) -> Option<Open> {
        let label = (!self.is_off()).then(|| self.label(label)).flatten();
        let open = label.map(|label| {
            let (shared, series) = (self.shared(), label.series);
            if self.is_in_capture(series) {
                if let Some(previous) = previous.take() {
                    self.end(previous);
                }
                return Open {
                    timed: self.begin_in_capture(label, parent, shape),
                    draw: shared.sampler.new_draw(&self.dice),
                    path: PathId::ROOT,
                };
            }
            let (draw, weight) = shared
                .sampler
                .choose(shared, series, tree_of(parent), &self.dice);
            let timed = weight
                .and_then(|weight| self.begin_timed(label, parent, weight, previous.take(), shape));
            let path = path_of(parent).child(series);
            Open { timed, draw, path }
        });
        if let Some(previous) = previous {
            self.end(previous);
        }
        open
    }

    /// The label with the row that it is counted in. There is none in a forked child.
    pub(super) fn label<'a>(&'a self, text: &'a str) -> Option<Label<'a>> {
        let series = self.named.labels.get(text).or_else(|| {
            let shared = self.shared();
            let mut registry = shared.lock(&shared.registry)?;
            Some(registry.series(&self.named, text, &shared.limits))
        })?;
        Some(Label { text, series })
    }

    /// The name for a record of `label`, where that is not the name of its row.
    pub(super) fn own_name(&self, label: Label<'_>) -> Option<Arc<Name>> {
        let row = &label.series.name;
        let has_row = *row.label == *label.text && Arc::ptr_eq(&row.track, &self.info);
        (!has_row).then(|| Arc::new(Name::cut(label.text, &self.info, &self.shared().limits)))
    }

    fn begin_timed(
        &self,
        label: Label<'_>,
        parent: Option<Parent>,
        weight: f32,
        mut follows: Option<Ending>,
        shape: Shape,
    ) -> Option<Timed> {
        let shared = self.shared();
        if shared.is_inherited() {
            return None;
        }
        let lane = self.route.lane_here(shared);
        let lane_id = lane.as_ref().map(|lane| lane.id);
        if let Some(strayed) = follows.take_if(|ending| Some(ending.span.lane) != lane_id) {
            self.end(strayed);
        }
        let Some(lane) = lane else {
            shared.registry.lock().count_dropped(label.series);
            return None;
        };

        let certain = parent.filter(|parent| parent.kinship != Kinship::Doubtful);
        let certain = certain.and_then(|parent| parent.open.timed);
        let elsewhere = certain.filter(|parent| parent.lane != lane.id);
        let mut span = NewSpan {
            series: label.series,
            own_name: self.own_name(label),
            parent: parent.and_then(|parent| parent.open.timed?.record_id()),
            parent_here: certain.filter(|parent| parent.lane == lane.id),
            parent_path: path_of(parent),
            inherited: elsewhere.and_then(|parent| self.values_of(parent)),
            weight,
            attachments: self.run_hooks(),
            is_timestamp: shape == Shape::Timestamp,
            follows,
        };
        lane.with(|lane| lane.begin(&mut span, shared))
    }

    /// Begins the record of work that is timed without markers and at `cost`, if sampling chooses it.
    pub(super) fn begin_without_markers(
        &self,
        label: Label<'_>,
        parent: Option<Parent>,
        cost: Duration,
    ) -> Option<Record> {
        let (shared, series) = (self.shared(), label.series);
        let weight = shared
            .sampler
            .choose(shared, series, tree_of(parent), &self.dice)
            .1?;
        series.chosen.increment();
        shared.sampler.charge(series, cost);
        let certain = parent.filter(|parent| parent.kinship != Kinship::Doubtful);
        let certain = certain.and_then(|parent| parent.open.timed);
        let timing = Timing::new(
            Timestamp::ZERO,
            Placement::default(),
            Placement::default(),
            false,
        );
        Some(Record {
            parent: certain.and_then(Timed::record_id),
            weight,
            own_name: self.own_name(label),
            parent_path: path_of(parent),
            values: certain
                .and_then(|parent| self.values_of(parent))
                .unwrap_or_default(),
            attachments: self.run_hooks(),
            ..Record::new(series, SpanId::block(1).take(), timing)
        })
    }

    /// The values that a child inherits from `parent`, which is on another stream.
    fn values_of(&self, parent: Timed) -> Option<Values> {
        let lane = self.shared().registry.lock().lane(parent.lane)?;
        lane.visit(|lane| lane.values_for_child(parent))?
    }

    pub(super) fn run_hooks(&self) -> Option<Attachments> {
        let hooks = &self.shared().hooks;
        (!hooks.is_empty()).then(|| hooks.iter().filter_map(|hook| hook()).collect())
    }

    /// Runs `action` on a timed span's lane. It is told the reason why no marker can be recorded
    /// from this thread, if there is one. In a forked child this does nothing.
    pub(super) fn with_lane<T>(
        &self,
        span: Timed,
        action: impl FnOnce(&mut Lane, Option<ErrorKind>) -> T,
    ) -> Option<T> {
        let (lane, is_here) = self.route.lane_of(self.shared(), span.lane)?;
        Some(lane.with(|lane| action(lane, (!is_here).then_some(ErrorKind::WrongThread))))
    }

    pub(super) fn end(&self, ending: Ending) {
        if ending.span.is_in_capture() {
            return self.end_in_capture(ending.span, None);
        }
        self.with_lane(ending.span, |lane, obstacle| {
            lane.end(ending, obstacle, self.shared());
        });
        self.graphs.keep_up(self.shared());
    }

    pub(super) fn abandon(&self, ending: Ending) {
        if ending.span.is_in_capture() {
            return self.end_in_capture(ending.span, Some(ErrorKind::Abandoned));
        }
        self.with_lane(ending.span, |lane, _| {
            lane.end(ending, Some(ErrorKind::Abandoned), self.shared());
        });
    }

    pub(super) fn set(&self, span: Timed, key: &'static str, value: Value) {
        if span.is_in_capture() {
            return self.set_in_capture(span, key, value);
        }
        self.with_lane(span, |lane, _| lane.set_value(span.slot, key, value));
    }
}

/// The draw that a child of `parent` shares.
fn tree_of(parent: Option<Parent>) -> Option<Draw> {
    let whole = parent.filter(|parent| parent.kinship == Kinship::Whole);
    whole.map(|parent| parent.open.draw)
}

/// The path that a child of `parent` continues.
pub(super) fn path_of(parent: Option<Parent>) -> PathId {
    let certain = parent.filter(|parent| parent.kinship != Kinship::Doubtful);
    certain.map_or(PathId::ROOT, |parent| parent.open.path)
}
