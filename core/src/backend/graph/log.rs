//! The memory that stamps write to, and how it is read.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::Mutex;

use super::StampForm;
use crate::backend::{Error, ErrorKind, Process, Result};

/// Host memory that the device writes to.
pub trait MappedMemory: Send + Sync + 'static {
    /// The memory, which began as zeros. This makes no driver call.
    ///
    /// # Errors
    /// [`Forked`](ErrorKind::Forked).
    fn words(&self) -> Result<&[AtomicU64]>;
}

/// The arguments of one stamp kernel.
///
/// The device keeps a count of all stamps that have run, and a count for each `index`. The kernel:
///
/// 1. raises its own count to `first_run` if that is higher, so that an index can be used again;
/// 2. adds one to both counts, whose old values are its *position* and its *run*;
/// 3. stores the words of [`StampLayout::announcement`];
/// 4. waits for the work ahead of it, reads the clock, and stores [`StampLayout::reading`];
/// 5. runs on for `linger`.
///
/// The slow steps come before the wait, where they overlap the kernel ahead.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stamp {
    /// Tells it from the other stamps of its context.
    pub index: u32,
    /// The number of its first run.
    pub first_run: u64,
    /// Zero, except where a stamp with programmatic edges stands in for a kernel, while the cost of
    /// such stamps is measured.
    pub linger: Duration,
}

/// The words of a [`StampLog`]: a header, a ring of entries, and then two words for each stamp.
///
/// A device's stores may reach the host in any order, so each word of an entry carries the *lap*
/// of the ring that it belongs to, counted from one.
///
/// | Word of an entry | Bits, from the highest |
/// |---|---|
/// | 0 | lap (20), index (20), launch id (24) |
/// | 1 | run (56), lap (8) |
/// | 2 | ticks (56), lap (8) |
/// | 3 | unused |
///
/// A *launch id* is the same in every replay of one executable, and rises along its kernels within
/// a range that no other executable shares. A device that has none stores zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StampLayout {
    entry_bits: u32,
    stamps: u32,
}

const ENTRY_WORDS: usize = 4;
const LAP_MASK: u64 = (1 << 20) - 1;
const INDEX_MASK: u64 = (1 << 20) - 1;

impl StampLayout {
    /// 20 MB: room for half a million unread stamps, and a quarter of a million in live graphs.
    pub const DEFAULT: Self = Self::new(19, 1 << 18);
    /// The word that [`read_clock`](super::GraphStream::read_clock) stores the clock's value in.
    pub const CLOCK_VALUE: usize = 0;
    /// The word that it stores the size of the clock's step in.
    pub const CLOCK_STEP: usize = 1;
    /// The word at which the ring begins.
    pub const RING: usize = 4;

    /// A ring of `1 << entry_bits` entries, for at most `stamps` stamps in live graphs.
    ///
    /// # Panics
    /// If `stamps` is above 1,048,576.
    pub const fn new(entry_bits: u32, stamps: u32) -> Self {
        assert!(stamps as u64 <= INDEX_MASK + 1);
        Self { entry_bits, stamps }
    }

    /// The base-2 logarithm of the number of entries.
    pub const fn entry_bits(self) -> u32 {
        self.entry_bits
    }

    /// The number of entries.
    pub const fn entries(self) -> u64 {
        1 << self.entry_bits
    }

    /// Every stamp's index is below this.
    pub const fn stamps(self) -> u32 {
        self.stamps
    }

    /// The size of the whole log.
    pub const fn words(self) -> usize {
        self.runs_word(self.stamps)
    }

    /// The word that holds the number of a stamp's next run.
    pub const fn runs_word(self, index: u32) -> usize {
        Self::RING + (ENTRY_WORDS << self.entry_bits) + 2 * index as usize
    }

    /// The word that a [deferred](StampForm::Deferred) stamp stores the clock in.
    pub const fn deferred_word(self, index: u32) -> usize {
        self.runs_word(index) + 1
    }

    /// What a stamp stores before it waits, as words and their values.
    pub fn announcement(
        self,
        position: u64,
        index: u32,
        run: u64,
        launch_id: u32,
    ) -> [(usize, u64); 3] {
        let (word, lap) = (self.entry_word(position), self.lap(position));
        let launch_id = u64::from(launch_id & Entry::LAUNCH_ID_MASK);
        [
            (word, lap << 44 | u64::from(index) << 24 | launch_id),
            (word + 1, run << 8 | lap & 0xff),
            (self.runs_word(index), run + 1),
        ]
    }

    /// What a stamp stores once it has read the clock.
    pub fn reading(self, position: u64, ticks: u64) -> (usize, u64) {
        let lap = self.lap(position);
        (self.entry_word(position) + 2, ticks << 8 | lap & 0xff)
    }

    fn entry_word(self, position: u64) -> usize {
        Self::RING + ENTRY_WORDS * (position % self.entries()) as usize
    }

    fn lap(self, position: u64) -> u64 {
        (position >> self.entry_bits) + 1
    }
}

/// Where all stamps of one context write. The backend keeps it for as long as the context lives,
/// so a graph is safe to replay whatever has become of its profiler.
pub struct StampLog {
    layout: StampLayout,
    memory: Box<dyn MappedMemory>,
    ticks_per_second: u64,
    process: Process,
    /// The indices that no graph has.
    free: Mutex<BTreeSet<u32>>,
}

impl StampLog {
    /// A log in `memory`, which has [`layout.words()`](StampLayout::words) words.
    pub fn new(layout: StampLayout, memory: impl MappedMemory, ticks_per_second: u64) -> Arc<Self> {
        Arc::new(Self {
            layout,
            memory: Box::new(memory),
            ticks_per_second,
            process: Process::current(),
            free: Mutex::new((0..layout.stamps).collect()),
        })
    }

    /// Its layout.
    pub fn layout(&self) -> StampLayout {
        self.layout
    }

    pub(crate) fn ticks_per_second(&self) -> u64 {
        self.ticks_per_second
    }

    pub(crate) fn words(&self) -> Result<&[AtomicU64]> {
        self.memory.words()
    }

    pub(crate) fn is_half_leased(&self) -> bool {
        self.free.lock().len() <= self.layout.stamps as usize / 2
    }

    /// How many times `stamp` has begun to run.
    pub(crate) fn runs(&self, words: &[AtomicU64], stamp: Stamp) -> u64 {
        let next = words[self.layout.runs_word(stamp.index)].load(Ordering::Acquire);
        next.saturating_sub(stamp.first_run)
    }

    /// The low 56 bits of the clock that the stamp at `position` read, while the log holds them.
    pub(crate) fn ticks(&self, words: &[AtomicU64], position: u64) -> Option<u64> {
        self.untag(words, position, 2)
    }

    /// The first word of the entry at `position`, and by how many laps that has been overwritten, if
    /// it has been written at all.
    fn first_word(&self, words: &[AtomicU64], position: u64) -> (u64, Option<u64>) {
        let word = words[self.layout.entry_word(position)].load(Ordering::Acquire);
        let laps_ahead = (word >> 44).wrapping_sub(self.layout.lap(position)) & LAP_MASK;
        (word, (laps_ahead != LAP_MASK).then_some(laps_ahead))
    }

    fn untag(&self, words: &[AtomicU64], position: u64, word: usize) -> Option<u64> {
        let value = words[self.layout.entry_word(position) + word].load(Ordering::Acquire);
        (value as u8 == self.layout.lap(position) as u8).then_some(value >> 8)
    }
}

impl fmt::Debug for StampLog {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("StampLog").field(&self.layout).finish()
    }
}

/// One run of a stamp. It may not have read the clock yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Entry {
    pub(crate) position: u64,
    pub(crate) index: u32,
    pub(crate) run: u64,
    pub(crate) launch_id: u32,
}

impl Entry {
    pub(crate) const LAUNCH_ID_MASK: u32 = (1 << 24) - 1;
}

/// One reader's place in a log.
#[derive(Debug, Default)]
pub(crate) struct Cursor {
    position: u64,
    /// Entries were overwritten before they were read. The reader clears this.
    pub(crate) was_overtaken: bool,
}

impl Cursor {
    /// A cursor that will read only what is written from now on.
    pub(crate) fn at_end(log: &StampLog) -> Result<Self> {
        let (mut cursor, words) = (Self::default(), log.words()?);
        while cursor.next(log, words).is_some() {}
        cursor.was_overtaken = false;
        Ok(cursor)
    }

    /// Whether at least `entries` are unread.
    pub(crate) fn is_behind_by(&self, log: &StampLog, entries: u64) -> bool {
        let position = self.position + entries - 1;
        log.words()
            .is_ok_and(|words| log.first_word(words, position).1.is_some())
    }

    /// The oldest unread entry that the log still holds.
    pub(crate) fn next(&mut self, log: &StampLog, words: &[AtomicU64]) -> Option<Entry> {
        let layout = log.layout;
        loop {
            let position = self.position;
            let (first, laps_ahead) = log.first_word(words, position);
            match laps_ahead? {
                0 => {
                    let run = log.untag(words, position, 1)?;
                    self.position += 1;
                    return Some(Entry {
                        position,
                        index: (first >> 24 & INDEX_MASK) as u32,
                        run,
                        launch_id: first as u32 & Entry::LAUNCH_ID_MASK,
                    });
                }
                laps_ahead => {
                    // The next entry may still be of the lap before this one's.
                    self.position += (laps_ahead - 1) * layout.entries() + 1;
                    self.was_overtaken = true;
                }
            }
        }
    }
}

/// The stamp indices of one graph, which are free again once this is dropped.
pub(crate) struct StampLease {
    log: Arc<StampLog>,
    indices: Mutex<Vec<u32>>,
}

impl StampLease {
    /// Stores of a count can pass each other when executables run at once, so the host's copy may
    /// be a little behind the device's. A reused index starts this far beyond it.
    const RUN_GAP: u64 = 1 << 10;

    pub(crate) fn new(log: &Arc<StampLog>) -> Arc<Self> {
        Arc::new(Self {
            log: Arc::clone(log),
            indices: Mutex::default(),
        })
    }

    pub(crate) fn add_stamp(&self, form: StampForm) -> Result<Stamp> {
        let (log, words) = (&self.log, self.log.words()?);
        // Deferred stamps have one end to themselves, so that their indices are neighbours.
        let index = match form {
            StampForm::Deferred => log.free.lock().pop_last(),
            _ => log.free.lock().pop_first(),
        };
        let index = index.ok_or_else(|| {
            let stamps = log.layout.stamps;
            Error::new(ErrorKind::LimitReached, "add a stamp to a graph").with_detail(format!(
                "live graphs hold all {stamps} of the context's stamps, so destroy some"
            ))
        })?;
        self.indices.lock().push(index);
        Ok(Stamp {
            index,
            first_run: words[log.layout.runs_word(index)].load(Ordering::Acquire) + Self::RUN_GAP,
            linger: Duration::ZERO,
        })
    }
}

impl Drop for StampLease {
    fn drop(&mut self) {
        if !self.log.process.is_inherited() {
            self.log
                .free
                .lock()
                .extend(self.indices.get_mut().drain(..));
        }
    }
}
