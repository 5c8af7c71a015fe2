//! Which devices a command uses.

use std::env;

use gputick::{AnyDevice, BACKEND_VARIABLE, Backends, Device, Result};

/// Only a build that could never find a GPU turns to the mock unasked.
pub(crate) const HAS_GPU_BACKEND: bool = cfg!(any(feature = "cuda", feature = "hip"));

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
            None if HAS_GPU_BACKEND || self.name().is_some() => gputick::default_device(),
            None => gputick::device("mock"),
        }
    }

    /// Every device of [that one](Self::device)'s backend, unless it was asked for by its number.
    pub(crate) fn devices(&self) -> Result<Vec<AnyDevice>> {
        let device = self.device()?;
        if self.name().is_some_and(|name| name.contains(':')) {
            return Ok(vec![device]);
        }
        Backends::built_in().devices_of(device.info().backend)
    }
}

pub(crate) fn how_to_use_a_gpu() -> &'static str {
    if HAS_GPU_BACKEND {
        "For a GPU, leave out `--backend mock` and GPUTICK_BACKEND."
    } else {
        "For a GPU, build with `--features cuda` or `--features hip`."
    }
}
