use std::thread;

use gputick::{
    AnyContext, Context, ErrorKind, EventOptions, Profiler, Result, Stream, TimingEvent,
};

use super::{Driver, open};
use crate::fixture::{at_least, kind, micros, millis, records};
use crate::service::timed_spin;
use crate::vendor;

#[test]
#[ignore = "needs the simulated driver"]
fn spans_on_two_gpus_lie_on_one_timeline_within_their_bounds() -> Result<()> {
    let contexts = [open(0)?, open(1)?];
    let driver = Driver::of(&contexts[0]);
    let profiler = Profiler::new(&contexts[0])?;
    profiler.add_context(&contexts[1])?;
    let streams = [contexts[0].create_stream()?, contexts[1].create_stream()?];
    let tracks = [
        profiler.track("a", &streams[0])?,
        profiler.track("b", &streams[1])?,
    ];

    let mut truths = Vec::new();
    for round in 0..40 {
        let (here, there) = (round % 2, 1 - round % 2);
        let span = tracks[here].span("in turn");
        let start = driver.last_marker(&streams[here]);
        streams[here].spin(micros(500))?;
        span.end();
        truths.push((here as u32, start, driver.last_marker(&streams[here])));
        let done = contexts[here].create_event(EventOptions::UNTIMED)?;
        streams[here].record(&done)?;
        streams[there].wait_event(&done)?;
    }
    assert!(truths.is_sorted_by(|earlier, later| earlier.2 <= later.1));

    let records = records(&profiler)?;
    assert_eq!(records.len(), truths.len());
    for (record, (device, start, end)) in records.iter().zip(truths) {
        let timing = record.timing;
        assert_eq!(record.device().ordinal, device);
        for (reported, truth) in [(timing.start, start), (timing.end, end)] {
            assert!(
                (reported - truth).max(truth - reported) <= timing.uncertainty,
                "{timing:?}, {truth:?}"
            );
        }
        let jitter = contexts[0].domain().quirks().jitter;
        let slack = micros(1) + (end - start) / 1000 + 2 * jitter;
        assert!(
            timing.duration().abs_diff(end - start) < slack,
            "{timing:?}"
        );
    }
    Ok(())
}

#[test]
#[ignore = "needs the simulated driver"]
fn events_of_two_gpus_do_not_mix() -> Result<()> {
    let mark = |context: AnyContext| {
        let (stream, event) = (
            context.create_stream()?,
            context.create_event(EventOptions::TIMED)?,
        );
        stream.record(&event)?;
        event.wait().map(|()| (stream, event))
    };
    let ((stream, here), (_, there)) = (mark(open(0)?)?, mark(open(1)?)?);
    assert_eq!(kind(there.elapsed_since(&here)), ErrorKind::WrongContext);
    assert_eq!(kind(stream.record(&there)), ErrorKind::WrongContext);
    assert!(
        there.query()?,
        "a refused record leaves the event as it was"
    );
    Ok(())
}

#[test]
#[ignore = "needs the simulated driver"]
fn timing_on_the_second_gpu_never_touches_the_first() -> Result<()> {
    assert!(gputick::devices()?.len() >= 2);
    let context = open(1)?;
    let driver = Driver::of(&context);
    let (profiler, stream) = (Profiler::new(&context)?, context.create_stream()?);
    timed_spin(&profiler.track("main", &stream)?, &stream, millis(1))?;
    let reader = thread::spawn(move || records(&profiler));
    assert_eq!(reader.join().unwrap()?[0].device().ordinal, 1);
    drop(stream);

    for count in [c"contexts_created", c"events_created", c"device_calls"] {
        assert_eq!(driver.count_on(0, count), 0, "{count:?}");
        assert!(driver.count_on(1, count) > 0, "{count:?}");
    }
    Ok(())
}

#[test]
#[ignore = "needs the simulated driver"]
fn threads_that_work_on_one_gpu_time_the_other_and_stay_where_they_were() -> Result<()> {
    fn elsewhere<T: Send>(home: &AnyContext, step: impl FnOnce() -> T + Send) -> T {
        let checked = || {
            vendor::with_current(home, || {
                let before = vendor::current(home);
                let outcome = step();
                assert_eq!(vendor::current(home), before);
                outcome
            })
        };
        thread::scope(|scope| scope.spawn(checked).join().unwrap())
    }

    for (home, timed) in [(open(0)?, open(1)?), (open(1)?, open(0)?)] {
        let [legacy, _] = vendor::default_streams(&timed);
        for stream in [elsewhere(&home, || timed.create_stream())?, legacy] {
            let profiler = elsewhere(&home, || Profiler::new(&timed))?;
            let track = elsewhere(&home, || profiler.track("main", &stream))?;
            let token = elsewhere(&home, || track.start("shared"));
            elsewhere(&home, || stream.spin(millis(1)))?;
            elsewhere(&home, || token.end());
            let records = elsewhere(&home, || records(&profiler))?;
            assert!(records[0].timing.duration() >= at_least(millis(1)));
            elsewhere(&home, || drop((track, profiler, stream)));
        }
    }
    Ok(())
}

/// Profiles two streams through each of `contexts`, and keeps the profilers.
fn profile_each(contexts: &[AnyContext]) -> Result<Vec<Profiler>> {
    let profile = |context: &AnyContext| {
        let profiler = Profiler::new(context)?;
        for stream in [context.create_stream()?, context.create_stream()?] {
            timed_spin(&profiler.track("main", &stream)?, &stream, micros(10))?;
        }
        assert_eq!(records(&profiler)?.len(), 2);
        Ok(profiler)
    };
    contexts.iter().map(profile).collect()
}

#[test]
#[ignore = "needs the simulated driver"]
fn any_number_of_handles_to_a_gpu_share_one_set_of_base_events() -> Result<()> {
    let handles = (0..40)
        .map(|index| open(index % 2))
        .collect::<Result<Vec<_>>>()?;
    let driver = Driver::of(&handles[0]);
    assert_eq!(driver.count(c"live_events"), 0);
    let profilers = profile_each(&handles)?;
    for device in 0..2 {
        assert_eq!(driver.count_on(device, c"contexts_created"), 1);
        assert_eq!(driver.count_on(device, c"probe_streams"), 1);
        // One is the newest. Older ones wait to be used again, or are kept by a profiler.
        assert!(driver.count_on(device, c"base_events") >= 1);
    }
    drop(profilers);
    for context in &handles[..2] {
        assert_eq!(driver.live_handles(context)?, 0);
    }
    Ok(())
}

#[cfg(feature = "gputick-cuda")]
mod cuda {
    use gputick::cuda::CudaContext;

    use super::*;
    use crate::cuda::create_context;

    #[test]
    #[ignore = "needs the simulated driver"]
    fn each_context_of_a_gpu_has_its_own_set_of_base_events() -> Result<()> {
        let primary = open(0)?;
        let driver = Driver::of(&primary);
        let second = create_context(primary.native()?).unwrap();
        // SAFETY: the context outlives the handle.
        let again = AnyContext::new(unsafe { CudaContext::from_raw(second.as_raw()) }?);
        let handles = [primary, open(0)?, AnyContext::new(second.clone()), again];
        let profilers = profile_each(&handles)?;
        assert_eq!(driver.count_on(0, c"probe_streams"), 2);
        drop(profilers);
        assert_eq!(driver.live_handles(&handles[0])?, 0);
        Ok(())
    }
}
