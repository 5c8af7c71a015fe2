//! A forked child is refused on any backend, with nothing for the backend to arrange.

use std::sync::Arc;
use std::time::Duration;

use gputick::backend::ProcessLocal;
use gputick::mock::Simulator;
use gputick::{Clock, Context, ErrorKind, Profiler, Result, Stream};

use crate::child::in_a_fork;

#[test]
fn a_child_is_refused_the_mock_and_the_parent_goes_on() -> Result<()> {
    let sim = Simulator::default();
    let context = sim.context(0)?;
    let stream = context.create_stream()?;
    let profiler = Profiler::new(&context)?;
    profiler.track("main", &stream)?.span("before").end();
    let patience = Duration::from_secs(60);

    let status = in_a_fork(|| {
        let refusals = [
            sim.context(0).map(drop),
            context.create_stream().map(drop),
            stream.synchronize(),
            Clock::of(&context).map(drop),
            profiler.wait(patience).map(drop),
        ];
        for refusal in refusals {
            assert_eq!(refusal.unwrap_err().kind(), ErrorKind::Forked);
        }
        Simulator::default().context(0).unwrap();
    });
    assert_eq!(status, 0);
    assert_eq!(profiler.wait(patience)?.len(), 1);
    Ok(())
}

#[test]
fn a_child_neither_uses_nor_drops_a_process_local_value() {
    let value = Arc::new(());
    let mut local = Some(ProcessLocal::new(Arc::clone(&value)));
    let status = in_a_fork(|| {
        let refusal = local.take().unwrap().get("use it").map(drop);
        assert_eq!(refusal.unwrap_err().kind(), ErrorKind::Forked);
        assert_eq!(Arc::strong_count(&value), 2);
    });
    assert_eq!(status, 0);
    assert!(local.take().unwrap().get("use it").is_ok());
    assert_eq!(Arc::strong_count(&value), 1);
}
