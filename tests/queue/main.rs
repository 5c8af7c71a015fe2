//! Queues and events, checked against the simulator's true times and call counts.
//!
//! What holds on any backend is in the conformance suite.

#![cfg(feature = "mock")]

mod batching;
mod captures;
mod events;
mod faults;
mod graphs;
mod host;
mod memory;
mod placement;
mod rig;
mod sharing;
mod spy;
mod streams;
mod threads;
