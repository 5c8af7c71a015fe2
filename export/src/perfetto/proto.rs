//! The few messages and fields of Perfetto's schema that a trace needs, under their names there.

use std::fmt::Debug;

use prost::{Message, Oneof};

pub(super) const CLOCK_REALTIME: u32 = 1;
pub(super) const CLOCK_MONOTONIC: u32 = 3;
#[cfg(target_os = "linux")]
pub(super) const CLOCK_BOOTTIME: u32 = 6;

pub(super) const SEQ_INCREMENTAL_STATE_CLEARED: u32 = 1;
pub(super) const SEQ_NEEDS_INCREMENTAL_STATE: u32 = 2;

pub(super) const TYPE_SLICE_BEGIN: u32 = 1;
pub(super) const TYPE_SLICE_END: u32 = 2;
pub(super) const TYPE_INSTANT: u32 = 3;

/// A whole file is one `Trace`, and two that are joined end to end are one too.
#[derive(Message)]
pub(super) struct Trace<P: Message + Debug + Default> {
    #[prost(message, required, tag = "1")]
    pub(super) packet: P,
}

/// A `TracePacket` that declares something.
#[derive(Message)]
pub(super) struct Declaration {
    #[prost(message, optional, tag = "6")]
    pub(super) clock_snapshot: Option<ClockSnapshot>,
    #[prost(uint32, required, tag = "10")]
    pub(super) trusted_packet_sequence_id: u32,
    #[prost(message, optional, tag = "12")]
    pub(super) interned_data: Option<InternedData>,
    #[prost(uint32, optional, tag = "13")]
    pub(super) sequence_flags: Option<u32>,
    #[prost(message, optional, tag = "59")]
    pub(super) trace_packet_defaults: Option<TracePacketDefaults>,
    #[prost(message, optional, tag = "60")]
    pub(super) track_descriptor: Option<TrackDescriptor>,
}

/// A `TracePacket` that holds an event.
#[derive(Message)]
pub(super) struct EventPacket {
    #[prost(uint64, required, tag = "8")]
    pub(super) timestamp: u64,
    #[prost(uint32, required, tag = "10")]
    pub(super) trusted_packet_sequence_id: u32,
    #[prost(message, required, tag = "11")]
    pub(super) track_event: TrackEvent,
    #[prost(uint32, required, tag = "13")]
    pub(super) sequence_flags: u32,
}

#[derive(Message)]
pub(super) struct ClockSnapshot {
    #[prost(message, repeated, tag = "1")]
    pub(super) clocks: Vec<Clock>,
    #[prost(uint32, required, tag = "2")]
    pub(super) primary_trace_clock: u32,
}

#[derive(Message)]
pub(super) struct Clock {
    #[prost(uint32, required, tag = "1")]
    pub(super) clock_id: u32,
    #[prost(uint64, required, tag = "2")]
    pub(super) timestamp: u64,
}

#[derive(Message)]
pub(super) struct TracePacketDefaults {
    #[prost(uint32, required, tag = "58")]
    pub(super) timestamp_clock_id: u32,
}

#[derive(Message)]
pub(super) struct InternedData {
    #[prost(message, repeated, tag = "1")]
    pub(super) event_categories: Vec<InternedString>,
    #[prost(message, repeated, tag = "2")]
    pub(super) event_names: Vec<InternedString>,
    #[prost(message, repeated, tag = "3")]
    pub(super) debug_annotation_names: Vec<InternedString>,
}

/// `EventCategory`, `EventName` and `DebugAnnotationName`, which have one layout.
#[derive(Message)]
pub(super) struct InternedString {
    #[prost(uint64, required, tag = "1")]
    pub(super) iid: u64,
    #[prost(string, required, tag = "2")]
    pub(super) name: String,
}

#[derive(Message)]
pub(super) struct TrackDescriptor {
    #[prost(uint64, required, tag = "1")]
    pub(super) uuid: u64,
    #[prost(string, optional, tag = "2")]
    pub(super) name: Option<String>,
    #[prost(message, optional, tag = "3")]
    pub(super) process: Option<ProcessDescriptor>,
    #[prost(message, optional, tag = "4")]
    pub(super) thread: Option<ThreadDescriptor>,
    #[prost(uint64, optional, tag = "5")]
    pub(super) parent_uuid: Option<u64>,
}

#[derive(Message)]
pub(super) struct ProcessDescriptor {
    #[prost(uint32, required, tag = "1")]
    pub(super) pid: u32,
    #[prost(string, optional, tag = "6")]
    pub(super) process_name: Option<String>,
}

#[derive(Message)]
pub(super) struct ThreadDescriptor {
    #[prost(uint32, required, tag = "1")]
    pub(super) pid: u32,
    #[prost(uint32, required, tag = "2")]
    pub(super) tid: u32,
    #[prost(string, optional, tag = "5")]
    pub(super) thread_name: Option<String>,
}

#[derive(Message)]
pub(super) struct TrackEvent {
    #[prost(uint64, optional, tag = "3")]
    pub(super) category_iid: Option<u64>,
    #[prost(message, repeated, tag = "4")]
    pub(super) debug_annotations: Vec<DebugAnnotation>,
    #[prost(uint32, required, tag = "9")]
    pub(super) r#type: u32,
    #[prost(uint64, optional, tag = "10")]
    pub(super) name_iid: Option<u64>,
    #[prost(uint64, required, tag = "11")]
    pub(super) track_uuid: u64,
    #[prost(fixed64, repeated, packed = "false", tag = "47")]
    pub(super) flow_ids: Vec<u64>,
    #[prost(fixed64, repeated, packed = "false", tag = "48")]
    pub(super) terminating_flow_ids: Vec<u64>,
}

#[derive(Message)]
pub(super) struct DebugAnnotation {
    #[prost(uint64, required, tag = "1")]
    pub(super) name_iid: u64,
    #[prost(oneof = "Annotated", tags = "2, 3, 4, 5, 6")]
    pub(super) value: Option<Annotated>,
}

#[derive(Oneof)]
pub(super) enum Annotated {
    #[prost(bool, tag = "2")]
    Bool(bool),
    #[prost(uint64, tag = "3")]
    Uint(u64),
    #[prost(int64, tag = "4")]
    Int(i64),
    #[prost(double, tag = "5")]
    Double(f64),
    #[prost(string, tag = "6")]
    String(String),
}
