//! The GPU backends on real hardware. Without one, every test here is ignored.
//!
//! `cargo test --release --features cuda-dynamic --test hardware -- --ignored` runs them on this machine,
//! and `tests/gpu/bundle.sh` packs them for another. `GPUTICK_BACKEND` chooses the device.

mod abilities;
mod bench;
mod captures;
mod child;
mod conformance;
#[cfg(feature = "gputick-cuda")]
mod cuda;
#[cfg(feature = "cudarc")]
mod cudarc;
#[cfg(feature = "cuda")]
mod cust;
mod events;
mod fixture;
mod graph;
#[cfg(feature = "gputick-hip")]
mod hip;
mod kernels;
mod loading;
mod process;
mod queues;
mod replays;
mod service;
mod simulated;
mod spans;
mod vendor;
