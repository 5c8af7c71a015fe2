//! Spans and nodes inside graphs, checked against the simulator's true times.

#![cfg(feature = "mock")]

mod captures;
mod downstream;
mod random;
mod rig;
mod twins;
