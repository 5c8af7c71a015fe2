//! When GPU work was submitted, started and ended.

pub use gputick_core::*;
