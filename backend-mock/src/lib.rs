//! A deterministic simulator of GPUs and their driver, as a gputick backend.
//!
//! Code that is generic over gputick's traits runs on a [`Simulator`] with no GPU. A test enqueues
//! work of a known length, moves virtual time by hand or by a blocking wait, and compares what its
//! code reports with the truth.
//!
//! ```
//! use std::time::Duration;
//! use gputick_core::{Context, EventOptions, Stream, TimingEvent};
//! use gputick_mock::{Config, Simulator};
//!
//! let simulator = Simulator::new(Config::cuda());
//! let context = simulator.context(0)?;
//! let stream = context.create_stream()?;
//! let done = context.create_event(EventOptions::TIMED)?;
//!
//! let work = stream.launch(Duration::from_secs(3600))?;
//! stream.record(&done)?;
//! assert!(!done.query()?);
//!
//! done.wait()?; // An hour passes at once.
//! assert!(simulator.now() >= work.end());
//! # Ok::<(), gputick_core::Error>(())
//! ```
//!
//! # The model
//!
//! - Each driver call takes the host [some time](Costs), so polling loops make progress.
//! - A command reaches the device a [latency](Delays) after its call.
//! - Streams are dealt round-robin to their device's hardware queues. A queue runs one command at a
//!   time, in order, so a command that waits holds up every stream behind it.
//! - The NULL stream waits for its context's blocking streams, and they wait for it.
//! - Each device has its own clock, with an offset, a drift and a tick.
//! - With one thread and one seed, a run repeats exactly. Threads share one virtual time.
//!
//! Nothing is remembered of finished work, so memory stays flat: the truth lives in the [`Work`]
//! handles that a test keeps. Once warm, only gates, batches and captures allocate.

#![forbid(unsafe_code)]

mod backend;
mod config;
mod counts;
pub mod driver;
mod fault;
mod simulator;
mod work;

pub use backend::{MockContext, MockDevice, MockEvent, MockExecutable, MockGraph, MockStream};
pub use config::{Abilities, Config, Costs, Delays, Dialect, Memory, Resolution, Time};
pub use counts::{Call, Counts, Probes, Tally};
pub use driver::{CaptureMode, Graph, Status};
pub use fault::Fault;
pub use simulator::Simulator;
pub use work::{Interval, Kernel, Work};
