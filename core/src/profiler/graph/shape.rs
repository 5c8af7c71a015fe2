//! What a graph's edges say about the order of its nodes. All of it takes linear time.

use std::collections::HashSet;

use crate::backend::graph::Node;

/// A graph with its child graphs opened out. Nodes are named by their position in `Graph::nodes`.
pub(super) struct Shape {
    /// What each node waits for. The first nodes of a child graph wait for what it waits for, and
    /// the child graph itself waits for its last.
    pub(super) inputs: Vec<Vec<usize>>,
    /// The nodes, with each after its inputs.
    pub(super) order: Vec<usize>,
    /// Each node's place in `order`.
    pub(super) rank: Vec<usize>,
    outputs: Vec<Vec<usize>>,
}

impl Shape {
    /// `None` if the nodes do not make a graph.
    pub(super) fn of(nodes: &[Node]) -> Option<Self> {
        let mut inputs: Vec<Vec<usize>> = Vec::with_capacity(nodes.len());
        let mut is_last = vec![true; nodes.len()];
        for node in nodes {
            for &(input, _) in &node.inputs {
                *is_last.get_mut(input)? = false;
            }
            inputs.push(match node.within {
                Some(parent) if node.inputs.is_empty() => inputs.get(parent)?.clone(),
                _ => node.inputs.iter().map(|input| input.0).collect(),
            });
        }
        let mut opened = HashSet::new();
        for (position, node) in nodes.iter().enumerate() {
            if let Some(parent) = node.within.filter(|_| is_last[position]) {
                let parent_inputs = inputs.get_mut(parent)?;
                if opened.insert(parent) {
                    parent_inputs.clear();
                }
                parent_inputs.push(position);
            }
        }

        let mut outputs = vec![Vec::new(); nodes.len()];
        for (position, inputs) in inputs.iter().enumerate() {
            for &input in inputs {
                outputs[input].push(position);
            }
        }
        let mut awaited: Vec<_> = inputs.iter().map(Vec::len).collect();
        let mut order: Vec<_> = (0..nodes.len()).filter(|&it| awaited[it] == 0).collect();
        let mut rank = vec![0; nodes.len()];
        for next in 0..nodes.len() {
            let node = *order.get(next)?;
            rank[node] = next;
            for &output in &outputs[node] {
                awaited[output] -= 1;
                order.extend((awaited[output] == 0).then_some(output));
            }
        }
        Some(Self {
            inputs,
            order,
            rank,
            outputs,
        })
    }

    /// The nodes that nothing waits for.
    pub(super) fn leaves(&self) -> impl Iterator<Item = usize> {
        (0..self.outputs.len()).filter(|&node| self.outputs[node].is_empty())
    }

    /// For each node, whether some other is neither before nor after it, and so can run beside it.
    pub(super) fn in_parallel(&self) -> Vec<bool> {
        let mut parallel = vec![false; self.order.len()];
        let backwards: Vec<_> = self.order.iter().rev().copied().collect();
        for (order, behind) in [(&self.order, &self.inputs), (&backwards, &self.outputs)] {
            // A node follows all that come before it in the order if it is their one loose end.
            let mut loose_ends = HashSet::new();
            for &node in order {
                for earlier in &behind[node] {
                    loose_ends.remove(earlier);
                }
                loose_ends.insert(node);
                parallel[node] |= loose_ends.len() > 1;
            }
        }
        parallel
    }

    /// The nodes that begin after all of `start` have ended, and end before all of `end` have.
    pub(super) fn between(&self, start: &[usize], end: &[usize]) -> HashSet<usize> {
        let floor = start.iter().map(|&node| self.rank[node]).max();
        let (mut before_end, mut to_visit) = (HashSet::new(), end.to_vec());
        while let Some(node) = to_visit.pop() {
            if Some(self.rank[node]) > floor && before_end.insert(node) {
                to_visit.extend(&self.inputs[node]);
            }
        }
        let mut before_end: Vec<_> = before_end.into_iter().collect();
        before_end.sort_unstable_by_key(|&node| self.rank[node]);

        let (start, mut inside): (HashSet<_>, _) = (start.iter().collect(), HashSet::new());
        for node in before_end {
            let inputs = self.inputs[node].iter();
            let is_first = inputs.clone().filter(|it| start.contains(it)).count() >= start.len();
            if is_first || inputs.clone().any(|input| inside.contains(input)) {
                inside.insert(node);
            }
        }
        inside
    }
}
