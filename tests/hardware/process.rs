use std::panic::{AssertUnwindSafe, catch_unwind};

use gputick::{Context, ErrorKind, EventOptions, Result, Stream, TimingEvent};

use crate::fixture::{Gpu, PATIENCE, kind, millis};

#[test]
#[ignore = "needs a GPU"]
fn a_forked_child_is_refused_everything_and_leaves_the_parent_alone() -> Result<()> {
    let gpu = Gpu::open()?;
    let gate = gpu.stream.gate(PATIENCE)?;
    let event = gpu.mark()?;
    // SAFETY: the child calls only gputick and the allocator, and leaves through `_exit`.
    let child = unsafe { libc::fork() };
    if child == 0 {
        let checked = catch_unwind(AssertUnwindSafe(move || {
            let refusals = [
                kind(gputick::default_device()),
                kind(gpu.context.create_stream()),
                kind(gpu.context.create_event(EventOptions::TIMED)),
                kind(gpu.stream.record(&event)),
                kind(gpu.stream.wait_event(&event)),
                kind(gpu.stream.is_capturing()),
                kind(gpu.stream.synchronize()),
                kind(gpu.stream.spin(millis(1))),
                kind(event.query()),
                kind(event.wait()),
                kind(event.elapsed_since(&event)),
            ];
            assert_eq!(refusals, [ErrorKind::Forked; 11]);
            gate.open();
            drop((gate, event, gpu));
        }));
        // SAFETY: the call has no preconditions.
        unsafe { libc::_exit(checked.is_err().into()) };
    }
    let mut status = -1;
    // SAFETY: the output is valid.
    assert_eq!(unsafe { libc::waitpid(child, &raw mut status, 0) }, child);
    assert_eq!(status, 0);
    assert!(!event.query()?, "the child opened its parent's gate");
    gate.open();
    event.wait()
}
