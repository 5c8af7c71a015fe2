//! The spans of one capture, and where in its graph each begins and ends.

use std::any::Any;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::plan::{Plan, PlannedSpan, Point};
use super::records::Template;
use super::stamping::Cover;
use crate::backend::Result;
use crate::backend::graph::{
    Capture, GraphStream, Node, NodeId, NodeKind, Stamp, StampForm, StampLease,
};
use crate::profiler::SpanId;

/// A place in a capture.
pub(super) enum Mark {
    /// At this one of the outline's stamps.
    Stamp(usize),
    /// After these nodes.
    After(Vec<(NodeId, NodeKind)>),
}

pub(super) struct OutlinedSpan {
    pub(super) template: Template,
    pub(super) parent: Option<usize>,
    pub(super) start: Mark,
    /// `None` until it has ended inside its capture.
    pub(super) end: Option<Mark>,
}

pub(super) struct Outline {
    pub(super) graph: u64,
    pub(super) spans: Vec<OutlinedSpan>,
    pub(super) by_id: HashMap<SpanId, usize>,
    pub(super) stamps: Vec<Stamp>,
    /// Its stamps, if it gets any.
    pub(super) lease: Option<Arc<StampLease>>,
    /// Shared with the graph and its executables, which thereby show whether they live.
    life: Arc<()>,
    stamp_nodes: HashMap<NodeId, usize>,
    /// The nodes so far, while they are known to make one line.
    chain: Option<Chain>,
}

/// Nodes that run one after another.
#[derive(Clone, Copy, Default)]
struct Chain {
    /// The latest stamp, which is the last of them.
    last: Option<NodeId>,
    length: usize,
    /// The length at which the capture's nodes were last counted.
    counted_at: usize,
}

impl Chain {
    /// A driver counts nodes by walking them all, so past this many they are counted only now and then.
    const ALWAYS_COUNTED: usize = 1 << 10;

    /// The chain up to where `stream` stands, unless the capture has a node beside it.
    fn extend(mut self, stream: &dyn GraphStream) -> Result<Option<Self>> {
        let Some(added) = stream.chain_length(self.last)? else {
            return Ok(None);
        };
        self.length += added;
        if self.length < Self::ALWAYS_COUNTED
            || self.length > self.counted_at + self.counted_at / 16
        {
            self.counted_at = self.length;
            return Ok((stream.captured_nodes()? == self.length).then_some(self));
        }
        Ok(Some(self))
    }
}

impl Outline {
    pub(super) fn new(
        stream: &dyn GraphStream,
        capture: &Capture,
        lease: Option<Arc<StampLease>>,
    ) -> Result<Self> {
        let life = Arc::new(());
        let owner: Arc<dyn Any + Send + Sync> = Arc::new((Arc::clone(&life), lease.clone()));
        stream.keep_with_capture(owner)?;
        Ok(Self {
            graph: capture.graph,
            spans: Vec::new(),
            by_id: HashMap::default(),
            stamps: Vec::new(),
            lease,
            life,
            stamp_nodes: HashMap::default(),
            chain: Some(Chain::default()),
        })
    }

    pub(super) fn is_gone(&self) -> bool {
        Arc::strong_count(&self.life) == 1
    }

    /// Marks where `stream` stands. That adds a stamp, unless its last node is one already.
    pub(super) fn mark(&mut self, stream: &dyn GraphStream, capture: Capture) -> Result<Mark> {
        let Some(lease) = &self.lease else {
            return Ok(Mark::After(capture.frontier));
        };
        if let Some(chain) = self.chain.take() {
            self.chain = chain.extend(stream)?;
        }
        if let [(node, _)] = capture.frontier[..]
            && let Some(&stamp) = self.stamp_nodes.get(&node)
        {
            return Ok(Mark::Stamp(stamp));
        }

        let (stamp, index) = (lease.add_stamp(StampForm::Overlapping)?, self.stamps.len());
        stream.stamp(stamp)?;
        self.stamps.push(stamp);
        // The stamp is in the graph whatever this call says, so it must be in the plan too.
        if let Ok(Some(capture)) = stream.capture()
            && let [(node, _)] = capture.frontier[..]
        {
            self.stamp_nodes.insert(node, index);
            if let Some(chain) = &mut self.chain {
                (chain.last, chain.length) = (Some(node), chain.length + 1);
            }
        }
        Ok(Mark::Stamp(index))
    }

    /// The plan of a capture that has stamps, and a template for each of its spans.
    pub(super) fn plan(&self) -> (Plan, Vec<Template>) {
        let stamp_of = |mark: &Mark| match mark {
            Mark::Stamp(stamp) => Some(*stamp),
            Mark::After(_) => None,
        };
        let point = |stamp| Point {
            stamp: Some(stamp),
            may_be_late: self.chain.is_none(),
            ..Point::default()
        };
        let (mut spans, templates) = self.whole_spans(stamp_of, |parent, start, end| PlannedSpan {
            parent,
            start,
            end,
            shares_start: false,
        });
        let ends: HashSet<_> = spans
            .iter()
            .filter(|it| it.end != it.start)
            .map(|it| it.end)
            .collect();
        for span in &mut spans {
            span.shares_start = ends.contains(&span.start);
        }
        let plan = Plan {
            stamps: self.stamps.clone(),
            points: (0..self.stamps.len()).map(point).collect(),
            spans,
        };
        (plan, templates)
    }

    /// The spans of a capture that has no stamps, among the `nodes` of its graph.
    pub(super) fn covers(&self, nodes: &[Node]) -> (Vec<Cover>, Vec<Template>) {
        let positions: HashMap<_, _> = nodes.iter().map(|node| node.id).zip(0..).collect();
        // A driver reuses the handles of graphs and nodes, so the work must be the same too.
        let find = |(id, kind): &(NodeId, NodeKind)| {
            let position: usize = *positions.get(id)?;
            is_same_work(kind, &nodes[position].kind).then_some(position)
        };
        let positions_of = |mark: &Mark| match mark {
            Mark::After(nodes) => nodes.iter().map(find).collect(),
            Mark::Stamp(_) => None,
        };
        self.whole_spans(positions_of, |parent, start, end| Cover {
            parent,
            start,
            end,
        })
    }

    /// The spans that have both of their ends. The children of any other go to its parent.
    fn whole_spans<End, Span>(
        &self,
        find: impl Fn(&Mark) -> Option<End>,
        make: impl Fn(Option<usize>, End, End) -> Span,
    ) -> (Vec<Span>, Vec<Template>) {
        let (mut spans, mut templates) = (Vec::new(), Vec::new());
        let mut new_index: Vec<Option<usize>> = Vec::with_capacity(self.spans.len());
        for span in &self.spans {
            let mut index = span.parent.and_then(|parent| new_index[parent]);
            if let Some((start, end)) = find(&span.start).zip(span.end.as_ref().and_then(&find)) {
                spans.push(make(index, start, end));
                templates.push(span.template.clone());
                index = Some(spans.len() - 1);
            }
            new_index.push(index);
        }
        (spans, templates)
    }
}

/// Whether two nodes do the same, though perhaps on another scale.
fn is_same_work(one: &NodeKind, other: &NodeKind) -> bool {
    match (one, other) {
        (NodeKind::Kernel { symbol, .. }, NodeKind::Kernel { symbol: other, .. }) => {
            symbol == other
        }
        _ => std::mem::discriminant(one) == std::mem::discriminant(other),
    }
}
