//! Gates over host memory that the device can see, in the layout that [`Ability::Gate`] describes.
//!
//! A slot's tickets only grow, so it can be reused at once: the kernel of an earlier gate that has
//! yet to run still finds its own gate open.
//!
//! [`Ability::Gate`]: super::Ability::Gate

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;

use crate::backend::{Context, Error, ErrorKind, Gate, Result};

const SLOTS: usize = 256;

#[derive(Debug)]
pub(super) struct GatePool {
    words: &'static [AtomicU64],
    device_address: u64,
    free: Mutex<VecDeque<usize>>,
}

impl GatePool {
    pub(super) const WORDS: usize = 2 * SLOTS;

    /// A pool over zeroed `words`, which the device sees at `device_address`.
    pub(super) fn new(words: &'static [AtomicU64], device_address: u64) -> Arc<Self> {
        Arc::new(Self {
            words,
            device_address,
            free: Mutex::new((0..words.len() / 2).collect()),
        })
    }

    /// A closed gate.
    pub(super) fn take<C: Context>(self: &Arc<Self>, context: &C) -> Result<PooledGate<C>> {
        let slot = self.free.lock().pop_front().ok_or_else(|| {
            Error::new(ErrorKind::InvalidArgument, "gate a stream")
                .with_detail(format!("a context holds at most {SLOTS} gates at a time"))
        })?;
        Ok(PooledGate {
            context: context.clone(),
            pool: Arc::clone(self),
            slot,
            ticket: self.words[2 * slot].load(Ordering::Relaxed) + 1,
        })
    }
}

pub(super) struct PooledGate<C: Context> {
    /// The pool's memory goes with the native context.
    context: C,
    pool: Arc<GatePool>,
    slot: usize,
    pub(super) ticket: u64,
}

impl<C: Context> PooledGate<C> {
    pub(super) fn device_address(&self) -> u64 {
        self.pool.device_address + (2 * self.slot * size_of::<AtomicU64>()) as u64
    }

    /// The slot's two words. A forked child either lacks them or shares them with its parent.
    fn words(&self) -> Option<&[AtomicU64]> {
        (!self.context.domain().is_inherited()).then(|| &self.pool.words[2 * self.slot..][..2])
    }
}

impl<C: Context> Gate for PooledGate<C> {
    fn open(&self) {
        if let Some([opened, _]) = self.words() {
            opened.store(self.ticket, Ordering::SeqCst);
        }
    }

    fn timed_out(&self) -> bool {
        matches!(self.words(), Some([_, expired]) if expired.load(Ordering::Acquire) == self.ticket)
    }
}

impl<C: Context> Drop for PooledGate<C> {
    fn drop(&mut self) {
        if self.words().is_some() {
            self.open();
            self.pool.free.lock().push_back(self.slot);
        }
    }
}
