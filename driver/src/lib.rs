//! What gputick's CUDA and HIP backends share. Programs depend on `gputick`, not on this crate.
//!
//! The two vendors' drivers have nearly the same calls under different names, so devices, contexts,
//! streams, events, memory and modules are written once, here. A backend adds three things:
//!
//! | It writes | Which gives |
//! |---|---|
//! | a [`table!`] | its own names for the shared [`Calls`], and the calls that only it has |
//! | a [`Vendor`] | its quirks: whatever it must do differently |
//! | [`handles!`] | its public types, which implement core's four traits |

#![allow(
    clippy::missing_errors_doc,
    reason = "a call that says no more fails when the driver refuses"
)]

mod abilities;
mod calls;
mod context;
mod device;
mod event;
mod gate;
mod graph;
mod handles;
mod image;
mod launch;
mod library;
mod memory;
mod module;
mod pinned;
mod status;
mod stream;
mod table;
mod vendor;

pub use calls::*;
pub use context::{Entered, GpuContext};
pub use device::{Description, GpuDevice, text};
pub use event::GpuEvent;
pub use graph::{EdgeData, GpuGraph, GraphVendor, LaunchConfig, shared_node_kind};
pub use handles::{OnGpu, Owner};
pub use image::ModuleImage;
pub use launch::LaunchShape;
pub use library::Library;
pub use memory::{DeviceBuffer, HostBuffer};
pub use module::{Kernel, LoadedModule, Module, ModuleVendor};
use pinned::MappedWords;
pub use status::{Status, output, relaxed};
pub use stream::GpuStream;
pub use table::{PassedAs, is_exiting, refuse_calls_at_exit};
pub use vendor::{Vendor, start_once};
