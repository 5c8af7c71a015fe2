use gputick_core::{Context, ErrorKind, Result, Stream, TimingEvent};
use gputick_mock::{Call, Config, Fault, Kernel, Simulator, Status};

use crate::{kind, mark, micros, millis, open, time};

/// Which of ten launches fail, counted from one, with a query before each.
fn failing_launches(fault: Fault) -> Vec<u64> {
    let (simulator, _, stream) = open(Config::cuda());
    let event = mark(&stream).unwrap();
    simulator.inject(fault);
    let fails = |_: &u64| {
        let _ = event.query();
        stream.launch(micros(1)).is_err()
    };
    let failed: Vec<_> = (1..=10).filter(fails).collect();
    let counts = simulator.counts();
    assert_eq!(
        (counts.calls(Call::Launch), counts.kernels),
        (10, 10 - failed.len() as u64)
    );
    failed
}

#[test]
fn a_fault_strikes_the_calls_that_it_is_aimed_at() {
    let launch = Fault::error().on(Call::Launch);
    assert_eq!(failing_launches(Fault::error().nth(4)), [2]);
    assert_eq!(failing_launches(launch), [1]);
    assert_eq!(failing_launches(launch.nth(4).times(2)), [4, 5]);
    assert_eq!(failing_launches(launch.nth(9).forever()), [9, 10]);
    assert_eq!(failing_launches(launch.every(3)), [3, 6, 9]);
    assert!(failing_launches(launch.times(0)).is_empty());
}

#[test]
fn a_status_keeps_its_number_until_faults_are_cleared() {
    let (simulator, context, _) = open(Config::cuda());
    simulator.inject(Fault::status(Status(226)).forever());
    assert_eq!(
        context.create_stream().unwrap_err().vendor().unwrap().code,
        226
    );
    simulator.clear_faults();
    assert!(context.create_stream().is_ok());
    assert_eq!(simulator.faults_struck(), 1);
}

#[test]
fn a_bad_reading_waits_for_a_call_that_would_succeed() -> Result<()> {
    let (simulator, _, stream) = open(Config::cuda());
    for millis in [f32::NAN, f32::INFINITY] {
        simulator.inject(Fault::reading(millis));
        let event = mark(&stream)?;
        assert_eq!(kind(event.elapsed_since(&event)), ErrorKind::NotReady);
        event.wait()?;
        assert_eq!(kind(event.elapsed_since(&event)), ErrorKind::InvalidReading);
    }
    simulator.inject(Fault::reading(-1.0));
    assert_eq!(time(&stream, || Ok(()))?, -1_000_000);
    Ok(())
}

#[test]
fn a_pause_comes_before_or_after_the_effect() -> Result<()> {
    for (fault, delay) in [
        (Fault::pause(millis(5)), 5),
        (Fault::pause_after(millis(5)), 0),
    ] {
        let (simulator, _, stream) = open(Config::ideal());
        let before = simulator.now();
        simulator.inject(fault.on(Call::Record));
        assert_eq!(mark(&stream)?.true_time(), Some(before + millis(delay)));
        assert_eq!(simulator.now(), before + millis(5));
    }
    Ok(())
}

#[test]
fn a_faulting_kernel_ends_its_own_context_when_it_runs() -> Result<()> {
    let (simulator, context, stream) = open(Config::cuda());
    let neighbour = simulator.device(0)?.create_context()?;
    context
        .create_stream()?
        .launch(Kernel::Faulting(millis(50)))?;
    let faulting = stream.launch(Kernel::Faulting(millis(1)))?;
    stream.launch(millis(100))?;
    let event = mark(&stream)?;
    assert!(!event.query()?);
    assert_eq!(kind(event.wait()), ErrorKind::DeviceLost);
    assert_eq!(simulator.now(), faulting.end());
    assert_eq!(kind(context.create_stream()), ErrorKind::DeviceLost);
    neighbour.create_stream()?;

    drop((event, stream, context, neighbour));
    assert_eq!(simulator.counts().live_objects(), 0);
    simulator.context(0)?.create_stream().map(drop)
}

#[test]
fn a_lost_or_destroyed_context_fails_for_good_and_spares_the_other_gpu() -> Result<()> {
    for way in 0..3 {
        let (simulator, context, stream) = open(Config::cuda());
        let (event, spared) = (mark(&stream)?, simulator.context(1)?);
        match way {
            0 => simulator.lose_device(0),
            1 => simulator.inject(Fault::device_lost()),
            _ => context.destroy()?,
        }
        assert_eq!(
            [kind(event.query()), kind(stream.synchronize())],
            [ErrorKind::DeviceLost; 2]
        );
        spared.create_stream()?;
        drop((event, stream, context, spared));
        assert_eq!(
            (simulator.counts().live_objects(), simulator.stale_uses()),
            (0, 0)
        );
    }
    Ok(())
}

#[test]
fn a_destroyed_handle_is_refused_and_counted() -> Result<()> {
    let (simulator, _, stream) = open(Config::cuda());
    let stale = mark(&stream)?.raw();
    let _successor = mark(&stream)?;
    assert_eq!(
        simulator.driver().record(stream.raw()?, stale),
        Err(Status::INVALID_HANDLE)
    );
    assert_eq!(simulator.stale_uses(), 1);
    Ok(())
}

#[test]
#[should_panic = "`hardware_queues` must not be 0"]
fn an_impossible_machine_is_refused() {
    Simulator::new(Config {
        hardware_queues: 0,
        ..Config::cuda()
    });
}
