//! Works out when commands run.
//!
//! A command's times follow from those of the commands that it waits for, so they are nearly always
//! known as it is enqueued, and nothing is stored. Only what lies behind a closed gate or an
//! unflushed batch is held until its times can be known.

use std::sync::Arc;
use std::time::Duration;

use gputick_core::Timestamp;

use crate::{Interval, Work};

/// The memory that a gate shares with the host. The driver looks at it whenever it is called.
pub trait Latch: Send + Sync {
    /// Whether the host has opened the gate.
    fn is_open(&self) -> bool;

    /// Tells the host that the gate's limit ran out.
    fn time_out(&self);
}

/// What a command does with its hardware queue.
pub(super) struct Command {
    /// The time for which it holds the queue before it starts.
    pub(super) lead: Duration,
    /// How long it then runs; for a gate, the limit.
    pub(super) length: Duration,
    pub(super) latch: Option<Arc<dyn Latch>>,
}

impl Command {
    /// A command that only keeps its place in the order.
    pub(super) const NOTHING: Self = Self {
        lead: Duration::ZERO,
        length: Duration::ZERO,
        latch: None,
    };
}

/// What a command waits for.
pub(super) struct Prerequisites {
    ready: Timestamp,
    unknown: Vec<Work>,
}

impl Prerequisites {
    pub(super) fn new(arrival: Timestamp) -> Self {
        Self {
            ready: arrival,
            unknown: Vec::new(),
        }
    }

    pub(super) fn add(&mut self, work: &Work) {
        match work.known_end() {
            Some(end) => self.ready = self.ready.max(end),
            None => self.unknown.push(work.clone()),
        }
    }

    /// When all of them will have finished, if that is known by now.
    pub(super) fn ready(&mut self) -> Option<Timestamp> {
        while let Some(work) = self.unknown.last() {
            self.ready = self.ready.max(work.known_end()?);
            self.unknown.pop();
        }
        Some(self.ready)
    }
}

struct Job {
    command: Command,
    after: Prerequisites,
    opened: Option<Timestamp>,
}

impl Job {
    /// The command's times if no host opens it, which for all but a gate are its times.
    fn full_interval(&mut self) -> Option<Interval> {
        let start = self.after.ready()? + self.command.lead;
        let end = start + self.command.length;
        Some(Interval { start, end })
    }

    fn resolve(&mut self, now: Timestamp) -> Option<Interval> {
        if self.opened.is_none() && self.command.latch.as_ref().is_some_and(|it| it.is_open()) {
            self.opened = Some(now);
        }
        let Interval { start, mut end } = self.full_interval()?;
        match (&self.command.latch, self.opened) {
            (None, _) => {}
            (Some(_), Some(opened)) => end = opened.clamp(start, end),
            (Some(latch), None) if end <= now => latch.time_out(),
            (Some(_), None) => return None,
        }
        Some(Interval { start, end })
    }
}

#[derive(Default)]
pub(crate) struct Scheduler {
    /// Apart from the rest, since only these need a look at every call.
    gates: Vec<(Job, Work)>,
    held: Vec<(Job, Work)>,
    /// When the last command with known times ends.
    idle_at: Timestamp,
}

impl Scheduler {
    /// Schedules a command. If it was batched, `promise` is the handle that was given out for it.
    pub(super) fn submit(
        &mut self,
        command: Command,
        after: Prerequisites,
        promise: Option<Work>,
        now: Timestamp,
    ) -> Work {
        let mut job = Job {
            command,
            after,
            opened: None,
        };
        if let Some(interval) = job.resolve(now) {
            self.idle_at = self.idle_at.max(interval.end);
            promise.inspect(|promise| promise.fulfil(interval));
            return Work::at(interval);
        }
        let work = promise.unwrap_or_else(Work::promised);
        let list = match job.command.latch {
            Some(_) => &mut self.gates,
            None => &mut self.held,
        };
        list.push((job, work.clone()));
        work
    }

    /// Notices gates that have opened or run out, and schedules what they held.
    #[inline]
    pub(super) fn poll_gates(&mut self, now: Timestamp) {
        if !self.gates.is_empty() && resolve_all(&mut self.gates, &mut self.idle_at, now) {
            self.settle(now);
        }
    }

    /// Schedules everything whose times can now be known.
    pub(super) fn settle(&mut self, now: Timestamp) {
        while resolve_all(&mut self.held, &mut self.idle_at, now)
            | resolve_all(&mut self.gates, &mut self.idle_at, now)
        {}
    }

    /// When the next closed gate runs out.
    pub(super) fn next_expiry(&mut self) -> Option<Timestamp> {
        let gates = self.gates.iter_mut();
        gates
            .filter_map(|(job, _)| job.full_interval().map(|it| it.end))
            .min()
    }

    /// The number of commands that may be waiting for a gate.
    pub(super) fn gated(&self) -> usize {
        if self.gates.is_empty() {
            0
        } else {
            self.held.len()
        }
    }

    /// When the last command whose times are known ends.
    pub(crate) fn idle_at(&self) -> Timestamp {
        self.idle_at
    }
}

/// Says whether any job was resolved.
fn resolve_all(jobs: &mut Vec<(Job, Work)>, idle_at: &mut Timestamp, now: Timestamp) -> bool {
    let before = jobs.len();
    jobs.retain_mut(|(job, work)| {
        let Some(interval) = job.resolve(now) else {
            return true;
        };
        *idle_at = interval.end.max(*idle_at);
        work.fulfil(interval);
        false
    });
    jobs.len() < before
}
