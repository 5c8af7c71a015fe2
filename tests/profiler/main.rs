//! The clock and the profiler, checked against the simulator's true times.

#![cfg(feature = "mock")]

mod back_pressure;
mod callbacks;
#[path = "../hardware/child.rs"]
#[expect(dead_code, reason = "only forking is needed here")]
mod child;
mod clock;
mod collector;
mod devices;
mod faults;
mod fork;
mod limits;
mod memory;
mod placement;
mod probes;
mod promises;
mod rig;
mod sampling;
mod slew;
mod spans;
mod statistics;
