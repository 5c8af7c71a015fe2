//! The arrows from commands to those that waited for them.
//!
//! Each arrow needs an id of its own at both ends, and a slice cannot be added to once it is
//! written. Within a batch, arrows join the slices themselves. One from an earlier batch leaves
//! from a mark that is put at the end of its command.

use std::collections::VecDeque;

use foldhash::HashMap;
use gputick_core::Timestamp;

use super::proto;
use super::sequence::{Category, Sequence};
use crate::{Export, Kind};

/// How many of the latest commands can still be given an arrow.
const REMEMBERED: usize = 1 << 16;

/// The arrows at one command.
#[derive(Default)]
pub(super) struct Arrows {
    pub(super) incoming: Vec<u64>,
    pub(super) outgoing: Vec<u64>,
    /// The ids of the dependencies that get no arrow: those not yet written, or too long ago.
    pub(super) undrawn: Vec<u64>,
}

#[derive(Default)]
pub(super) struct Dependencies {
    /// The track and end of each command that has been written.
    written: HashMap<u64, (u64, Timestamp)>,
    oldest_first: VecDeque<u64>,
}

impl Dependencies {
    /// The arrows of the commands in `batch`, by id. Writes the marks for those from before it.
    pub(super) fn plan(
        &self,
        batch: &[impl Export],
        sequence: &mut Sequence,
    ) -> HashMap<u64, Arrows> {
        let entries = batch.iter().map(Export::entry);
        let commands = entries.filter(|work| matches!(work.kind, Kind::Command { .. }));
        let ids = commands.clone().map(|command| command.id);
        let mut plan: HashMap<_, _> = ids.map(|id| (id, Arrows::default())).collect();

        for command in commands {
            for dependency in command.dependencies().iter().map(|id| id.get()) {
                let arrow = sequence.new_id();
                if let Some(source) = plan.get_mut(&dependency) {
                    source.outgoing.push(arrow);
                } else if let Some(&(track, end)) = self.written.get(&dependency) {
                    let name = sequence.name("done");
                    sequence
                        .event(track, end)
                        .named(Category::Dependency, name)
                        .arrows_out(&[arrow])
                        .write(proto::TYPE_INSTANT);
                } else {
                    plan.entry(command.id).or_default().undrawn.push(dependency);
                    continue;
                }
                plan.entry(command.id).or_default().incoming.push(arrow);
            }
        }
        plan
    }

    pub(super) fn remember(&mut self, command: u64, track: u64, end: Timestamp) {
        if self.oldest_first.len() == REMEMBERED
            && let Some(oldest) = self.oldest_first.pop_front()
        {
            self.written.remove(&oldest);
        }
        self.oldest_first.push_back(command);
        self.written.insert(command, (track, end));
    }
}
