//! How one replay's stamps become times. There is no device in here.
//!
//! Spans start and end at *points*. A point is reached when its stamp runs or, if it has none, when
//! the last of its inputs is reached. Each point also has a *net* time: when it would have been
//! reached had there been no stamps. Starts and ends are true times, and durations are net.

use smallvec::SmallVec;

use crate::backend::graph::Stamp;
use crate::clock::Placement;

/// A place in a graph.
#[derive(Debug, Default)]
pub(super) struct Point {
    /// Its place among the plan's stamps.
    pub(super) stamp: Option<usize>,
    /// The points that come directly before it. They are also before it in the plan.
    pub(super) inputs: SmallVec<[usize; 2]>,
    /// What its stamp adds to a replay, in nanoseconds.
    pub(super) cost: i64,
    pub(super) may_be_late: bool,
}

/// A span that each replay gives a record of.
#[derive(Clone, Copy, Debug)]
pub(super) struct PlannedSpan {
    /// The span that it is nested in, which is before it in the plan.
    pub(super) parent: Option<usize>,
    pub(super) start: usize,
    pub(super) end: usize,
    /// Other work ends at its start.
    pub(super) shares_start: bool,
}

/// A graph's stamps, and what they time.
#[derive(Debug, Default)]
pub(super) struct Plan {
    pub(super) stamps: Vec<Stamp>,
    pub(super) points: Vec<Point>,
    pub(super) spans: Vec<PlannedSpan>,
}

impl Plan {
    /// Whether the stamps run one after another, in their order here.
    pub(super) fn is_chain(&self) -> bool {
        self.points.iter().all(|point| !point.may_be_late)
    }

    pub(super) fn may_be_late(&self, span: PlannedSpan) -> bool {
        self.points[span.start].may_be_late || self.points[span.end].may_be_late
    }

    /// The point at which all of `inputs` have been reached.
    pub(super) fn join(&mut self, inputs: SmallVec<[usize; 2]>) -> usize {
        if let [only] = inputs[..] {
            return only;
        }
        self.points.push(Point {
            may_be_late: inputs.iter().any(|&input| self.points[input].may_be_late),
            inputs,
            ..Point::default()
        });
        self.points.len() - 1
    }

    /// Places each point that was reached, given the stamps that have run.
    pub(super) fn place(&self, stamps: &[Option<Placement>]) -> Vec<Option<Placement>> {
        let mut reached: Vec<Option<Reached>> = Vec::with_capacity(self.points.len());
        for point in &self.points {
            let inputs = point.inputs.iter().map(|&input| reached[input]);
            let before = inputs
                .reduce(|one, other| Some(one?.later(other?)))
                .flatten();
            reached.push(match point.stamp {
                Some(index) => stamps[index].map(|at| Reached::stamped(at, before, point.cost)),
                None => before,
            });
        }
        let with_net_durations = |point: Reached| Placement {
            steady: Some(point.net),
            ..point.at
        };
        reached
            .into_iter()
            .map(|point| point.map(with_net_durations))
            .collect()
    }
}

#[derive(Clone, Copy)]
struct Reached {
    at: Placement,
    net: i64,
}

impl Reached {
    fn stamped(at: Placement, before: Option<Self>, cost: i64) -> Self {
        let gross = |at: Placement| at.steady.unwrap_or_default();
        let Some(mut before) = before else {
            return Self { at, net: gross(at) };
        };
        let step = gross(at) - gross(before.at);
        if step < 0 {
            // A kernel that may begin early can also end before the one that it follows.
            let moved = (before.at.time - at.time).as_nanos() as u64;
            before.at.uncertainty = before.at.uncertainty.max(at.uncertainty + moved);
            return before;
        }
        // On a coarse clock this can go back a little, which keeps sums unbiased.
        let net = before.net + step - cost;
        Self { at, net }
    }

    fn later(self, other: Self) -> Self {
        let mut at = std::cmp::max_by_key(self.at, other.at, |at| at.steady);
        at.uncertainty = self.at.uncertainty.max(other.at.uncertainty);
        Self {
            at,
            net: self.net.max(other.net),
        }
    }
}
