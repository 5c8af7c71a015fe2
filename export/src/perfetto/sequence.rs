//! Encodes packets, and gives each name a number so that it is written once.

use std::hash::{BuildHasher, RandomState};

use foldhash::HashMap;
use gputick_core::Timestamp;
use prost::Message;

use super::proto::{
    self, Annotated, DebugAnnotation, Declaration, EventPacket, InternedData, InternedString,
    Trace, TracePacketDefaults, TrackDescriptor,
};

/// Past this many names, all are forgotten and written anew as they come.
const MAX_NAMES: usize = 1 << 16;

/// Declares names that are numbered in advance, which spares each span their look-ups.
macro_rules! fixed_names {
    ($(#[$doc:meta])* $set:ident { $($variant:ident = $name:literal,)+ }) => {
        $(#[$doc])*
        #[derive(Clone, Copy)]
        pub(super) enum $set { $($variant,)+ }

        impl $set {
            const NAMES: &[&str] = &[$($name,)+];

            fn iid(self) -> u64 {
                self as u64 + 1
            }
        }
    };
}

fixed_names! {
    /// What a slice shows.
    Category {
        Gpu = "gpu",
        Submit = "submit",
        Dependency = "dependency",
        Starved = "starved",
        Culprit = "culprit",
    }
}

fixed_names! {
    /// The arguments that gputick itself gives.
    Argument {
        Id = "id",
        Parent = "parent",
        Uncertainty = "uncertainty_ns",
        QueueDelay = "queue_delay_ns",
        Duration = "duration_ns",
        HostDuration = "host_duration_ns",
        ProvenWork = "proven_work_ns",
        Replay = "replay",
        MayBeLate = "may_be_late",
        AlsoAfter = "also_after",
        Weight = "weight",
        Simulated = "simulated",
        SharedStart = "shared_start",
        FromEnqueue = "from_enqueue",
    }
}

/// One writer's packets.
pub(super) struct Sequence {
    /// Encoded packets that have not been written out.
    pub(super) bytes: Vec<u8>,
    /// The event that is being put together. It is reused for the sake of its vectors.
    event: Trace<EventPacket>,
    labels: HashMap<Box<str>, u64>,
    keys: HashMap<&'static str, u64>,
    last_id: u64,
}

impl Sequence {
    pub(super) fn new() -> Self {
        // Random ids keep traces apart when they are loaded together.
        let random = RandomState::new().hash_one(std::process::id());
        let mut sequence = Self {
            bytes: Vec::new(),
            event: Trace {
                packet: EventPacket {
                    // The low numbers are those of Perfetto's own service.
                    trusted_packet_sequence_id: random as u32 | 1 << 27,
                    sequence_flags: proto::SEQ_NEEDS_INCREMENTAL_STATE,
                    ..Default::default()
                },
            },
            labels: HashMap::default(),
            keys: HashMap::default(),
            last_id: random >> 1,
        };
        sequence.restart_names();
        sequence
    }

    /// An id for a track or an arrow.
    pub(super) fn new_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    pub(super) fn declare(&mut self, mut packet: Declaration) {
        packet.trusted_packet_sequence_id = self.event.packet.trusted_packet_sequence_id;
        append(&Trace { packet }, &mut self.bytes);
    }

    pub(super) fn declare_track(&mut self, track: TrackDescriptor) {
        self.declare(Declaration {
            track_descriptor: Some(track),
            ..Default::default()
        });
    }

    /// Begins an event, which is encoded when it is [written](Event::write).
    pub(super) fn event(&mut self, track: u64, time: Timestamp) -> Event<'_> {
        self.event.packet.timestamp = time.as_nanos();
        let event = &mut self.event.packet.track_event;
        event.track_uuid = track;
        (event.category_iid, event.name_iid) = (None, None);
        event.debug_annotations.clear();
        event.flow_ids.clear();
        event.terminating_flow_ids.clear();
        Event(self)
    }

    /// The number of an event's name. It holds until this is next called.
    pub(super) fn name(&mut self, label: &str) -> Name {
        if self.labels.len() + self.keys.len() >= MAX_NAMES {
            self.restart_names();
        }
        if let Some(&iid) = self.labels.get(label) {
            return Name(iid);
        }
        let iid = self.labels.len() as u64 + 1;
        self.labels.insert(label.into(), iid);
        self.intern(InternedData {
            event_names: numbered(iid, &[label]),
            ..Default::default()
        });
        Name(iid)
    }

    fn key(&mut self, key: &'static str) -> u64 {
        if let Some(&iid) = self.keys.get(key) {
            return iid;
        }
        let iid = (Argument::NAMES.len() + self.keys.len()) as u64 + 1;
        self.keys.insert(key, iid);
        // Perfetto shows one argument of each name, so a user's must not hide one of ours.
        let prefix = if Argument::NAMES.contains(&key) {
            "value_"
        } else {
            ""
        };
        self.intern(InternedData {
            debug_annotation_names: numbered(iid, &[&format!("{prefix}{key}")]),
            ..Default::default()
        });
        iid
    }

    fn intern(&mut self, names: InternedData) {
        self.declare(Declaration {
            interned_data: Some(names),
            sequence_flags: Some(proto::SEQ_NEEDS_INCREMENTAL_STATE),
            ..Default::default()
        });
    }

    fn restart_names(&mut self) {
        self.labels.clear();
        self.keys.clear();
        self.declare(Declaration {
            sequence_flags: Some(proto::SEQ_INCREMENTAL_STATE_CLEARED),
            trace_packet_defaults: Some(TracePacketDefaults {
                timestamp_clock_id: proto::CLOCK_MONOTONIC,
            }),
            interned_data: Some(InternedData {
                event_categories: numbered(1, Category::NAMES),
                event_names: Vec::new(),
                debug_annotation_names: numbered(1, Argument::NAMES),
            }),
            ..Default::default()
        });
    }
}

/// An event's name, from [`Sequence::name`].
#[derive(Clone, Copy)]
pub(super) struct Name(u64);

/// An event that is being put together.
pub(super) struct Event<'a>(&'a mut Sequence);

impl Event<'_> {
    fn fields(&mut self) -> &mut proto::TrackEvent {
        &mut self.0.event.packet.track_event
    }

    pub(super) fn named(&mut self, category: Category, name: Name) -> &mut Self {
        self.fields().category_iid = Some(category.iid());
        self.fields().name_iid = Some(name.0);
        self
    }

    pub(super) fn argument(&mut self, argument: Argument, value: Annotated) {
        self.annotate(argument.iid(), value);
    }

    pub(super) fn value(&mut self, key: &'static str, value: Annotated) {
        let iid = self.0.key(key);
        self.annotate(iid, value);
    }

    fn annotate(&mut self, name_iid: u64, value: Annotated) {
        self.fields().debug_annotations.push(DebugAnnotation {
            name_iid,
            value: Some(value),
        });
    }

    pub(super) fn arrows_out(&mut self, arrows: &[u64]) -> &mut Self {
        self.fields().flow_ids.extend(arrows);
        self
    }

    pub(super) fn arrows_in(&mut self, arrows: &[u64]) -> &mut Self {
        self.fields().terminating_flow_ids.extend(arrows);
        self
    }

    pub(super) fn write(&mut self, event_type: u32) {
        self.fields().r#type = event_type;
        append(&self.0.event, &mut self.0.bytes);
    }
}

fn append(message: &impl Message, bytes: &mut Vec<u8>) {
    // The only error is a lack of room, and a vector grows.
    let _ = message.encode(bytes);
}

fn numbered(first: u64, names: &[&str]) -> Vec<InternedString> {
    let entry = |(iid, &name): (u64, &&str)| InternedString {
        iid,
        name: name.into(),
    };
    (first..).zip(names).map(entry).collect()
}
