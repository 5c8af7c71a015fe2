//! No method of a backend breaks a graph capture.

use std::thread;

use gputick::compute::{DeviceBuffer, HostBuffer};
use gputick::{Context, Device, ErrorKind, EventOptions, Result, Stream, TimingEvent};

use crate::fixture::{Gpu, PATIENCE, kind, micros};
use crate::vendor;

fn use_everything(gpu: &Gpu) -> Result<()> {
    let stream = gputick::default_device()?.context()?.create_stream()?;
    let (start, untimed) = (
        gpu.mark()?,
        gpu.context.create_event(EventOptions::UNTIMED)?,
    );
    let gate = gpu.stream.gate(PATIENCE)?;
    let end = gpu.mark()?;
    gpu.stream.record(&untimed)?;
    stream.wait_event(&untimed)?;
    assert!(!end.query()? && !untimed.query()? && !stream.is_capturing()?);
    assert_eq!(kind(end.elapsed_since(&start)), ErrorKind::NotReady);
    gate.open();
    end.wait()?;
    end.elapsed_since(&start)?;
    stream.spin(micros(10))?;
    stream.flush_l2()?;
    stream.synchronize()
}

#[test]
#[ignore = "needs a GPU"]
fn a_capture_survives_every_call_on_its_own_thread_and_on_another() -> Result<()> {
    let gpu = Gpu::open()?;
    let captured = gpu.context.create_stream()?;
    assert!(vendor::capture(&captured, || {
        thread::scope(|scope| scope.spawn(|| use_everything(&gpu)).join())
            .unwrap()
            .unwrap();
    }));
    assert!(vendor::capture(&captured, || use_everything(&gpu).unwrap()));
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn a_capturing_stream_says_so_and_refuses_waits_and_copies() -> Result<()> {
    let gpu = Gpu::open()?;
    let (device, mut host) = (
        DeviceBuffer::new(&gpu.context, 4)?,
        HostBuffer::new(&gpu.context, 4)?,
    );
    assert!(vendor::capture(&gpu.stream, || {
        assert_eq!(gpu.stream.is_capturing(), Ok(true));
        assert_eq!(kind(gpu.stream.synchronize()), ErrorKind::Capturing);
        assert_eq!(
            kind(host.download(&gpu.stream, &device)),
            ErrorKind::Capturing
        );
    }));
    assert!(!gpu.stream.is_capturing()?);
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn the_legacy_stream_counts_as_capturing_while_a_blocking_stream_is() -> Result<()> {
    let gpu = Gpu::open()?;
    let [legacy, blocking] = vendor::default_streams(&gpu.context);
    assert!(vendor::capture(&blocking, || assert_eq!(
        legacy.is_capturing(),
        Ok(true)
    )));
    assert!(vendor::capture(&gpu.stream, || assert_eq!(
        legacy.is_capturing(),
        Ok(false)
    )));
    Ok(())
}
