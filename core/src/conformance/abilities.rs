//! A stream's optional abilities. [`timers`](super::timers) checks the length of a spin.

use std::time::Duration;

use super::check::{Check, Outcome, optional};
use super::rig::{HOLD, PATIENCE, Rig, between};
use crate::backend::{Context, Gate, Stream, TimingEvent};

pub(super) fn checks<C: Context>() -> Vec<Check<C>> {
    vec![
        Check::new("gate-open", gate_open),
        Check::new("gate-limit", gate_limit),
        Check::new("flush-l2", flush_l2),
    ]
}

fn gate_open<C: Context>(rig: &Rig<'_, C>) -> Outcome {
    let (stream, event) = (rig.stream()?, rig.event()?);
    let close = || -> Outcome<Box<dyn Gate>> {
        let gate = optional(stream.gate(PATIENCE))?;
        stream.record(&event)?;
        stream.flush()?;
        rig.host().sleep(HOLD / 4);
        ensure!(!event.query()?, "an event passed a closed gate");
        Ok(gate)
    };

    let gate = close()?;
    gate.open();
    gate.open();
    event.wait()?;
    ensure!(!gate.timed_out(), "a gate that was opened timed out");

    let began = rig.now();
    drop(close()?);
    event.wait()?;
    ensure!(
        rig.now() - began < rig.at_least(PATIENCE),
        "dropping a gate did not open it"
    );
    Ok("a gate holds its stream until it is opened or dropped".into())
}

fn gate_limit<C: Context>(rig: &Rig<'_, C>) -> Outcome {
    let stream = rig.stream()?;
    let before = rig.mark(&stream)?;
    let gate = optional(stream.gate(HOLD))?;
    let after = rig.mark(&stream)?;
    rig.poll("passing a gate whose limit had run out", || after.query())?;
    gate.open();
    ensure!(gate.timed_out(), "a gate that timed out does not say so");
    let held = between(&before, &after)?;
    ensure!(
        held >= rig.at_least(HOLD),
        "a gate with a limit of {HOLD:?} gave way after {held:?}"
    );
    Ok("a gate that is never opened gives way at its limit, and says so".into())
}

fn flush_l2<C: Context>(rig: &Rig<'_, C>) -> Outcome {
    let stream = rig.stream()?;
    optional(stream.flush_l2())?;
    let flush = || -> Outcome<Duration> {
        let before = rig.mark(&stream)?;
        stream.flush_l2()?;
        between(&before, &rig.mark_done(&stream)?)
    };
    let took = flush()?.min(flush()?);
    Ok(format!("a flush of the L2 cache completes, in {took:.1?}"))
}
