//! Makes the records of one replay.

use std::sync::Arc;

use super::Replay;
use super::plan::Plan;
use super::runs::Run;
use crate::clock::Placement;
use crate::profiler::labels::{Label, Name, Series};
use crate::profiler::stats::PathId;
use crate::profiler::track::TrackState;
use crate::profiler::value::Values;
use crate::profiler::{HostThread, Record, SpanId};
use crate::recorder::Timing;

/// What all records of one of a graph's spans have in common.
#[derive(Clone)]
pub(super) struct Template {
    pub(super) series: Arc<Series>,
    own_name: Option<Arc<Name>>,
    pub(super) values: Values,
    thread: HostThread,
    pub(super) is_timestamp: bool,
}

impl Template {
    pub(super) fn new(track: &TrackState, label: Label<'_>) -> Self {
        Self {
            series: Arc::clone(label.series),
            own_name: track.own_name(label),
            values: Values::default(),
            thread: HostThread::current(),
            is_timestamp: false,
        }
    }

    pub(super) fn label(&self) -> &str {
        &self.own_name.as_deref().unwrap_or(&self.series.name).label
    }
}

/// A twin's launch of its stamped copy.
pub(super) struct Launch {
    /// The record of the whole replay, as far as the host knows it.
    pub(super) whole: Record,
    pub(super) number: u64,
    /// The bare launches since the one before. They count toward the same period as this one.
    pub(super) bare_before: u64,
}

/// A record for each of the plan's spans, given where its `points` lie. One whose ends have not both
/// been reached has no true times.
pub(super) fn records(
    plan: &Plan,
    templates: &[Template],
    points: &[Option<Placement>],
    run: &Run,
    launch: Option<&Launch>,
) -> Vec<Record> {
    let whole = launch.map(|launch| &launch.whole);
    let first_stamp = points.iter().flatten().map(|point| point.time).min();
    let submit = whole
        .map(|whole| whole.timing.submit)
        .or(first_stamp)
        .unwrap_or_default();
    let first_id = run
        .first_id
        .get_or_init(|| SpanId::block(templates.len() as u64).take());
    let mut records: Vec<Record> = Vec::with_capacity(templates.len());
    for (index, (span, template)) in plan.spans.iter().zip(templates).enumerate() {
        let [start, end] = [span.start, span.end].map(|it| points[it].unwrap_or_default());
        let timing = Timing::new(submit, start, end, span.shares_start);
        let (id, parent) = (
            first_id.plus(index as u64),
            span.parent.map(|parent| &records[parent]),
        );
        let mut record = match whole {
            Some(whole) if parent.is_none() => whole.clone(),
            _ => Record {
                parent: parent.map(|parent| parent.id),
                parent_path: parent.map_or(PathId::ROOT, |it| it.parent_path.child(&it.series)),
                weight: whole.map_or(1.0, |whole| whole.weight),
                thread: whole.map_or(template.thread, |whole| whole.thread),
                attachments: whole.and_then(|whole| whole.attachments.clone()),
                is_timestamp: template.is_timestamp,
                own_name: template.own_name.clone(),
                values: template.values.under(parent.map(|parent| &parent.values)),
                ..Record::new(&template.series, id, timing)
            },
        };
        // All of a replay's work is enqueued before any of it runs.
        (record.timing, record.host_end) = (timing, submit);
        (record.proven_since, record.proven_work) = (timing.start, timing.duration());
        record.replay = Some(Replay {
            number: launch.map_or(run.number, |launch| launch.number),
            launch_seen: launch.is_some(),
            may_be_late: plan.may_be_late(*span),
        });
        records.push(record);
    }
    records
}
