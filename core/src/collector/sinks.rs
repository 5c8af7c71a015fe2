//! The threads that collect for sinks.
//!
//! Each sink is due at some time, or sleeps until its profiler wakes it. A thread that takes a sink
//! leaves another thread free, starting one if it must, so a slow sink holds up no other.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::{Arc, Weak};
use std::task::Wake;
use std::time::{Duration, Instant};
use std::{io, thread};

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::gate::Gate;
use super::survive;
use crate::profiler::{Activity, Profiler, Record, Subscription};

/// A new thread waits this long before it helps, so that many quick sinks start few threads.
const HELP_AFTER: Duration = Duration::from_millis(5);
/// With this many threads free, one more that comes free ends.
const MOST_FREE: usize = 4;
/// The longest interval for a profiler that the program has dropped, so that it is soon freed.
const WINDING_DOWN: Duration = Duration::from_millis(10);

type Sink = Box<dyn FnMut(&[Record]) + Send>;
type SinkId = u64;

pub(super) struct Sinks {
    interval: Duration,
    gate: Arc<Gate>,
    state: Mutex<State>,
    /// Tells free threads that the schedule has changed.
    rescheduled: Condvar,
    /// Tells those who wait for sinks to finish that one has.
    removed: Condvar,
}

#[derive(Default)]
struct State {
    entries: BTreeMap<SinkId, Entry>,
    /// The sinks that are due at some time, and that no thread has.
    schedule: BTreeSet<(Instant, SinkId)>,
    next_id: SinkId,
    free_threads: usize,
    /// No more sinks will come.
    is_closed: bool,
}

struct Entry {
    subscription: Arc<Subscription>,
    /// The sink and its buffer, unless a thread has them.
    sink: Option<(Sink, VecDeque<Record>)>,
    due: Option<Instant>,
    last_run: Instant,
    /// The next batch that begins is its last.
    is_finishing: bool,
}

impl State {
    /// Makes a sink due at `time`, unless it is due sooner.
    fn schedule(&mut self, id: SinkId, time: Instant) {
        if let Some(entry) = self.entries.get_mut(&id) {
            let before = entry.due.unwrap_or(time);
            let due = *entry.due.insert(before.min(time));
            if entry.sink.is_some() {
                self.schedule.remove(&(before, id));
                self.schedule.insert((due, id));
            }
        }
    }
}

/// A profiler's way to wake one of its sinks.
struct Alarm {
    sinks: Weak<Sinks>,
    id: SinkId,
    /// The sink does not wait for its interval.
    is_urgent: bool,
}

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        if let Some(sinks) = self.sinks.upgrade() {
            let mut state = sinks.state.lock();
            if self.is_urgent {
                state.schedule(self.id, Instant::now());
            }
            sinks.schedule_next(&mut state, self.id);
        }
    }
}

impl Sinks {
    pub(super) fn spawn(interval: Duration, gate: &Arc<Gate>) -> io::Result<Arc<Self>> {
        let sinks = Arc::new(Self {
            interval,
            gate: Arc::clone(gate),
            state: Mutex::default(),
            rescheduled: Condvar::new(),
            removed: Condvar::new(),
        });
        sinks.add_thread(Duration::ZERO)?;
        Ok(sinks)
    }

    fn add_thread(self: &Arc<Self>, delay: Duration) -> io::Result<()> {
        self.state.lock().free_threads += 1;
        let sinks = Arc::clone(self);
        let spawned = thread::Builder::new()
            .name("gputick".into())
            .spawn(move || {
                thread::sleep(delay);
                sinks.work();
            });
        spawned
            .map(drop)
            .inspect_err(|_| self.state.lock().free_threads -= 1)
    }

    pub(super) fn add(self: &Arc<Self>, profiler: &Profiler, sink: Sink) {
        let mut state = self.state.lock();
        state.next_id += 1;
        let id = state.next_id;
        let alarm = |is_urgent| {
            let sinks = Arc::downgrade(self);
            Arc::new(Alarm {
                sinks,
                id,
                is_urgent,
            })
            .into()
        };
        let subscribe = || Subscription::to_records(profiler, alarm(false), alarm(true));
        if let Some(subscription) = MutexGuard::unlocked(&mut state, subscribe) {
            let entry = Entry {
                subscription: Arc::new(subscription),
                sink: Some((sink, VecDeque::new())),
                due: None,
                last_run: Instant::now(),
                is_finishing: false,
            };
            state.entries.insert(id, entry);
            self.schedule_next(&mut state, id);
        }
    }

    /// Makes a sink due one interval after its last batch.
    fn schedule_next(&self, state: &mut State, id: SinkId) {
        if let Some(entry) = state.entries.get(&id) {
            let mut interval = self.interval;
            if entry.subscription.is_profiler_dropped() {
                interval = interval.min(WINDING_DOWN);
            }
            state.schedule(id, entry.last_run + interval);
            self.rescheduled.notify_all();
        }
    }

    pub(super) fn close(&self) {
        self.state.lock().is_closed = true;
        self.rescheduled.notify_all();
    }

    /// Gives the sinks of `profiler`, or all, their last batch. Returns how many spans that left.
    pub(super) fn finish(&self, profiler: Option<&Profiler>, timeout: Duration) -> u64 {
        let mut state = self.state.lock();
        let all = state.entries.iter().map(|(&id, it)| (id, &it.subscription));
        let chosen = all.filter(|(_, it)| profiler.is_none_or(|profiler| it.is_to(profiler)));
        let chosen: Vec<_> = chosen.map(|(id, it)| (id, Arc::clone(it))).collect();

        let began = Instant::now();
        for (id, subscription) in &chosen {
            let left = timeout.saturating_sub(began.elapsed());
            MutexGuard::unlocked(&mut state, || subscription.wait(left));
            state
                .entries
                .entry(*id)
                .and_modify(|it| it.is_finishing = true);
            state.schedule(*id, began);
            self.rescheduled.notify_all();
        }
        let began = Instant::now();
        for (id, _) in &chosen {
            let left = timeout.saturating_sub(began.elapsed());
            self.removed
                .wait_while_for(&mut state, |it| it.entries.contains_key(id), left);
        }
        drop(state);
        chosen.iter().map(|(_, it)| it.left()).sum()
    }

    /// A thread's life. It counts as free except while it runs a sink.
    fn work(self: &Arc<Self>) {
        let mut state = self.state.lock();
        while !(state.is_closed && state.entries.is_empty()) {
            match state.schedule.first().copied() {
                Some((due, id)) if due <= Instant::now() => {
                    state.schedule.pop_first();
                    state.free_threads -= 1;
                    self.run(&mut state, id);
                    state.free_threads += 1;
                }
                _ if state.free_threads > MOST_FREE => break,
                Some((due, _)) => _ = self.rescheduled.wait_until(&mut state, due),
                None => self.rescheduled.wait(&mut state),
            }
        }
        state.free_threads -= 1;
        self.rescheduled.notify_all();
    }

    /// Gives a sink one batch, and then schedules or removes it.
    fn run(self: &Arc<Self>, state: &mut MutexGuard<'_, State>, id: SinkId) {
        let needs_help = state.free_threads == 0;
        let Some(entry) = state.entries.get_mut(&id) else {
            return;
        };
        let Some((mut sink, mut buffer)) = entry.sink.take() else {
            return;
        };
        (entry.due, entry.last_run) = (None, Instant::now());
        let (subscription, is_last) = (Arc::clone(&entry.subscription), entry.is_finishing);

        let kept = MutexGuard::unlocked(state, move || {
            if needs_help {
                // Without another thread, the other sinks wait for this one.
                let _ = self.add_thread(HELP_AFTER);
            }
            let activity = survive(|| self.collect(&subscription, &mut sink, &mut buffer));
            buffer.clear();
            let activity = activity.unwrap_or(Activity::Busy);
            if is_last || activity == Activity::Over {
                survive(|| drop(sink));
                return None;
            }
            Some((sink, buffer, activity))
        });

        if let Some((sink, buffer, activity)) = kept
            && let Some(entry) = state.entries.get_mut(&id)
        {
            entry.sink = Some((sink, buffer));
            if let Some(due) = entry.due {
                state.schedule(id, due);
            }
            if activity == Activity::Busy {
                self.schedule_next(state, id);
            }
        } else {
            let entry = state.entries.remove(&id);
            self.removed.notify_all();
            // This may be the last hold on the profiler, whose events the driver then destroys.
            MutexGuard::unlocked(state, || {
                let _pass = self.gate.enter();
                survive(|| drop(entry));
            });
        }
    }

    fn collect(
        &self,
        subscription: &Subscription,
        sink: &mut Sink,
        buffer: &mut VecDeque<Record>,
    ) -> Activity {
        let pass = self.gate.enter();
        subscription.read_back();
        drop(pass);
        subscription.take(buffer);
        if survive(|| sink(buffer.make_contiguous())).is_some() {
            subscription.note_handled(buffer.len());
        }
        match subscription.activity() {
            // While records keep coming, polling costs the program less than being woken by it.
            Activity::Idle if !buffer.is_empty() => Activity::Busy,
            activity => activity,
        }
    }
}
