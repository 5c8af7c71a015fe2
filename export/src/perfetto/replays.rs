//! Draws a graph's replay where it belongs among the other slices of its batch.

use std::cmp::Reverse;

use foldhash::HashMap;
use gputick_core::{Timestamp, Timing};

use crate::{Entry, Export};

/// Any further branches of a replay share the last one's track.
const MAX_BRANCHES: usize = 256;

/// How an entry of a batch is drawn.
pub(super) struct Drawn {
    pub(super) index: usize,
    pub(super) timing: Timing,
    /// Zero for the stream's own track.
    pub(super) branch: usize,
}

/// A device's ordinal, and the name of a track.
type Stream<'a> = (u32, &'a str);

fn stream_of<'a>(work: &Entry<'a>) -> Stream<'a> {
    (work.device.ordinal, work.track)
}

/// Each entry of `batch`, in the order in which to find tracks for them.
pub(super) fn lay_out(batch: &[impl Export]) -> Vec<Drawn> {
    let mut drawn = Vec::with_capacity(batch.len());
    let mut replays: HashMap<_, Vec<usize>> = HashMap::default();
    for (index, work) in batch.iter().map(Export::entry).enumerate() {
        drawn.push(Drawn {
            index,
            timing: *work.timing,
            branch: 0,
        });
        if let Some(replay) = work.replay {
            let key = (stream_of(&work), work.timing.submit, replay.number);
            replays.entry(key).or_default().push(index);
        }
    }
    if replays.is_empty() {
        return drawn;
    }

    let markers = markers(batch);
    for ((stream, ..), replay) in replays {
        if let Some(markers) = markers.get(&stream) {
            trim(&replay, markers, &mut drawn);
        }
        separate_branches(replay, batch, &mut drawn);
    }
    // A span round a launch can be delivered before its replay, but a parent must be placed last.
    drawn.sort_by_key(|it| (it.timing.end, Reverse(it.timing.start)));
    drawn
}

/// The times of each stream's markers in order, with the work that each belongs to.
fn markers(batch: &[impl Export]) -> HashMap<Stream<'_>, Vec<(Timestamp, &Timing)>> {
    let mut markers: HashMap<_, Vec<_>> = HashMap::default();
    for work in batch.iter().map(Export::entry) {
        if work.replay.is_none() {
            let ends = [work.timing.start, work.timing.end].map(|time| (time, work.timing));
            markers.entry(stream_of(&work)).or_default().extend(ends);
        }
    }
    for times in markers.values_mut() {
        times.sort_by_key(|&(time, _)| time);
    }
    markers
}

/// Keeps a replay between the markers on either side of it. Stamps and markers are placed on the
/// host's clock apart, so a replay can seem to reach past one by their uncertainties.
fn trim(replay: &[usize], markers: &[(Timestamp, &Timing)], drawn: &mut [Drawn]) {
    let mut whole = drawn[replay[0]].timing;
    for part in replay.iter().map(|&index| drawn[index].timing) {
        (whole.start, whole.end) = (whole.start.min(part.start), whole.end.max(part.end));
        whole.uncertainty = whole.uncertainty.max(part.uncertainty);
    }

    let (mut start, mut end) = (whole.start, whole.end);
    let later = &markers[markers.partition_point(|&(time, _)| time <= whole.start)..];
    for &(time, work) in later.iter().take_while(|&&(time, _)| time < whole.end) {
        let (from_start, from_end) = (time - whole.start, whole.end - time);
        if from_start.min(from_end) > whole.uncertainty + work.uncertainty {
            continue;
        }
        if from_start <= from_end {
            start = time;
        } else {
            end = end.min(time);
        }
    }
    for &index in replay {
        let part = &mut drawn[index].timing;
        (part.start, part.end) = (part.start.clamp(start, end), part.end.clamp(start, end));
    }
}

/// Gives work that runs side by side a branch each. On one track, the longer would seem to be the
/// parent of the shorter.
fn separate_branches(mut replay: Vec<usize>, batch: &[impl Export], drawn: &mut [Drawn]) {
    replay.retain(|&index| batch[index].entry().replay.is_some_and(|it| it.may_be_late));
    replay.sort_by_key(|&index| {
        let Timing { start, end, .. } = drawn[index].timing;
        (start, Reverse(end), batch[index].entry().id)
    });

    // For each branch, the id and the end of each slice that is open, outermost first.
    let mut branches: Vec<Vec<(u64, Timestamp)>> = Vec::new();
    for index in replay {
        let (work, drawn) = (batch[index].entry(), &mut drawn[index]);
        for open in &mut branches {
            open.truncate(open.partition_point(|&(_, end)| end > drawn.timing.start));
        }
        let with_innermost = |id| {
            let mut innermost = branches.iter().map(|open| open.last().map(|it| it.0));
            innermost.position(|it| it == id)
        };
        drawn.branch = with_innermost(work.parent())
            .or_else(|| with_innermost(None))
            .unwrap_or(branches.len().min(MAX_BRANCHES - 1));
        branches.resize(branches.len().max(drawn.branch + 1), Vec::new());
        branches[drawn.branch].push((work.id, drawn.timing.end));
    }
}
