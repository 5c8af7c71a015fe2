//! Times cuBLAS matrix products in a cudarc program.
//!
//! `cargo run --release -p gputick-cudarc-example --features cuda`

use std::error::Error;
use std::time::Duration;

use cudarc::cublas::sys::cublasOperation_t::CUBLAS_OP_N;
use cudarc::cublas::{CudaBlas, Gemm, GemmConfig};
use cudarc::driver::CudaContext;
use gputick::Profiler;

const SIDE: usize = 4096;

fn main() -> Result<(), Box<dyn Error>> {
    // cudarc would panic where there is no driver.
    if let Err(error) = gputick::cuda::CudaDevice::all() {
        return Err(error.to_string().into());
    }
    let stream = CudaContext::new(0)?.default_stream();
    let blas = CudaBlas::new(stream.clone())?;

    let timed = gputick::cuda::CudaStream::from_cudarc(&stream)?;
    let profiler = Profiler::new(timed.context())?;
    let track = profiler.track("cublas", &timed)?;

    let span = track.span("upload");
    let ones = stream.clone_htod(&vec![1.0_f32; SIDE * SIDE])?;
    let mut product = stream.alloc_zeros::<f32>(SIDE * SIDE)?;
    span.end();

    // The first product includes the time that cuBLAS takes to load its kernel.
    for label in ["first product", "product", "product", "product"] {
        let _span = track.span(label);
        // SAFETY: all three matrices are as large as the configuration says.
        unsafe { blas.gemm(square(SIDE as i32), &ones, &ones, &mut product) }?;
    }

    for record in profiler.wait(Duration::from_secs(30))? {
        let (label, time) = (record.label(), record.timing.duration());
        print!("{label:>13}: {time:>10.3?}");
        if label == "product" {
            print!(
                ", {:.1} TFLOP/s",
                2e-12 * SIDE.pow(3) as f64 / time.as_secs_f64()
            );
        }
        println!();
    }

    assert!(stream.clone_dtoh(&product)? == vec![SIDE as f32; SIDE * SIDE]);
    Ok(())
}

fn square(side: i32) -> GemmConfig<f32> {
    GemmConfig {
        transa: CUBLAS_OP_N,
        transb: CUBLAS_OP_N,
        m: side,
        n: side,
        k: side,
        alpha: 1.0,
        lda: side,
        ldb: side,
        beta: 0.0,
        ldc: side,
    }
}
