//! Records that wait for the program or for a sink to take them.

use std::collections::VecDeque;
use std::mem;
use std::ops::Deref;
use std::task::Waker;

use slab::Slab;

use super::record::Attachments;
use super::{Record, Shared};

/// The records that are kept for a program which has sinks, and has so far not collected itself.
const KEPT_BESIDE_SINKS: usize = 1 << 14;

#[derive(Default)]
pub(super) struct Inboxes {
    program: VecDeque<Record>,
    /// How many of the program's newest records no sink has been given.
    new_to_sinks: usize,
    /// How many of the program's records were discarded since it last collected.
    missed: u64,
    pub(super) program_collects: bool,
    sinks: Slab<SinkInbox>,
    pub(super) unclaimed: u64,
}

struct SinkInbox {
    records: VecDeque<Record>,
    /// How many records have ever been added.
    added: u64,
    /// Calls the sink before its time, so that it empties this before it is full.
    hurry: Waker,
    is_hurried: bool,
}

impl Inboxes {
    /// Moves `records` to each inbox, in place of the oldest where there is no more `room`.
    pub(super) fn add(
        &mut self,
        records: &mut Vec<Record>,
        room: usize,
        garbage: &mut Vec<Attachments>,
    ) {
        let (new, quarter) = (records.len(), room.div_ceil(4).max(1));
        for (_, inbox) in &mut self.sinks {
            self.unclaimed += make_room(&mut inbox.records, new, room, garbage);
            inbox.records.extend(records.iter().cloned());
            inbox.added += new as u64;
            if inbox.records.len() >= quarter && !mem::replace(&mut inbox.is_hurried, true) {
                inbox.hurry.wake_by_ref();
            }
        }

        let has_sinks = !self.sinks.is_empty();
        let is_spare = has_sinks && !self.program_collects;
        let room = if is_spare {
            room.min(KEPT_BESIDE_SINKS)
        } else {
            room
        };
        let discarded = make_room(&mut self.program, new, room, garbage);
        self.missed += discarded;
        self.unclaimed += if has_sinks { 0 } else { discarded };
        if discarded > 0 {
            // It seems that nobody will take these records, so they must not hold anything open.
            garbage.extend(records.iter_mut().filter_map(|it| it.attachments.take()));
        }
        // The two conversions cost nothing, and `append` copies all of the records at once.
        let mut moved = VecDeque::from(mem::take(records));
        self.program.append(&mut moved);
        *records = moved.into();
        self.new_to_sinks = self.program.len().min(self.new_to_sinks + new);
    }

    /// Opens a sink's inbox, with the records that nobody has had yet, and returns its key.
    pub(super) fn open(&mut self, hurry: Waker) -> usize {
        let waiting = self.program.iter().rev().take(self.new_to_sinks).rev();
        self.sinks.insert(SinkInbox {
            added: waiting.len() as u64,
            records: waiting.cloned().collect(),
            hurry,
            is_hurried: false,
        })
    }

    /// Closes a sink's inbox, and returns what was left in it.
    pub(super) fn close(&mut self, sink: usize) -> VecDeque<Record> {
        self.sinks.remove(sink).records
    }

    pub(super) fn waiting_for(&self, sink: usize) -> usize {
        self.sinks[sink].records.len()
    }

    pub(super) fn ever_added_for(&self, sink: usize) -> u64 {
        self.sinks[sink].added
    }

    /// Swaps a sink's records for the empty `buffer`.
    ///
    /// The program may never take its copies, so those give up their attachments, which are returned.
    pub(super) fn take_for(
        &mut self,
        sink: usize,
        buffer: &mut VecDeque<Record>,
    ) -> Vec<Attachments> {
        mem::swap(&mut self.sinks[sink].records, buffer);
        self.sinks[sink].is_hurried = false;
        let copies = self
            .program
            .iter_mut()
            .rev()
            .take(mem::take(&mut self.new_to_sinks));
        copies.filter_map(|it| it.attachments.take()).collect()
    }
}

/// Discards up to `new` of the oldest records, so that as many more fit. Returns how many.
fn make_room(
    inbox: &mut VecDeque<Record>,
    new: usize,
    room: usize,
    garbage: &mut Vec<Attachments>,
) -> u64 {
    let excess = (inbox.len() + new)
        .saturating_sub(room)
        .min(new)
        .min(inbox.len());
    garbage.extend(inbox.drain(..excess).filter_map(|it| it.attachments));
    excess as u64
}

/// The records that one [`collect`](super::Profiler::collect) took, in the order in which they
/// ended on each stream. It is a slice. Dropping it hands its memory back for the next.
pub struct Records<'a> {
    /// In one piece.
    taken: VecDeque<Record>,
    missed: u64,
    shared: &'a Shared,
}

impl<'a> Records<'a> {
    /// Takes the program's oldest `limit` records.
    pub(super) fn take(shared: &'a Shared, limit: usize) -> Self {
        let (mut taken, mut missed) = (VecDeque::new(), 0);
        if let Some(mut ledger) = shared.lock(&shared.ledger) {
            let inboxes = &mut ledger.inboxes;
            taken = mem::take(&mut *shared.spare_records.lock());
            if limit < inboxes.program.len() {
                taken.extend(inboxes.program.drain(..limit));
            } else {
                mem::swap(&mut taken, &mut inboxes.program);
            }
            inboxes.new_to_sinks = inboxes.new_to_sinks.min(inboxes.program.len());
            missed = mem::take(&mut inboxes.missed);
        }
        taken.make_contiguous();
        Self {
            taken,
            missed,
            shared,
        }
    }

    /// How many older records were discarded since the last collection, for lack of
    /// [room](super::Limits::pending_spans).
    pub fn missed(&self) -> u64 {
        self.missed
    }
}

impl Deref for Records<'_> {
    type Target = [Record];

    fn deref(&self) -> &[Record] {
        self.taken.as_slices().0
    }
}

impl Drop for Records<'_> {
    fn drop(&mut self) {
        self.taken.clear();
        if let Some(mut spare) = self.shared.lock(&self.shared.spare_records)
            && spare.capacity() < self.taken.capacity()
        {
            mem::swap(&mut *spare, &mut self.taken);
        }
    }
}

impl std::fmt::Debug for Records<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.taken.fmt(f)
    }
}

impl<'a> IntoIterator for &'a Records<'_> {
    type Item = &'a Record;
    type IntoIter = std::slice::Iter<'a, Record>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl<'a> IntoIterator for Records<'a> {
    type Item = Record;
    type IntoIter = IntoRecords<'a>;

    fn into_iter(self) -> IntoRecords<'a> {
        IntoRecords(self)
    }
}

/// Yields each of some [`Records`].
#[derive(Debug)]
pub struct IntoRecords<'a>(Records<'a>);

impl Iterator for IntoRecords<'_> {
    type Item = Record;

    fn next(&mut self) -> Option<Record> {
        self.0.taken.pop_front()
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.0.taken.iter().size_hint()
    }
}

impl ExactSizeIterator for IntoRecords<'_> {}
