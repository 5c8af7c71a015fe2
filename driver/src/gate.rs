//! Gates over host memory that the device can see. Each has a slot of two words: the latest ticket
//! that the host opened, and the latest that ran out of time.
//!
//! A slot's tickets only grow, so it can be reused at once: the kernel of an earlier gate that has
//! yet to run still finds its own gate open.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering};

use gputick_core::backend::Gate;
use gputick_core::{Error, ErrorKind, Result};
use parking_lot::Mutex;

use crate::{GpuContext, MappedWords};

const SLOTS: usize = 256;

pub(crate) struct GatePool {
    memory: MappedWords,
    free: Mutex<VecDeque<usize>>,
}

impl GatePool {
    pub(crate) fn new(context: &GpuContext) -> Result<Self> {
        Ok(Self {
            memory: MappedWords::for_good(context, 2 * SLOTS)?,
            free: Mutex::new((0..SLOTS).collect()),
        })
    }

    /// A closed gate.
    pub(crate) fn take(&'static self) -> Result<PooledGate> {
        let words = self.memory.words()?;
        let slot = self.free.lock().pop_front().ok_or_else(|| {
            Error::new(ErrorKind::InvalidArgument, "gate a stream")
                .with_detail(format!("a context holds at most {SLOTS} gates at a time"))
        })?;
        let ticket = words[2 * slot].load(Ordering::Relaxed) + 1;
        Ok(PooledGate {
            pool: self,
            slot,
            ticket,
        })
    }
}

pub(crate) struct PooledGate {
    pool: &'static GatePool,
    slot: usize,
    pub(crate) ticket: u64,
}

impl PooledGate {
    pub(crate) fn device_address(&self) -> u64 {
        self.pool.memory.device_address() + (2 * self.slot * size_of::<AtomicU64>()) as u64
    }

    /// The slot's two words, except in a forked child.
    fn words(&self) -> Option<&[AtomicU64]> {
        Some(&self.pool.memory.words().ok()?[2 * self.slot..][..2])
    }
}

impl Gate for PooledGate {
    fn open(&self) {
        if let Some([opened, _]) = self.words() {
            opened.store(self.ticket, Ordering::SeqCst);
        }
    }

    fn timed_out(&self) -> bool {
        matches!(self.words(), Some([_, expired]) if expired.load(Ordering::Acquire) == self.ticket)
    }
}

impl Drop for PooledGate {
    fn drop(&mut self) {
        if self.words().is_some() {
            self.open();
            self.pool.free.lock().push_back(self.slot);
        }
    }
}
