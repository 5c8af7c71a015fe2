//! gputick's four traits, over the simulated driver.

mod context;
mod device;
mod event;
mod graph;
mod stamps;
mod stream;

pub use context::MockContext;
pub use device::MockDevice;
pub use event::MockEvent;
pub use graph::{MockExecutable, MockGraph};
pub use stream::MockStream;
