//! Lengths of time, values and errors, between Python and Rust.

use std::time::Duration;

use gputick::profiler::{Value, intern_key};
use gputick::{Error, ErrorKind};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict, PyFloat, PyInt, PyString};

use crate::interpreter::call_helper;

/// The exception of `gputick._errors` that stands for `error`.
pub(crate) fn exception(error: Error) -> PyErr {
    Python::attach(|py| {
        let kind = format!("{:?}", error.kind());
        let made = call_helper(py, "gputick._errors", "of_kind", (kind, error.to_string()));
        made.map_or_else(|failure| failure, PyErr::from_value)
    })
}

pub(crate) fn invalid(operation: &'static str, detail: String) -> PyErr {
    exception(Error::new(ErrorKind::InvalidArgument, operation).with_detail(detail))
}

/// A length of time, which Python gives in seconds.
#[derive(Clone, Copy)]
pub(crate) struct Seconds(pub(crate) Duration);

impl FromPyObject<'_, '_> for Seconds {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let seconds: f64 = object.extract()?;
        Duration::try_from_secs_f64(seconds).map(Self).map_err(|_| {
            let detail = format!("{seconds:?} is not a finite number of seconds, 0 or more");
            invalid("read a length of time", detail)
        })
    }
}

pub(crate) fn nanos(duration: Duration) -> u64 {
    duration.as_nanos() as u64
}

pub(crate) type Values = Vec<(&'static str, Value)>;

pub(crate) fn values_from(keywords: Option<&Bound<'_, PyDict>>) -> PyResult<Values> {
    let mut values = Vec::new();
    for (key, value) in keywords.into_iter().flatten() {
        let key = intern_key(key.cast::<PyString>()?.to_str()?).map_err(exception)?;
        values.push((key, value_from(key, &value)?));
    }
    Ok(values)
}

fn value_from(key: &str, value: &Bound<'_, PyAny>) -> PyResult<Value> {
    if value.is_exact_instance_of::<PyBool>() {
        value.extract().map(Value::Bool)
    } else if value.is_instance_of::<PyInt>() {
        let signed = value.extract().map(Value::Signed);
        signed.or_else(|_| value.extract().map(Value::Unsigned))
    } else if value.is_instance_of::<PyFloat>() {
        value.extract().map(Value::Float)
    } else if let Ok(text) = value.cast::<PyString>() {
        Ok(Value::from(&*text.to_string_lossy()))
    } else if let Ok(numpys_truth) = value.extract() {
        Ok(Value::Bool(numpys_truth))
    } else if is_number(value, "Integral")? {
        value_from(key, &value.call_method0("__int__")?)
    } else if is_number(value, "Real")? {
        value.extract().map(Value::Float)
    } else {
        // Converting whatever can be converted would make a tensor wait for the GPU.
        Err(PyTypeError::new_err(format!(
            "the value of {key:?} must be a bool, int, float or str, not {}",
            value.get_type().name()?
        )))
    }
}

/// This is how NumPy's scalars are known.
fn is_number(value: &Bound<'_, PyAny>, class: &str) -> PyResult<bool> {
    value.is_instance(&value.py().import("numbers")?.getattr(class)?)
}

pub(crate) fn values_to_dict<'py>(
    py: Python<'py>,
    values: &[(&'static str, Value)],
) -> PyResult<Bound<'py, PyDict>> {
    let dict = PyDict::new(py);
    for (key, value) in values {
        match value {
            Value::Unsigned(number) => dict.set_item(key, number),
            Value::Signed(number) => dict.set_item(key, number),
            Value::Float(number) => dict.set_item(key, number),
            Value::Bool(truth) => dict.set_item(key, truth),
            Value::Text(text) => dict.set_item(key, &**text),
        }?;
    }
    Ok(dict)
}
