//! A Llama-style decoder of 1.4 billion random parameters, on cudarc and cuBLAS. It needs 3 GB of
//! device memory, and knows nothing of gputick.

use std::error::Error;
use std::sync::Arc;

use cudarc::cublas::sys::cublasOperation_t::{CUBLAS_OP_N, CUBLAS_OP_T};
use cudarc::cublas::{CudaBlas, Gemm, GemmConfig};
use cudarc::driver::sys::{CUgraphInstantiate_flags, CUstreamCaptureMode};
use cudarc::driver::{
    CudaContext, CudaFunction, CudaGraph, CudaSlice, CudaStream, DevicePtr, LaunchConfig,
    PushKernelArg,
};
use half::f16;

pub(crate) type Result<T = ()> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

pub(crate) const LAYERS: usize = 24;
const HIDDEN: usize = 2048;
const HEAD_SIZE: usize = 128;
/// How many of the latest tokens attention sees.
const WINDOW: usize = 512;
const MLP: usize = 5632;
const VOCABULARY: usize = 32_000;

type Values = CudaSlice<f16>;

pub(crate) struct Model {
    pub(crate) stream: Arc<CudaStream>,
    blas: CudaBlas,
    _workspace: CudaSlice<u8>,
    kernels: Kernels,
    embeddings: Values,
    layers: Vec<Layer>,
    head: Values,
    /// The latest token, and its position.
    state: CudaSlice<u32>,
    hidden: Values,
    normed: Values,
    /// The output of the latest matrix product that is not added to `hidden`.
    projected: Values,
    activated: Values,
}

struct Layer {
    qkv: Values,
    cache: Values,
    output: Values,
    gate_and_up: Values,
    down: Values,
}

struct Kernels {
    embed: CudaFunction,
    rms_norm: CudaFunction,
    rotate_and_cache: CudaFunction,
    attend: CudaFunction,
    silu_and_multiply: CudaFunction,
    choose_token: CudaFunction,
}

/// Enqueues a kernel of `kernels.cu`, with as many threads as its comment asks for.
macro_rules! launch {
    ($stream:expr, $kernel:expr, ($blocks:expr, $threads:expr), $($argument:expr),+) => {{
        let shape = LaunchConfig {
            grid_dim: ($blocks as u32, 1, 1),
            block_dim: ($threads, 1, 1),
            shared_mem_bytes: 0,
        };
        let mut launch = $stream.launch_builder($kernel);
        $(launch.arg($argument);)+
        // SAFETY: each kernel is given the buffers that it takes, sized by the same constants.
        unsafe { launch.launch(shape) }.map(drop)
    }};
}

impl Model {
    pub(crate) fn new(context: &Arc<CudaContext>) -> Result<Self> {
        // SAFETY: all work goes to one stream. The events that this turns off would break a capture.
        unsafe { context.disable_event_tracking() };
        let stream = context.new_stream()?;
        let sizes = format!(
            "const unsigned HIDDEN = {HIDDEN}, HEAD_SIZE = {HEAD_SIZE}, WINDOW = {WINDOW}, \
             MLP = {MLP}, VOCABULARY = {VOCABULARY};\n"
        );
        let module = context.load_module(cudarc::nvrtc::compile_ptx(
            sizes + include_str!("kernels.cu"),
        )?)?;

        let (randomize, mut seed) = (module.load_function("randomize")?, 0_u32);
        let mut matrix = |rows: usize, columns: usize| -> Result<Values> {
            let (mut values, scale) = (
                stream.alloc_zeros(rows * columns)?,
                (3.0 / columns as f32).sqrt(),
            );
            seed += 1;
            launch!(
                stream,
                &randomize,
                (rows * columns / 256, 256),
                &mut values,
                &seed,
                &scale
            )?;
            Ok(values)
        };
        let layers = (0..LAYERS).map(|_| {
            Ok(Layer {
                qkv: matrix(3 * HIDDEN, HIDDEN)?,
                cache: matrix(WINDOW, 2 * HIDDEN)?,
                output: matrix(HIDDEN, HIDDEN)?,
                gate_and_up: matrix(2 * MLP, HIDDEN)?,
                down: matrix(HIDDEN, MLP)?,
            })
        });
        let layers = layers.collect::<Result<_>>()?;

        // Without memory of its own, cuBLAS would allocate inside a capture.
        let (blas, workspace) = (
            CudaBlas::new(stream.clone())?,
            stream.alloc_zeros::<u8>(32 << 20)?,
        );
        let address = workspace.device_ptr(&stream).0;
        // SAFETY: the workspace is that large, and lives as long as the handle.
        unsafe {
            cudarc::cublas::sys::cublasSetWorkspace_v2(
                *blas.handle(),
                address as _,
                workspace.len(),
            )
        }
        .result()?;

        let mut model = Self {
            blas,
            _workspace: workspace,
            kernels: Kernels {
                embed: module.load_function("embed")?,
                rms_norm: module.load_function("rms_norm")?,
                rotate_and_cache: module.load_function("rotate_and_cache")?,
                attend: module.load_function("attend")?,
                silu_and_multiply: module.load_function("silu_and_multiply")?,
                choose_token: module.load_function("choose_token")?,
            },
            embeddings: matrix(VOCABULARY, HIDDEN)?,
            layers,
            head: matrix(VOCABULARY, HIDDEN)?,
            state: stream.alloc_zeros(2)?,
            hidden: stream.alloc_zeros(HIDDEN)?,
            normed: stream.alloc_zeros(HIDDEN)?,
            projected: stream.alloc_zeros(VOCABULARY)?,
            activated: stream.alloc_zeros(MLP)?,
            stream,
        };
        // cuBLAS loads its kernels at their first use, which a capture does not allow.
        model.embed()?;
        model.attention(0)?;
        model.mlp(0)?;
        model.choose_token()?;
        Ok(model)
    }

    pub(crate) fn embed(&mut self) -> Result {
        Ok(launch!(
            self.stream,
            &self.kernels.embed,
            (HIDDEN / 256, 256),
            &self.embeddings,
            &self.state,
            &mut self.hidden
        )?)
    }

    pub(crate) fn attention(&mut self, layer: usize) -> Result {
        self.normalize()?;
        let Self {
            stream,
            blas,
            kernels,
            state,
            projected,
            activated,
            ..
        } = self;
        let Layer {
            qkv, cache, output, ..
        } = &mut self.layers[layer];
        multiply(blas, qkv, (&self.normed, HIDDEN), projected, f16::ZERO)?;
        launch!(
            stream,
            &kernels.rotate_and_cache,
            (HIDDEN / 512, 256),
            &mut *projected,
            &*state,
            &mut *cache
        )?;
        launch!(
            stream,
            &kernels.attend,
            (HIDDEN / HEAD_SIZE, 1024),
            &*projected,
            &*cache,
            &mut *activated
        )?;
        multiply(
            blas,
            output,
            (activated, HIDDEN),
            &mut self.hidden,
            f16::ONE,
        )
    }

    pub(crate) fn mlp(&mut self, layer: usize) -> Result {
        self.normalize()?;
        let Self {
            stream,
            blas,
            kernels,
            projected,
            activated,
            ..
        } = self;
        let Layer {
            gate_and_up, down, ..
        } = &self.layers[layer];
        multiply(
            blas,
            gate_and_up,
            (&self.normed, HIDDEN),
            projected,
            f16::ZERO,
        )?;
        launch!(
            stream,
            &kernels.silu_and_multiply,
            (MLP / 256, 256),
            &*projected,
            &mut *activated
        )?;
        multiply(blas, down, (activated, MLP), &mut self.hidden, f16::ONE)
    }

    pub(crate) fn choose_token(&mut self) -> Result {
        self.normalize()?;
        let Self {
            stream,
            blas,
            kernels,
            state,
            projected,
            ..
        } = self;
        multiply(
            blas,
            &self.head,
            (&self.normed, HIDDEN),
            projected,
            f16::ZERO,
        )?;
        Ok(launch!(
            stream,
            &kernels.choose_token,
            (1, 1024),
            &*projected,
            state
        )?)
    }

    /// Waits for the stream, and gives the latest token and its position.
    pub(crate) fn latest(&self) -> Result<(u32, u32)> {
        let state = self.stream.clone_dtoh(&self.state)?;
        Ok((state[0], state[1]))
    }

    fn normalize(&mut self) -> Result {
        Ok(launch!(
            self.stream,
            &self.kernels.rms_norm,
            (1, 1024),
            &self.hidden,
            &mut self.normed
        )?)
    }
}

/// The graph of what `work` enqueues on `stream`.
pub(crate) fn capture(
    stream: &Arc<CudaStream>,
    work: impl FnOnce() -> Result,
) -> Result<CudaGraph> {
    stream.begin_capture(CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL)?;
    work()?;
    Ok((stream.end_capture(CUgraphInstantiate_flags(0))?).ok_or("nothing was captured")?)
}

/// Sets `output` to `matrix` times the first `columns` values of `input`, plus `kept` times itself.
fn multiply(
    blas: &CudaBlas,
    matrix: &Values,
    (input, columns): (&Values, usize),
    output: &mut Values,
    kept: f16,
) -> Result {
    let rows = matrix.len() / columns;
    assert!(columns <= input.len() && rows <= output.len());
    let (m, k) = (rows as i32, columns as i32);
    let config = GemmConfig {
        transa: CUBLAS_OP_T,
        transb: CUBLAS_OP_N,
        m,
        n: 1,
        k,
        alpha: f16::ONE,
        lda: k,
        ldb: k,
        beta: kept,
        ldc: m,
    };
    // SAFETY: the sizes were checked above.
    Ok(unsafe { blas.gemm(config, matrix, input, output) }?)
}
