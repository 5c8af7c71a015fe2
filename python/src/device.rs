//! Devices, contexts and streams.

use std::sync::Arc;

use gputick::compute::OnGpu;
use gputick::{AnyContext, AnyDevice, AnyStream, Context as _, Device as _, Stream as _};
use pyo3::prelude::*;

use crate::convert::{Seconds, exception};
use crate::interpreter::{call_helper, interruptibly};

/// The device that `name` selects, such as "cuda", "hip:1" or "mock".
///
/// With no name it is the one that GPUTICK_BACKEND names, or else the first real GPU.
#[pyfunction]
#[pyo3(signature = (name = None))]
pub(crate) fn device(py: Python<'_>, name: Option<&str>) -> PyResult<Device> {
    let found = py.detach(|| name.map_or_else(gputick::default_device, gputick::device));
    found.map(Device).map_err(exception)
}

/// The machine's real GPUs. There may be none.
#[pyfunction]
pub(crate) fn devices(py: Python<'_>) -> PyResult<Vec<Device>> {
    let found = py.detach(gputick::devices).map_err(exception)?;
    Ok(found.into_iter().map(Device).collect())
}

/// A GPU, or the mock's simulated one. `str` gives the name that selects it.
#[pyclass(frozen, module = "gputick")]
pub(crate) struct Device(AnyDevice);

#[pymethods]
impl Device {
    /// "cuda", "hip" or "mock".
    #[getter]
    fn backend(&self) -> &str {
        self.0.info().backend
    }

    /// Its place among its backend's devices.
    #[getter]
    fn ordinal(&self) -> u32 {
        self.0.info().ordinal
    }

    /// The product's name.
    #[getter]
    fn name(&self) -> &str {
        &self.0.info().name
    }

    /// Whether its times are simulated.
    #[getter]
    fn simulated(&self) -> bool {
        self.0.info().simulated
    }

    /// The device's primary context, which PyTorch and CuPy use too.
    fn context(&self, py: Python<'_>) -> PyResult<Context> {
        py.detach(|| self.0.context())
            .map(Context)
            .map_err(exception)
    }

    fn __str__(&self) -> String {
        self.0.info().to_string()
    }

    fn __repr__(&self) -> String {
        format!("<gputick.Device {} {:?}>", self.0.info(), self.name())
    }
}

/// What streams are made in.
#[pyclass(frozen, module = "gputick")]
pub(crate) struct Context(AnyContext);

#[pymethods]
impl Context {
    /// A new stream, which does not wait for the default one.
    fn create_stream(&self, py: Python<'_>) -> PyResult<Stream> {
        Ok(Stream {
            stream: py.detach(|| self.0.create_stream()).map_err(exception)?,
            context: self.0.clone(),
        })
    }
}

/// A queue of GPU work. On a real GPU, other libraries can use it through `__cuda_stream__`.
#[pyclass(frozen, module = "gputick")]
pub(crate) struct Stream {
    pub(crate) context: AnyContext,
    pub(crate) stream: AnyStream,
}

#[pymethods]
impl Stream {
    /// Enqueues work that takes `seconds`.
    fn spin(&self, py: Python<'_>, seconds: Seconds) -> PyResult<()> {
        py.detach(|| self.stream.spin(seconds.0)).map_err(exception)
    }

    /// Blocks until the stream's work is done.
    fn synchronize(&self, py: Python<'_>) -> PyResult<()> {
        let stream = self.stream.clone();
        interruptibly(py, move || stream.synchronize())?.map_err(exception)
    }

    /// The driver's handle, as `torch.cuda.ExternalStream` takes it.
    #[getter]
    fn handle(&self) -> PyResult<usize> {
        let stream = self.stream.on_gpu().map_err(exception)?;
        Ok(stream.as_raw().0.expose_provenance())
    }

    fn __cuda_stream__(&self) -> PyResult<(u32, usize)> {
        Ok((0, self.handle()?))
    }

    fn __repr__(&self) -> String {
        format!("<gputick.Stream on {}>", self.stream.domain().device())
    }
}

/// Wraps another library's stream, and keeps `owner` alive for as long as gputick uses it.
#[pyfunction]
pub(crate) fn attach_stream(
    py: Python<'_>,
    device: &str,
    handle: usize,
    owner: Py<PyAny>,
) -> PyResult<Stream> {
    let attach = || {
        let (device, handle) = (
            gputick::device(device)?,
            std::ptr::with_exposed_provenance_mut(handle),
        );
        // SAFETY: `owner` keeps the stream alive. For a bare handle the program promises that, as
        // it does to every Python library that takes one.
        unsafe { gputick::attach_stream(&device, handle, Arc::new(owner)) }
    };
    let (context, stream) = py.detach(attach).map_err(exception)?;
    Ok(Stream { context, stream })
}

impl Stream {
    /// The stream that `object` is or stands for, as `gputick._streams` reads it.
    pub(crate) fn resolve<'py>(
        object: &Bound<'py, PyAny>,
        device: Option<&Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, Self>> {
        let stream = call_helper(object.py(), "gputick._streams", "resolve", (object, device))?;
        Ok(stream.cast_into()?)
    }
}
