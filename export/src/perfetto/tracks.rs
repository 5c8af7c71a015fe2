//! The tree of tracks: the process, its threads, its devices and their streams.

use std::collections::VecDeque;
use std::hash::{BuildHasher, Hash, RandomState};
use std::ops::Range;
use std::sync::LazyLock;

use foldhash::{HashMap, HashSet};
use gputick_core::profiler::HostThread;
use gputick_core::{DeviceInfo, Timestamp};

use super::proto::{ProcessDescriptor, ThreadDescriptor, TrackDescriptor};
use super::sequence::Sequence;
use super::starvation::Gaps;
use super::subtrack::{Slice, Subtrack};
use crate::Entry;
use crate::process::executable_name;

// These bound the writer's memory. What it forgets it declares again, so nothing is lost.
const MAX_THREADS: usize = 1 << 12;
const MAX_STREAMS: usize = 1 << 12;
const MAX_SUBTRACKS: usize = 1 << 10;
/// The children that a stream's first subtrack remembers. Each further subtrack remembers fewer.
const FIRST_SUBTRACK_MEMORY: usize = 1 << 12;

pub(super) struct Tracks {
    pid: u32,
    threads: HashSet<HostThread>,
    devices: Vec<Device>,
}

struct Device {
    key: (&'static str, u32),
    uuid: u64,
    streams: HashMap<Box<str>, Stream>,
}

impl Device {
    fn stream(&mut self, name: &str) -> &mut Stream {
        if !self.streams.contains_key(name) {
            if self.streams.len() > MAX_STREAMS {
                self.streams.clear();
            }
            self.streams.insert(name.into(), Stream::default());
        }
        self.streams.get_mut(name).expect("it was just added")
    }
}

#[derive(Default)]
struct Stream {
    subtracks: VecDeque<Subtrack>,
    gaps: Gaps,
    /// The track that shows the gaps, once there have been any.
    gaps_uuid: Option<u64>,
}

impl Tracks {
    pub(super) fn new(sequence: &mut Sequence) -> Self {
        let tracks = Self {
            pid: std::process::id(),
            threads: HashSet::default(),
            devices: Vec::new(),
        };
        sequence.declare_track(TrackDescriptor {
            uuid: tracks.uuid(()),
            process: Some(ProcessDescriptor {
                pid: tracks.pid,
                process_name: executable_name(),
            }),
            ..Default::default()
        });
        tracks
    }

    /// The same in each of this process's traces, and in no other's, even one with the same pid.
    fn uuid(&self, key: impl Hash) -> u64 {
        static HASHER: LazyLock<foldhash::quality::FixedState> = LazyLock::new(|| {
            foldhash::quality::FixedState::with_seed(RandomState::new().hash_one(()))
        });
        HASHER.hash_one((self.pid, key))
    }

    pub(super) fn thread(&mut self, thread: &HostThread, sequence: &mut Sequence) -> u64 {
        let uuid = self.uuid(thread.id());
        if !self.threads.contains(thread) {
            if self.threads.len() == MAX_THREADS {
                self.threads.clear();
            }
            self.threads.insert(*thread);
            sequence.declare_track(TrackDescriptor {
                uuid,
                thread: Some(ThreadDescriptor {
                    pid: self.pid,
                    tid: thread.id(),
                    thread_name: thread.name().map(Into::into),
                }),
                ..Default::default()
            });
        }
        uuid
    }

    /// Finds a track on which `work` will show rightly.
    pub(super) fn place(&mut self, work: &Entry<'_>, slice: Slice, sequence: &mut Sequence) -> u64 {
        let device = self.device(work.device, sequence);
        let parent_uuid = Some(device.uuid);
        let subtracks = &mut device.stream(work.track).subtracks;
        if let Some(uuid) = subtracks
            .iter_mut()
            .find_map(|subtrack| subtrack.try_add(slice).then_some(subtrack.uuid))
        {
            return uuid;
        }

        if subtracks.len() == MAX_SUBTRACKS {
            subtracks.pop_front();
        }
        let uuid = sequence.new_id();
        let mut subtrack = Subtrack::new(uuid, FIRST_SUBTRACK_MEMORY / (subtracks.len() + 1));
        subtrack.try_add(slice);
        subtracks.push_back(subtrack);
        sequence.declare_track(TrackDescriptor {
            uuid,
            name: Some(work.track.into()),
            parent_uuid,
            ..Default::default()
        });
        uuid
    }

    /// The new gaps in proven work within `work`, and the track for them.
    pub(super) fn gaps(
        &mut self,
        work: &Entry<'_>,
        sequence: &mut Sequence,
    ) -> Option<(u64, Vec<Range<Timestamp>>)> {
        // Times that are placed from their enqueuing cannot show that a marker had to wait.
        let progress = work.progress.filter(|_| !work.timing.from_enqueue)?;
        let device = self.device(work.device, sequence);
        let parent_uuid = Some(device.uuid);
        let stream = device.stream(work.track);
        let gaps = Some(stream.gaps.add(work.timing, &progress)).filter(|it| !it.is_empty())?;
        let uuid = stream.gaps_uuid.get_or_insert_with(|| {
            let uuid = sequence.new_id();
            sequence.declare_track(TrackDescriptor {
                uuid,
                name: Some(format!("{}: may have starved", work.track)),
                parent_uuid,
                ..Default::default()
            });
            uuid
        });
        Some((*uuid, gaps))
    }

    pub(super) fn culprits(&self, sequence: &mut Sequence) -> u64 {
        let uuid = self.uuid("culprits");
        sequence.declare_track(TrackDescriptor {
            uuid,
            name: Some("culprits".into()),
            parent_uuid: Some(self.uuid(())),
            ..Default::default()
        });
        uuid
    }

    fn device(&mut self, info: &DeviceInfo, sequence: &mut Sequence) -> &mut Device {
        let key = (info.backend, info.ordinal);
        let known = self.devices.iter().position(|device| device.key == key);
        let index = known.unwrap_or_else(|| {
            let uuid = self.uuid(key);
            let mark = if info.simulated { " (simulated)" } else { "" };
            sequence.declare_track(TrackDescriptor {
                uuid,
                name: Some(format!("{info}{mark} {}", info.name)),
                parent_uuid: Some(self.uuid(())),
                ..Default::default()
            });
            let streams = HashMap::default();
            self.devices.push(Device { key, uuid, streams });
            self.devices.len() - 1
        });
        &mut self.devices[index]
    }
}
