//! What the simulated CUDA and HIP libraries share: gputick-mock's driver, behind C's types.
//!
//! The two vendors' calls differ in little but their names and in what a thread has current, so
//! each library is a table of [`exports!`] over one [`Machine`]. `tests/README.md` says what is
//! simulated and how to use it.

#![expect(
    clippy::missing_errors_doc,
    reason = "each method fails as the vendor's call of the same name does"
)]

mod control;
mod entry;
mod ffi;
mod graph;
mod graph_calls;
mod kernel;
mod machine;
mod memory;
mod module;
mod rocm;
mod stamp;
mod stream;
pub mod thread;

pub use ffi::{Handle, Out, put, put_text};
pub use gputick_core::backend::graph::NodeKind;
pub use gputick_mock::Status;
pub use gputick_mock::driver::Result;
pub use graph::put_list;
pub use machine::{Age, Machine, Vendor};
pub use module::{Declaration, Launch, check_source};
pub use rocm::Callback;
