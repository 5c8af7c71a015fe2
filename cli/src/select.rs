//! Which devices a command uses.

use std::env;

use gputick::{AnyDevice, BACKEND_VARIABLE, Backends, Device, ErrorKind, Result};

#[derive(Debug, clap::Args)]
pub(crate) struct Selection {
    /// Use cuda, hip or mock, or one device of theirs, as in cuda:1 [env: GPUTICK_BACKEND]
    #[arg(long, value_name = "NAME")]
    #[allow(clippy::doc_markdown, reason = "this is help text")]
    backend: Option<String>,
}

impl Selection {
    /// The name that was asked for, by the option or else by the variable.
    pub(crate) fn name(&self) -> Option<String> {
        let variable = env::var_os(BACKEND_VARIABLE).filter(|name| !name.is_empty());
        (self.backend.clone()).or_else(|| Some(variable?.to_string_lossy().into_owned()))
    }

    /// The device that was asked for, or else the first GPU.
    pub(crate) fn device(&self) -> Result<AnyDevice> {
        match &self.backend {
            Some(name) => gputick::device(name),
            None => gputick::default_device(),
        }
    }

    /// That [device](Self::device), or the mock if none was asked for and the machine has no GPU. A
    /// driver that is there but fails is still an error.
    pub(crate) fn device_or_mock(&self) -> Result<AnyDevice> {
        self.device().or_else(|error| match error.kind() {
            ErrorKind::NoDevice | ErrorKind::BackendMissing if self.name().is_none() => {
                gputick::device("mock")
            }
            _ => Err(error),
        })
    }

    /// Every device of [that one](Self::device_or_mock)'s backend, unless it was asked for by its number.
    pub(crate) fn devices(&self) -> Result<Vec<AnyDevice>> {
        let device = self.device_or_mock()?;
        if self.name().is_some_and(|name| name.contains(':')) {
            return Ok(vec![device]);
        }
        Backends::built_in().devices_of(device.info().backend)
    }
}
