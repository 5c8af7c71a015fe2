use std::thread;

use gputick_core::{Context, EventOptions, Result, Stream, TimingEvent};
use gputick_mock::{Config, Kernel, Time};

use crate::{mark, micros, millis, open, time};

#[test]
fn the_cuda_preset_has_the_figures_of_an_h100() -> Result<()> {
    let (simulator, context, stream) = open(Config::cuda());
    let event = context.create_event(EventOptions::TIMED)?;
    let before = simulator.now();
    stream.record(&event)?;
    assert_eq!((simulator.now() - before).as_nanos(), 900);
    event.wait()?;
    assert!((5_500..=6_500).contains(&(simulator.now() - before).as_nanos()));

    let gate = stream.gate(millis(1))?;
    let start = mark(&stream)?;
    stream.launch(micros(10))?;
    let end = mark(&stream)?;
    simulator.advance(micros(10));
    drop(gate);
    end.wait()?;
    assert!(end.elapsed_since(&start)?.as_nanos().abs_diff(13_100) < 60);
    Ok(())
}

#[test]
fn one_seed_repeats_a_run_and_another_does_not() {
    let run = |seed| {
        let (_, _, stream) = open(Config {
            seed,
            ..Config::cuda()
        });
        [(); 20].map(|()| stream.launch(micros(1)).unwrap().interval())
    };
    assert_eq!(run(1), run(1));
    assert_ne!(run(1), run(2));
}

#[test]
fn streams_overlap_unless_they_share_a_hardware_queue() -> Result<()> {
    let (_, context, first) = open(Config {
        hardware_queues: 2,
        ..Config::ideal()
    });
    let [second, third] = [context.create_stream()?, context.create_stream()?];
    let long = first.launch(millis(20))?;
    assert_eq!(mark(&second)?.true_time(), Some(long.start()));
    assert_eq!(mark(&third)?.true_time(), Some(long.end()));
    Ok(())
}

#[test]
fn the_null_stream_is_ordered_with_blocking_streams_alone() -> Result<()> {
    let (_, context, free) = open(Config::ideal());
    let (null, per_thread) = (context.null_stream(), context.per_thread_stream());
    let apart = free.launch(millis(100))?;
    // The stream is gone before its work is.
    let first = context.create_blocking_stream()?.launch(millis(20))?;
    let second = null.launch(millis(1))?;
    let third = per_thread.launch(millis(1))?;
    assert_eq!((first.end(), second.end()), (second.start(), third.start()));
    assert!(third.end() < apart.end());
    assert_eq!(free.launch(millis(1))?.start(), apart.end());
    Ok(())
}

#[test]
fn each_thread_has_its_own_per_thread_stream() -> Result<()> {
    let (_, context, _) = open(Config::ideal());
    let stream = context.per_thread_stream();
    let ours = stream.launch(millis(1))?;
    let theirs = thread::scope(|scope| scope.spawn(|| stream.launch(millis(1))).join().unwrap())?;
    assert_eq!(ours.start(), theirs.start());
    assert_eq!(stream.launch(millis(1))?.start(), ours.end());
    Ok(())
}

#[test]
fn a_wait_crosses_devices_and_keeps_the_recording_that_it_was_given() -> Result<()> {
    let (simulator, _, stream) = open(Config::ideal());
    let other = simulator.context(1)?.create_stream()?;
    let cause = stream.launch(millis(5))?;
    let event = mark(&stream)?;
    other.wait_event(&event)?;
    stream.launch(millis(50))?;
    stream.record(&event)?;
    drop(event);
    assert_eq!(other.launch(millis(1))?.start(), cause.end());
    Ok(())
}

#[test]
fn polling_ends_even_when_calls_are_free() -> Result<()> {
    let (simulator, _, stream) = open(Config::ideal());
    let work = stream.launch(micros(10))?;
    let event = mark(&stream)?;
    assert!((0..1000).any(|_| event.query().unwrap()));
    assert_eq!(simulator.now(), work.end());
    Ok(())
}

#[test]
fn speed_changes_later_work_but_not_a_spin() -> Result<()> {
    let (simulator, _, stream) = open(Config::ideal());
    let earlier = stream.launch(micros(10))?;
    simulator.set_speed(0, 0.5);
    assert_eq!(earlier.duration(), micros(10));
    assert_eq!(stream.launch(micros(10))?.duration(), micros(20));
    assert_eq!(time(&stream, || stream.spin(micros(10)))?, 10_000);
    Ok(())
}

#[test]
fn a_buffer_is_warm_until_it_is_flushed_or_crowded_out() -> Result<()> {
    let (_, _, stream) = open(Config::ideal());
    let read = |buffer, bytes| {
        stream
            .launch(Kernel::Read { buffer, bytes })
            .unwrap()
            .duration()
    };
    let (cold, warm) = (micros(10), micros(5));
    assert_eq!([read(1, 30_000_000), read(1, 30_000_000)], [cold, warm]);
    stream.flush_l2()?;
    assert_eq!([1, 2, 1].map(|buffer| read(buffer, 30_000_000)), [cold; 3]);
    assert_eq!([read(3, 60_000_000), read(3, 60_000_000)], [2 * cold; 2]);
    Ok(())
}

#[test]
fn in_real_time_a_wait_blocks_until_another_thread_opens_the_gate() -> Result<()> {
    let (simulator, _, stream) = open(Config {
        time: Time::Real,
        ..Config::cuda()
    });
    let gate = stream.gate(millis(60_000))?;
    let work = stream.launch(millis(5))?;
    let opener = thread::spawn(move || {
        thread::sleep(millis(5));
        gate.open();
        gate.timed_out()
    });
    stream.synchronize()?;
    assert!(simulator.now() >= work.end());
    assert!(!opener.join().unwrap());
    Ok(())
}
