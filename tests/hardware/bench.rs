use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread;
use std::time::{Duration, Instant};

use gputick::bench::{Candidate, Measurement, Mode, Stop, Verdict, Warning};
use gputick::compute::{DeviceBuffer, LaunchShape};
use gputick::{AnyStream, Bench, Error, Result, Stream};

use crate::fixture::{Gpu, PATIENCE, micros, millis};

fn spin(length: Duration) -> impl Fn(&AnyStream) -> Result<()> {
    move |stream| stream.spin(length)
}

/// A spin ends on a step of its clock, which is coarse on some devices.
#[track_caller]
fn assert_reads(gpu: &Gpu, result: &Measurement, length: Duration) {
    println!("{result}");
    let tick = gpu.stream.domain().quirks().tick;
    let slack = Duration::from_nanos(250).max(length / 200).max(2 * tick);
    assert!(result.net.abs_diff(length) <= slack);
}

#[test]
#[ignore = "needs a GPU"]
fn spins_read_their_length_in_every_mode() -> Result<()> {
    let gpu = Gpu::open()?;
    for mode in [Mode::Warm, Mode::Cold, Mode::BackToBack] {
        let mut bench = Bench::new(&gpu.context)?.mode(mode);
        for length in [1, 10, 100, 1_000, 10_000].map(micros) {
            assert_reads(&gpu, &bench.run(spin(length))?, length);
        }
    }
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn a_slow_host_and_a_set_up_are_not_in_the_time() -> Result<()> {
    let gpu = Gpu::open()?;
    let mut bench = Bench::new(&gpu.context)?;
    let result = bench.run(|stream| {
        thread::sleep(millis(1));
        stream.spin(micros(10))
    })?;
    assert_reads(&gpu, &result, micros(10));
    let mut set_up = Candidate::new("set up", spin(micros(10))).setup(spin(micros(50)));
    assert_reads(&gpu, &bench.measure(&mut set_up)?, micros(10));
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn work_that_synchronizes_is_let_through_and_the_result_says_so() -> Result<()> {
    let gpu = Gpu::open()?;
    let mut bench = Bench::new(&gpu.context)?.time_limit(millis(300));
    let result = bench.run(|stream| stream.spin(micros(10)).and_then(|()| stream.synchronize()))?;
    println!("{result}");
    assert_eq!(
        result.warnings[..2],
        [Warning::Ungated, Warning::GateTimedOut(2)]
    );
    assert!(result.elapsed < millis(500));
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn a_panic_opens_the_gate_at_once() -> Result<()> {
    let gpu = Gpu::open()?;
    let mut bench = Bench::new(&gpu.context)?
        .warm_up(Duration::ZERO)
        .gate_limit(PATIENCE);
    // The warm-up makes two calls, so the third is behind a gate.
    let mut calls = 0;
    let work = |stream: &AnyStream| {
        calls += 1;
        assert!(calls < 3, "the work's own panic");
        stream.spin(micros(10))
    };
    assert!(catch_unwind(AssertUnwindSafe(|| bench.run(work))).is_err());
    let began = Instant::now();
    assert_reads(&gpu, &bench.run(spin(micros(10)))?, micros(10));
    assert!(began.elapsed() < PATIENCE / 2);
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn work_of_many_launches_fits_behind_the_gate() -> Result<()> {
    let gpu = Gpu::open()?;
    let mut bench = Bench::new(&gpu.context)?;
    for launches in [10, 100, 400] {
        let result = bench.run(|stream| (0..launches).try_for_each(|_| stream.spin(micros(1))))?;
        println!("{result}");
        assert_eq!(result.warnings, []);
    }
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn data_that_fits_the_cache_is_slower_cold_and_the_flush_is_not_timed() -> Result<()> {
    let gpu = Gpu::open()?;
    let (kernel, words) = (gpu.module()?.kernel("add")?, 1 << 20);
    let buffer = DeviceBuffer::new(&gpu.context, 4 * words as usize)?;
    let arguments: [&[u8]; 2] = [&buffer.address().to_ne_bytes(), &1_u32.to_ne_bytes()];
    let shape = LaunchShape::linear(words / 256, 256);
    // SAFETY: there is a thread for each word of the buffer.
    let add = |stream: &AnyStream| unsafe { kernel.launch(stream, shape, &arguments) };

    let mut bench = Bench::new(&gpu.context)?;
    let (warm, flush) = (bench.run(add)?, bench.run(AnyStream::flush_l2)?);
    let cold = bench.mode(Mode::Cold).run(add)?;
    println!("{warm}\n{cold}\nthe flush itself takes {:?}", flush.net);
    assert_eq!((warm.mode, cold.mode), (Mode::Warm, Mode::Cold));
    assert!(cold.interval.start() > warm.interval.end());
    assert!(cold.raw < warm.raw + flush.net / 2);
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn a_kernel_is_told_from_a_slower_one_and_not_from_itself() -> Result<()> {
    let gpu = Gpu::open()?;
    let mut bench = Bench::new(&gpu.context)?;
    let mut verdict = |lengths: [Duration; 2]| -> Result<_> {
        let mut pair = lengths.map(|length| Candidate::new("", spin(length)));
        Ok(bench.compare(&mut pair)?.verdict(0, 1))
    };
    assert_eq!(verdict([micros(10), micros(12)])?, Verdict::Faster);
    let mut wrong = 0;
    for _ in 0..200 {
        wrong += u32::from(verdict([micros(10); 2])? != Verdict::Indistinguishable);
    }
    println!("{wrong} of 200 comparisons with itself gave a verdict");
    assert!(wrong <= 10);
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn work_on_another_stream_is_an_error() -> Result<()> {
    let gpu = Gpu::open()?;
    for mode in [Mode::Warm, Mode::Cold, Mode::BackToBack] {
        let mut bench = Bench::new(&gpu.context)?.mode(mode);
        let error = Error::from(bench.run(|_| gpu.stream.spin(micros(10))).unwrap_err());
        assert!(
            error.to_string().contains("nothing was enqueued"),
            "{error}"
        );
        gpu.stream.synchronize()?;
        let empty = bench.run(spin(Duration::ZERO))?;
        assert!(empty.warnings.contains(&Warning::NearFloor), "{empty}");
    }
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn work_that_alternates_is_flagged() -> Result<()> {
    let gpu = Gpu::open()?;
    let mut lengths = [millis(1), millis(3)].into_iter().cycle();
    let mut bench = Bench::new(&gpu.context)?.time_limit(millis(100));
    let result = bench.run(|stream| stream.spin(lengths.next().unwrap()))?;
    let is_mixed = |warning: &Warning| matches!(warning, Warning::MixedSpeeds { .. });
    assert!(
        result.warnings.iter().any(is_mixed) && result.stop != Stop::Precise,
        "{result}"
    );
    Ok(())
}
