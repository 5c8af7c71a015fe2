//! Gates and batches, which keep work's times unknown for a while.

use gputick_core::{Context, ErrorKind, Result, Stream, TimingEvent};
use gputick_mock::{Abilities, Call, Config};

use crate::{kind, mark, micros, millis, open};

#[test]
fn a_gate_holds_its_hardware_queue_and_its_dependents_until_it_opens() -> Result<()> {
    let (simulator, context, stream) = open(Config {
        hardware_queues: 1,
        ..Config::ideal()
    });
    let (neighbour, dependent) = (
        context.create_stream()?,
        simulator.context(1)?.create_stream()?,
    );
    let gate = stream.gate(millis(100))?;
    let first = stream.launch(micros(10))?;
    dependent.wait_event(&mark(&stream)?)?;
    let held = [neighbour.launch(micros(10))?, dependent.launch(micros(10))?];
    simulator.advance(millis(1));
    assert!(first.interval().is_none() && held.iter().all(|work| work.interval().is_none()));

    gate.open();
    assert_eq!(first.start(), simulator.now());
    assert_eq!(held.map(|work| work.start()), [first.end(); 2]);
    simulator.advance(millis(200));
    assert!(!gate.timed_out());
    Ok(())
}

#[test]
fn a_limit_runs_from_when_the_stream_reaches_the_gate() -> Result<()> {
    let (simulator, _, stream) = open(Config::ideal());
    let before = stream.launch(millis(50))?;
    let gates = [stream.gate(millis(10))?, stream.gate(millis(20))?];
    let after = stream.launch(micros(1))?;
    stream.synchronize()?;
    assert_eq!(
        (after.start(), simulator.now()),
        (before.end() + millis(30), after.end())
    );
    assert!(gates.iter().all(|gate| gate.timed_out()));
    Ok(())
}

#[test]
fn enqueueing_past_the_queue_depth_blocks_until_the_gate_runs_out() -> Result<()> {
    let (_, _, stream) = open(Config {
        queue_depth: 8,
        ..Config::cuda()
    });
    let gate = stream.gate(millis(10))?;
    (0..8).try_for_each(|_| stream.spin(micros(1)))?;
    assert!(!gate.timed_out());
    stream.spin(micros(1))?;
    assert!(gate.timed_out());
    Ok(())
}

#[test]
fn abilities_can_be_switched_off() {
    let (_, _, stream) = open(Config {
        abilities: Abilities::NONE,
        ..Config::cuda()
    });
    let outcomes = [
        stream.spin(micros(1)),
        stream.gate(micros(1)).map(drop),
        stream.flush_l2(),
    ];
    assert_eq!(outcomes.map(kind), [ErrorKind::Unsupported; 3]);
}

#[test]
fn a_batch_runs_only_once_it_is_flushed_or_waited_for() -> Result<()> {
    let (simulator, context, stream) = open(Config::batching());
    let other = context.create_stream()?;
    let cause = stream.launch(micros(10))?;
    let event = mark(&stream)?;
    other.wait_event(&event)?;
    let effect = other.launch(micros(10))?;
    simulator.advance(millis(1));
    assert!(!event.query()?);
    assert_eq!(
        kind(other.synchronize()),
        ErrorKind::TimedOut,
        "it could never end"
    );

    let flushed = simulator.now();
    stream.flush()?;
    assert!(flushed < cause.start() && cause.end() < effect.start());
    mark(&other)?.wait()?;
    assert_eq!(simulator.counts().calls(Call::Flush), 1);
    Ok(())
}
