use std::sync::Arc;

use gputick_core::{Clock, Context, ErrorKind, EventOptions, Profiler, Result, Stream};
use gputick_mock::driver::Reading;
use gputick_mock::{CaptureMode, Config, Counts, Resolution, Simulator, Status};

use crate::{kind, mark, micros, millis, open, time};

#[test]
fn a_clock_domain_is_a_context_on_cuda_and_a_device_on_hip() -> Result<()> {
    for (config, domains) in [(Config::cuda(), 2), (Config::hip(), 1)] {
        let simulator = Simulator::new(config);
        let device = &simulator.devices()[1];
        let contexts = [
            simulator.context(1)?,
            simulator.context(1)?,
            device.create_context()?,
        ];
        assert!(Arc::ptr_eq(contexts[0].domain(), contexts[1].domain()));
        let _clocks = contexts.iter().map(Clock::of).collect::<Result<Vec<_>>>()?;
        let probes = simulator.probes(1);
        assert!(
            probes.streams == domains && probes.events >= domains,
            "{probes:?}"
        );
        assert_eq!(simulator.device_counts(0), Counts::default());
        assert_eq!(kind(simulator.device(2)), ErrorKind::NoDevice);
    }
    Ok(())
}

#[test]
fn early_hip_has_its_oddities_below_the_backend() -> Result<()> {
    let (simulator, context, stream) = open(Config::early_hip());
    let driver = simulator.driver();
    for options in [EventOptions::UNTIMED, EventOptions::MARKER] {
        assert_eq!(
            driver.create_event(context.raw(), options),
            Err(Status::INVALID_VALUE)
        );
    }
    let blank = context.create_event(EventOptions::UNTIMED)?;
    assert_eq!(
        driver.elapsed(blank.raw(), blank.raw()),
        Ok(Reading::Millis(0.0))
    );

    let work = stream.launch(millis(20))?;
    let event = mark(&context.null_stream())?;
    assert_eq!(
        (simulator.now(), event.true_time()),
        (work.end(), Some(work.end()))
    );
    let query = || driver.query_event(event.raw(), CaptureMode::Global);
    assert_eq!(query(), Err(Status::NOT_READY));
    assert!(driver.elapsed(event.raw(), event.raw()).is_ok());
    assert_eq!(query(), Ok(()));
    Ok(())
}

#[test]
fn a_frequency_of_zero_is_an_error() {
    let resolution = Resolution::Ticks { hertz: 0 };
    let (_, _, stream) = open(Config {
        resolution,
        ..Config::early_hip()
    });
    assert_eq!(kind(time(&stream, || Ok(()))), ErrorKind::InvalidArgument);
}

#[test]
fn a_profiler_reads_the_truth_on_every_preset() -> Result<()> {
    for (name, config) in Config::presets() {
        let tick = config.tick;
        let (_, context, stream) = open(config);
        let profiler = Profiler::new(&context)?;
        let span = profiler.track("main", &stream)?.start("work");
        let start = stream.last_marker().unwrap();
        stream.spin(micros(100))?;
        span.end();
        let (timing, end) = (
            profiler.wait(millis(10))?[0].timing,
            stream.last_marker().unwrap(),
        );
        assert!(
            timing.duration().abs_diff(end.end() - start.end()) <= 2 * tick,
            "{name}"
        );
        let error = (timing.end - end.end()).max(end.end() - timing.end);
        assert!(error <= timing.uncertainty, "{name}");
    }
    Ok(())
}
