//! The clock and the profiler, checked against the simulator's true times.

#![cfg(feature = "mock")]

mod accounting;
mod back_pressure;
mod callbacks;
mod causes;
#[path = "../hardware/child.rs"]
mod child;
mod clock;
mod collector;
mod delivery;
mod devices;
mod estimates;
mod faults;
mod flight;
mod fork;
mod limits;
mod memory;
mod overlap;
mod paths;
mod placement;
mod probes;
mod promises;
mod rig;
mod sampling;
mod slew;
mod spans;
mod statistics;
