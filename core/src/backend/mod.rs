//! What a backend implements, and the types that it speaks in.
//!
//! A backend translates: it maps calls and error codes onto [`Device`], [`Context`], [`Stream`]
//! and [`TimingEvent`], and declares its [`Quirks`]. It holds no pooling, retrying or maths.
//!
//! These rules hold for every method of the four traits:
//!
//! - It may be called from any thread, and leaves that thread's current device or context as it
//!   found it.
//! - It does not wait for device work unless its documentation says that it blocks.
//! - It does not panic, and does not break a graph capture on any thread.
//! - In a forked child it fails with [`ErrorKind::Forked`] and makes no driver call; see
//!   [`ClockDomain::is_inherited`]. That goes for `Drop` too.

mod context;
mod device;
mod domain;
mod error;
mod event;
pub mod graph;
mod host;
mod process;
mod stream;
mod time;

pub use context::Context;
pub use device::{Device, DeviceInfo};
pub use domain::{ClockDomain, DomainRegistry, Quirks};
pub use error::{Error, ErrorKind, Result, VendorStatus};
pub use event::{EventOptions, EventState, TimingEvent};
pub use host::{HostClock, SystemClock};
pub use process::{Process, ProcessLocal};
pub use stream::{Gate, Stream};
pub use time::{Elapsed, Timestamp};
