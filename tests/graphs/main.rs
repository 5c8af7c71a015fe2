//! Spans and nodes inside graphs, checked against the simulator's true times.

#![cfg(feature = "mock")]

mod captures;
mod downstream;
mod rig;
mod twins;
