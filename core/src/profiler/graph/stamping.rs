//! Decides where the stamps of a finished graph go.
//!
//! One stamp runs before all nodes. Each node whose end is wanted gets another, which takes over the
//! node's outgoing edges. A node starts when the last of its inputs has ended, so that is enough for
//! both ends. Stamps lie in line, since a side branch makes each launch a hundred times slower.

use std::time::Duration;

use super::Detail;
use super::plan::{Plan, PlannedSpan, Point};
use super::shape::Shape;
use crate::backend::graph::{
    Dependency, Edge, Node, NodeKind, Rewrite, Stamp, StampForm, StampNode,
};
use crate::backend::{Error, ErrorKind, Result};

/// The point, and the stamp, before all nodes.
const HEAD: usize = 0;
/// The span of the whole replay.
const WHOLE: usize = 0;
/// With fewer stamps than this, publishing them costs more than deferring them saves.
const WORTH_DEFERRING: usize = 16;

/// A span of the capture, by the nodes that had been captured at each end.
pub(super) struct Cover {
    /// The cover that it is nested in, which is before it.
    pub(super) parent: Option<usize>,
    pub(super) start: Vec<usize>,
    pub(super) end: Vec<usize>,
}

/// A graph's stamps. The plan's spans are the whole replay, each cover, and then the timed nodes.
pub(super) struct Stamping {
    pub(super) plan: Plan,
    pub(super) rewrite: Rewrite,
    pub(super) timed_nodes: Vec<usize>,
}

impl Stamping {
    /// `can_defer` says that the graph will have only one executable.
    pub(super) fn new(
        nodes: &[Node],
        covers: &[Cover],
        detail: Detail,
        can_defer: bool,
        new_stamp: impl FnMut(StampForm) -> Result<Stamp>,
        cost_of: impl FnMut(StampForm) -> Result<Duration>,
    ) -> Result<Self> {
        let shape = Shape::of(nodes).ok_or_else(|| {
            Error::new(ErrorKind::InvalidArgument, "time a graph")
                .with_detail("its edges make a cycle")
        })?;
        let does_work =
            |&node: &usize| !matches!(nodes[node].kind, NodeKind::Empty | NodeKind::ChildGraph);
        let timed_nodes = shape.order.iter().copied().filter(does_work);
        let mut stamping = Self {
            plan: Plan::default(),
            rewrite: Rewrite::new(),
            timed_nodes: timed_nodes.filter(|_| detail == Detail::Nodes).collect(),
        };

        let mut stamped = vec![false; nodes.len()];
        let boundaries = covers.iter().flat_map(|it| it.start.iter().chain(&it.end));
        for node in boundaries
            .chain(&stamping.timed_nodes)
            .copied()
            .chain(shape.leaves())
        {
            stamped[node] = true;
        }
        let defers = can_defer && stamped.iter().filter(|&&it| it).count() >= WORTH_DEFERRING;
        let usual = if defers {
            StampForm::Deferred
        } else {
            StampForm::Plain
        };
        stamping.add_stamps(nodes, &shape, &stamped, usual, new_stamp, cost_of)?;
        stamping.add_spans(&shape, covers);
        Ok(stamping)
    }

    /// Gives each node a point, in the shape's order, and a stamp if it is to be `stamped`.
    fn add_stamps(
        &mut self,
        nodes: &[Node],
        shape: &Shape,
        stamped: &[bool],
        usual: StampForm,
        mut new_stamp: impl FnMut(StampForm) -> Result<Stamp>,
        mut cost_of: impl FnMut(StampForm) -> Result<Duration>,
    ) -> Result<()> {
        let mut outgoing = vec![Vec::new(); nodes.len()];
        let mut may_be_late = shape.in_parallel();
        for (to, node) in nodes.iter().enumerate() {
            for &(from, dependency) in &node.inputs {
                if dependency == Dependency::Other {
                    (may_be_late[from], may_be_late[to]) = (true, true);
                } else {
                    outgoing[from].push(Edge {
                        from,
                        to,
                        dependency,
                    });
                }
            }
        }

        // The head is never deferred, so that the log shows a replay that has begun.
        let head =
            nodes.len() + self.add_stamp(new_stamp(StampForm::Plain)?, StampForm::Plain, None);
        self.plan.points.push(Point {
            stamp: Some(HEAD),
            ..Point::default()
        });
        for &node in &shape.order {
            let Node { inputs, within, .. } = &nodes[node];
            if inputs.is_empty() && within.is_none() {
                self.connect(head, node, Dependency::Full);
            }
            let mut point = Point {
                inputs: points_after(shape, &shape.inputs[node]),
                may_be_late: may_be_late[node],
                ..Point::default()
            };
            if stamped[node] {
                // The stamp passes an early start on, and still waits for its own node's end.
                let overlaps = outgoing[node]
                    .iter()
                    .any(|edge| edge.dependency == Dependency::Programmatic);
                let form = if overlaps {
                    StampForm::Overlapping
                } else {
                    usual
                };
                let stamp = self.add_stamp(new_stamp(form)?, form, *within);
                self.connect(node, nodes.len() + stamp, form.dependency());
                for edge in &outgoing[node] {
                    self.connect(nodes.len() + stamp, edge.to, edge.dependency);
                }
                self.rewrite.removed.append(&mut outgoing[node]);
                (point.stamp, point.cost) = (Some(stamp), cost_of(form)?.as_nanos() as i64);
            }
            self.plan.points.push(point);
        }

        let leaves = shape
            .leaves()
            .filter_map(|leaf| self.plan.points[HEAD + 1 + shape.rank[leaf]].stamp);
        let (last, stamps) = (
            leaves.map(|stamp| nodes.len() + stamp).collect(),
            self.rewrite.stamps.len(),
        );
        self.rewrite.publish_after(nodes.len(), last);
        self.plan.stamps = self.rewrite.stamps[..stamps]
            .iter()
            .map(|node| node.stamp)
            .collect();
        Ok(())
    }

    fn add_stamp(&mut self, stamp: Stamp, form: StampForm, within: Option<usize>) -> usize {
        self.rewrite.stamps.push(StampNode {
            stamp,
            form,
            within,
        });
        self.rewrite.stamps.len() - 1
    }

    fn connect(&mut self, from: usize, to: usize, dependency: Dependency) {
        self.rewrite.added.push(Edge {
            from,
            to,
            dependency,
        });
    }

    fn add_spans(&mut self, shape: &Shape, covers: &[Cover]) {
        let plan = &mut self.plan;
        let mut add = |parent, start: &[usize], end: &[usize]| {
            let [start, end] = [start, end].map(|nodes| plan.join(points_after(shape, nodes)));
            plan.spans.push(PlannedSpan {
                parent,
                start,
                end,
                shares_start: start != HEAD,
            });
        };
        add(None, &[], &shape.leaves().collect::<Vec<_>>());

        let mut innermost = vec![WHOLE; shape.order.len()];
        for (span, cover) in (WHOLE + 1..).zip(covers) {
            let parent = cover.parent.map_or(WHOLE, |parent| WHOLE + 1 + parent);
            add(Some(parent), &cover.start, &cover.end);
            if !self.timed_nodes.is_empty() {
                for node in shape.between(&cover.start, &cover.end) {
                    innermost[node] = span;
                }
            }
        }
        for &node in &self.timed_nodes {
            add(Some(innermost[node]), &shape.inputs[node], &[node]);
        }
    }
}

/// The points at which `nodes` end. With no nodes, that is the head.
fn points_after(shape: &Shape, nodes: &[usize]) -> smallvec::SmallVec<[usize; 2]> {
    let points = nodes.iter().map(|&node| HEAD + 1 + shape.rank[node]);
    points.chain(nodes.is_empty().then_some(HEAD)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::backend::graph::NodeId;

    const WORK: NodeKind = NodeKind::Other("work");

    fn node(kind: NodeKind, inputs: &[(usize, Dependency)], within: Option<usize>) -> Node {
        Node {
            id: NodeId(0),
            kind,
            inputs: inputs.to_vec(),
            within,
        }
    }

    fn stamp(nodes: &[Node]) -> Result<Stamping> {
        let stamp = Stamp {
            index: 0,
            first_run: 0,
            linger: Duration::ZERO,
        };
        Stamping::new(
            nodes,
            &[],
            Detail::Nodes,
            false,
            |_| Ok(stamp),
            |_| Ok(Duration::ZERO),
        )
    }

    fn ends(edges: &[Edge]) -> Vec<(usize, usize)> {
        edges.iter().map(|edge| (edge.from, edge.to)).collect()
    }

    #[test]
    fn a_child_graph_is_stamped_inside_and_no_edge_crosses_into_it() {
        let Stamping {
            plan,
            rewrite,
            timed_nodes,
        } = stamp(&[
            node(WORK, &[], None),
            node(NodeKind::ChildGraph, &[(0, Dependency::Full)], None),
            node(WORK, &[(1, Dependency::Full)], None),
            node(WORK, &[], Some(1)),
        ])
        .unwrap();
        assert_eq!(timed_nodes, [0, 3, 2]);
        let places: Vec<_> = rewrite.stamps.iter().map(|stamp| stamp.within).collect();
        assert_eq!(places, [None, None, Some(1), None]);
        assert_eq!(
            ends(&rewrite.added),
            [(4, 0), (0, 5), (5, 1), (3, 6), (2, 7)]
        );
        assert_eq!(ends(&rewrite.removed), [(0, 1)]);
        assert!(plan.is_chain());
    }

    #[test]
    fn an_edge_of_an_unknown_kind_stays_and_makes_both_of_its_nodes_doubtful() {
        let nodes = [
            node(WORK, &[], None),
            node(WORK, &[(0, Dependency::Other)], None),
        ];
        let Stamping { plan, rewrite, .. } = stamp(&nodes).unwrap();
        assert_eq!(ends(&rewrite.added), [(2, 0), (0, 3), (1, 4)]);
        assert!(rewrite.removed.is_empty() && plan.spans.iter().all(|&it| plan.may_be_late(it)));
    }

    #[test]
    fn a_cycle_or_an_edge_to_nowhere_is_refused() {
        for input in [0, 9] {
            let refusal = stamp(&[node(WORK, &[(input, Dependency::Full)], None)]).err();
            assert_eq!(
                refusal.map(|it| it.kind()),
                Some(ErrorKind::InvalidArgument)
            );
        }
    }
}
