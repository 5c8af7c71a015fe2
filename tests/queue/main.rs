//! Queues and events, checked against the simulator's true times and call counts.
//!
//! What holds on any backend is in the conformance suite.

#![cfg(feature = "mock")]

mod batching;
mod captures;
#[path = "../hardware/child.rs"]
#[expect(dead_code, reason = "only forking is needed here")]
mod child;
mod drops;
mod events;
mod faults;
mod follow_ups;
mod fork;
mod graphs;
mod host;
mod memory;
mod placement;
mod rig;
mod sharing;
mod spy;
mod streams;
mod threads;
mod timeouts;
