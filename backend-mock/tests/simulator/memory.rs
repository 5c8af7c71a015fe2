use gputick_core::{Context, EventOptions, Result, Stream, TimingEvent};
use gputick_mock::Config;

use crate::{mark, micros, open};

#[test]
fn once_warm_nothing_allocates_however_much_work_is_pending() -> Result<()> {
    let (_, context, stream) = open(Config::cuda());
    let (null, base) = (context.null_stream(), mark(&stream)?);
    let round = || {
        let event = context.create_event(EventOptions::TIMED).unwrap();
        stream.launch(micros(100)).unwrap();
        stream.record(&event).unwrap();
        null.wait_event(&event).unwrap();
        assert!(!stream.is_capturing().unwrap() && !event.query().unwrap());
        assert!(event.elapsed_since(&base).is_err());
    };
    round();
    let allocations = allocation_counter::measure(|| {
        (0..100_000).for_each(|_| round());
        stream.synchronize().unwrap();
    });
    assert_eq!(allocations.count_total, 0);
    Ok(())
}

#[test]
fn gates_batches_and_dropped_streams_leave_nothing_behind() {
    let (_, context, _) = open(Config::batching());
    let round = || {
        let stream = context.create_stream().unwrap();
        let gate = stream.gate(micros(100)).unwrap();
        stream.launch(micros(1)).unwrap();
        drop((stream, gate));
        context.synchronize().unwrap();
    };
    (0..100).for_each(|_| round());
    let allocations = allocation_counter::measure(|| (0..10_000).for_each(|_| round()));
    assert_eq!(allocations.bytes_current, 0);
}
