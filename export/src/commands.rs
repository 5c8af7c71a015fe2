//! Gathers queues' commands for the exporters, as a profiler gathers spans.

use std::any::Any;
use std::fmt;
use std::sync::{Arc, Weak};

use foldhash::{HashMap, HashSet};
use gputick_core::backend::Process;
use gputick_core::profiler::Counts;
use gputick_core::queue::{
    Activity, ActivityKind, Event, EventInfo, EventKind, Observer, QueueInfo,
};
use gputick_core::{DeviceInfo, ErrorKind, Timing};
use parking_lot::Mutex;

use crate::{Entry, Export, Kind};

type Attachment = Box<dyn Any + Send + Sync>;
type Hook = Arc<dyn Fn() -> Option<Attachment> + Send + Sync>;

/// Watches queues, and delivers their commands as they finish.
///
/// ```
/// # use std::time::Duration;
/// # use gputick_core::Queue;
/// use gputick_export::CommandLog;
///
/// # let context = gputick_mock::Simulator::default().context(0)?;
/// let log = CommandLog::new();
/// let queue = Queue::builder(&context).profiling(true).observer(log.observer()).build()?;
/// queue.command("upload").submit(|stream| stream.launch(Duration::from_micros(80)))?;
/// queue.wait()?;
///
/// let commands = log.collect(); // Any exporter takes these.
/// assert_eq!(commands[0].info.name, "upload");
/// # Ok::<(), gputick_core::Error>(())
/// ```
pub struct CommandLog {
    /// Queues hold this weakly, since its events hold them.
    inbox: Arc<Mutex<Inbox>>,
    /// Oldest first. Its lock makes collections take turns.
    unfinished: Mutex<Vec<Submitted>>,
    hooks: Vec<Hook>,
    limit: u64,
    /// A forked child must leave the inherited locks alone.
    owner: Process,
}

#[derive(Default)]
struct Inbox {
    submitted: Vec<Submitted>,
    counts: Counts,
}

struct Submitted {
    event: Event,
    attachments: Vec<Attachment>,
}

impl CommandLog {
    /// A log that holds up to 131,072 commands that have not been collected.
    pub fn new() -> Self {
        Self::with_limit(1 << 17)
    }

    /// A log that holds up to `limit` commands. Further ones run, and are counted as dropped.
    pub fn with_limit(limit: usize) -> Self {
        Self {
            inbox: Arc::default(),
            unfinished: Mutex::default(),
            hooks: Vec::new(),
            limit: limit as u64,
            owner: Process::current(),
        }
    }

    /// Has each [observer](Self::observer) that is made from now on call `hook` on the submitting
    /// thread, as [a profiler does](gputick_core::profiler::ProfilerBuilder::attach).
    #[must_use]
    pub fn attach<T: Any + Send + Sync>(
        mut self,
        hook: impl Fn() -> Option<T> + Send + Sync + 'static,
    ) -> Self {
        self.hooks.push(Arc::new(move || Some(Box::new(hook()?))));
        self
    }

    /// What to give each queue's builder. A queue that does not profile has only its tags logged.
    pub fn observer(&self) -> impl Observer + use<> {
        Feed {
            inbox: Arc::downgrade(&self.inbox),
            hooks: self.hooks.clone(),
            limit: self.limit,
        }
    }

    /// Delivers the commands that have finished, each after those that it depends on. It never
    /// waits for the device, and a stalled stream holds up only its own commands.
    pub fn collect(&self) -> Vec<CommandRecord> {
        if self.owner.is_inherited() {
            return Vec::new();
        }
        let mut unfinished = self.unfinished.lock();
        unfinished.extend(std::mem::take(&mut self.inbox.lock().submitted));

        let mut sweep = Sweep::default();
        let done: Vec<_> = unfinished.extract_if(.., |it| !sweep.keeps(it)).collect();
        // Dropping a command can run the program's code, so that comes after both locks.
        drop(unfinished);

        let counts = &mut self.inbox.lock().counts;
        *counts += sweep.counts;
        counts.pending -= done.len() as u64;
        sweep.finished
    }

    /// What has become of every command that has an event. One with no times, as in a graph
    /// capture, is skipped.
    pub fn counts(&self) -> Counts {
        if self.owner.is_inherited() {
            return Counts::default();
        }
        self.inbox.lock().counts
    }
}

impl Default for CommandLog {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for CommandLog {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("CommandLog").field(&self.counts()).finish()
    }
}

struct Feed {
    inbox: Weak<Mutex<Inbox>>,
    hooks: Vec<Hook>,
    limit: u64,
}

impl Observer for Feed {
    fn begin(&self, _: &Activity<'_>) {}

    fn end(&self, activity: &Activity<'_>) {
        if activity.kind == ActivityKind::Submit
            && let Some(event) = activity.event
            && let Some(inbox) = self.inbox.upgrade()
        {
            let command = Submitted {
                event: event.clone(),
                attachments: self.hooks.iter().filter_map(|hook| hook()).collect(),
            };
            let mut inbox = inbox.lock();
            inbox.counts.begun += 1;
            if inbox.counts.pending < self.limit {
                inbox.counts.pending += 1;
                inbox.submitted.push(command);
            } else {
                inbox.counts.dropped += 1;
            }
        }
    }
}

/// A queue's id, and the index of one of its streams or `None` for the host.
type StreamKey = (u64, Option<usize>);

/// One pass over the unfinished commands, oldest first.
#[derive(Default)]
struct Sweep {
    finished: Vec<CommandRecord>,
    counts: Counts,
    kept: HashSet<u64>,
    /// A stream runs in order, so the driver is not asked past its first unfinished command.
    stalled: HashSet<StreamKey>,
    tracks: HashMap<StreamKey, Arc<Track>>,
}

impl Sweep {
    /// Returns whether `command` is left for a later pass.
    fn keeps(&mut self, command: &mut Submitted) -> bool {
        let event = &command.event;
        let (Some(info), Some(queue)) = (event.info(), event.queue()) else {
            self.counts.skipped += 1;
            return false;
        };
        // A dependency may have finished since it was asked.
        let is_early = self.stalled.contains(&(queue.id, event.stream_index()))
            || info
                .dependencies
                .iter()
                .any(|id| self.kept.contains(&id.get()));
        let timing = if is_early {
            Ok(None)
        } else {
            event.try_timing()
        };

        let stream = event.stream_index();
        match timing {
            Ok(None) => {
                self.kept.insert(info.id.get());
                if stream.is_some() {
                    self.stalled.insert((queue.id, stream));
                }
                return true;
            }
            Ok(Some(timing)) => {
                let track = self.tracks.entry((queue.id, stream));
                self.counts.delivered += 1;
                self.finished.push(CommandRecord {
                    timing,
                    info: info.clone(),
                    track: Arc::clone(track.or_insert_with(|| Track::new(queue, stream))),
                    attachments: std::mem::take(&mut command.attachments).into(),
                });
            }
            Err(error) => match error.kind() {
                ErrorKind::ProfilingOff | ErrorKind::Captured => self.counts.skipped += 1,
                _ => self.counts.failed += 1,
            },
        }
        false
    }
}

#[derive(Debug)]
struct Track {
    name: String,
    device: DeviceInfo,
}

impl Track {
    fn new(queue: &QueueInfo, stream: Option<usize>) -> Arc<Self> {
        let name = match stream {
            None => format!("{}/host", queue.name),
            Some(_) if queue.in_order => queue.name.to_string(),
            Some(stream) => format!("{}/{stream}", queue.name),
        };
        let device = queue.device.clone();
        Arc::new(Self { name, device })
    }
}

/// A finished command, from a [`CommandLog`].
///
/// Its track is its queue's name, followed by `/0`, `/1` and so on for an out-of-order queue's
/// streams, or by `/host` for work that used no stream.
#[derive(Clone, Debug)]
pub struct CommandRecord {
    /// When it was submitted, started and ended.
    pub timing: Timing,
    /// Its id, name and dependencies.
    pub info: EventInfo,
    track: Arc<Track>,
    attachments: Arc<[Attachment]>,
}

impl Export for CommandRecord {
    fn entry(&self) -> Entry<'_> {
        Entry {
            label: &self.info.name,
            track: &self.track.name,
            device: &self.track.device,
            thread: &self.info.thread,
            timing: &self.timing,
            id: self.info.id.get(),
            kind: Kind::Command {
                dependencies: &self.info.dependencies,
            },
            is_instant: self.info.kind == EventKind::Tag,
            weight: 1.0,
            values: &[],
            inherited_values: &[],
            progress: None,
            replay: None,
        }
    }

    fn attachment<T: Any>(&self) -> Option<&T> {
        self.attachments
            .iter()
            .find_map(|attachment| attachment.downcast_ref())
    }
}
