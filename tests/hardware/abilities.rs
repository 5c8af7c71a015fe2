use std::time::Duration;

use gputick::compute::{DeviceBuffer, LaunchShape};
use gputick::{ErrorKind, Result, Stream, TimingEvent};

use crate::fixture::{Gpu, PATIENCE, kind, micros, millis};

#[test]
#[ignore = "needs a GPU"]
fn a_spin_lasts_as_long_as_it_is_asked_to() -> Result<()> {
    let gpu = Gpu::open()?;
    let time = |length| gpu.time(|| Ok(()), || gpu.stream.spin(length));
    let floor = time(Duration::ZERO)?;
    for length in [micros(2), micros(10), millis(1)] {
        let net = time(length)?.saturating_sub(floor);
        println!("{length:?} reads {net:?} over an empty launch of {floor:?}");
        assert!(net.abs_diff(length) < micros(2) + length / 200);
    }
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn a_gate_holds_until_it_is_opened_dropped_or_out_of_time() -> Result<()> {
    let gpu = Gpu::open()?;
    let gate = gpu.stream.gate(PATIENCE)?;
    let behind = gpu.mark()?;
    std::thread::sleep(millis(20));
    assert!(!behind.query()?);
    gate.open();
    gate.open();
    behind.wait()?;
    assert!(!gate.timed_out());

    let start = gpu.mark()?;
    drop(gpu.stream.gate(PATIENCE)?);
    let gate = gpu.stream.gate(millis(30))?;
    let end = gpu.mark()?;
    end.wait()?;
    gate.open();
    assert!(gate.timed_out());
    let held = end.elapsed_since(&start)?.to_duration()?;
    assert!((millis(30)..millis(100)).contains(&held), "{held:?}");
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn a_reused_gate_forgets_its_past_and_too_many_are_refused() -> Result<()> {
    let gpu = Gpu::open()?;
    let gates = |limit| {
        (0..256)
            .map(|_| gpu.stream.gate(limit))
            .collect::<Result<Vec<_>>>()
    };
    let expired = gates(micros(10))?;
    assert_eq!(
        kind(gpu.stream.gate(PATIENCE).map(drop)),
        ErrorKind::InvalidArgument
    );
    gpu.stream.synchronize()?;
    assert!(expired.into_iter().all(|gate| gate.timed_out()));

    let reused = gates(PATIENCE)?;
    let behind = gpu.mark()?;
    for gate in &reused {
        assert!(!behind.query()?);
        gate.open();
    }
    behind.wait()?;
    assert!(!reused.iter().any(|gate| gate.timed_out()));
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn a_flush_slows_a_kernel_whose_data_fits_the_cache() -> Result<()> {
    let gpu = Gpu::open()?;
    // Each launch fits the device at once, so it waits for memory. With more blocks than that, the
    // time goes on starting them. Several launches lift the difference well above the noise.
    let (kernel, words) = (gpu.module()?.kernel("add")?, 1 << 16);
    let buffers = (0..6).map(|_| DeviceBuffer::new(&gpu.context, 4 * words as usize));
    let buffers = buffers.collect::<Result<Vec<_>>>()?;
    let shape = LaunchShape::linear(words / 256, 256);
    let add = || {
        buffers.iter().try_for_each(|buffer| {
            let arguments: [&[u8]; 2] = [&buffer.address().to_ne_bytes(), &1_u32.to_ne_bytes()];
            // SAFETY: there is a thread for each word of the buffer.
            unsafe { kernel.launch(&gpu.stream, shape, &arguments) }
        })
    };
    let idle = || {
        buffers
            .iter()
            .try_for_each(|_| gpu.stream.spin(Duration::ZERO))
    };
    gpu.stream.flush_l2()?;
    let floor = gpu.time(|| Ok(()), idle)?;
    let warm = gpu.time(add, add)?;
    let cold = gpu.time(|| gpu.stream.flush_l2(), add)?;
    let flush = gpu.time(|| Ok(()), || gpu.stream.flush_l2())?;
    println!("floor {floor:?}, warm {warm:?}, cold {cold:?}, the flush itself {flush:?}");
    assert!(cold.saturating_sub(floor) > warm.saturating_sub(floor).mul_f64(1.15));
    Ok(())
}
