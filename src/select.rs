//! Finding devices, and choosing one by name.

use std::{env, fmt};

use crate::{AnyDevice, Device, Error, ErrorKind, Result};

/// The environment variable that chooses the [default device](default_device).
pub const BACKEND_VARIABLE: &str = "GPUTICK_BACKEND";

const SELECT: &str = "select a device";
const MOCK: &str = "mock";

/// [Lists](Backends::devices) the real GPUs of the built-in backends, and touches none.
///
/// # Errors
/// As for [`Backends::devices`].
pub fn devices() -> Result<Vec<AnyDevice>> {
    Backends::built_in().devices()
}

/// The [device](Backends::device) of a built-in backend that `name` selects: `cuda`, `hip:1`, `mock`.
///
/// # Errors
/// As for [`Backends::device`].
pub fn device(name: &str) -> Result<AnyDevice> {
    Backends::built_in().device(name)
}

/// The device that `GPUTICK_BACKEND` names, or else the first real GPU. It is never the mock unasked.
///
/// # Errors
/// As for [`Backends::default_device`].
pub fn default_device() -> Result<AnyDevice> {
    Backends::built_in().default_device()
}

type List = Box<dyn Fn() -> Result<Vec<AnyDevice>> + Send + Sync>;

/// The backends to choose among. Use it to add one from another crate.
///
/// ```
/// # #[cfg(feature = "mock")] {
/// use gputick::mock::{Config, Simulator};
/// use gputick::{Backends, Device};
///
/// let backends = Backends::built_in().with("mine", || Ok(Simulator::new(Config::hip()).devices()));
/// assert_eq!(backends.device("mine:1")?.info().ordinal, 1);
/// # }
/// # Ok::<(), gputick::Error>(())
/// ```
pub struct Backends(Vec<(&'static str, List)>);

impl Backends {
    /// The backends that this build's features include.
    ///
    /// Each listing of `mock` starts a new simulated machine, with two GPUs and its own virtual time.
    pub fn built_in() -> Self {
        let backends = Self(Vec::new());
        #[cfg(feature = "gputick-cuda")]
        let backends = backends.with("cuda", crate::cuda::CudaDevice::all);
        #[cfg(feature = "gputick-hip")]
        let backends = backends.with("hip", crate::hip::HipDevice::all);
        #[cfg(feature = "mock")]
        let backends = backends.with(MOCK, || {
            use crate::mock::{Config, Simulator};
            Ok(Simulator::new(Config::cuda()).devices())
        });
        backends
    }

    /// Adds a backend whose devices `list` gives, in place of any other called `name`.
    #[must_use]
    pub fn with<D: Device>(
        mut self,
        name: &'static str,
        list: impl Fn() -> Result<Vec<D>> + Send + Sync + 'static,
    ) -> Self {
        let list = move || Ok(list()?.into_iter().map(AnyDevice::new).collect());
        self.0.retain(|(other, _)| *other != name);
        self.0.push((name, Box::new(list)));
        self
    }

    /// The names by which the backends are selected.
    pub fn names(&self) -> Vec<&'static str> {
        self.0.iter().map(|(name, _)| *name).collect()
    }

    /// Lists the devices that are not simulated, and touches none. There may be none.
    ///
    /// # Errors
    /// A backend's failure, other than having no device, if no other backend has one.
    pub fn devices(&self) -> Result<Vec<AnyDevice>> {
        let (devices, mut failures) = self.survey();
        failures.retain(|failure| devices.is_empty() && failure.kind() != ErrorKind::NoDevice);
        failures.into_iter().next().map_or(Ok(devices), Err)
    }

    /// Lists the devices of the backend called `name`, simulated or not.
    ///
    /// # Errors
    /// [`BackendMissing`](ErrorKind::BackendMissing) if it is unknown or not built in,
    /// [`NoDevice`](ErrorKind::NoDevice) if it has none, or the backend's failure.
    pub fn devices_of(&self, name: &str) -> Result<Vec<AnyDevice>> {
        let Some((_, list)) = self.0.iter().find(|(known, _)| *known == name) else {
            let detail = match name {
                "cuda" | "hip" => format!("{name} needs a build with `--features {name}-dynamic`"),
                MOCK => "mock needs a build with `--features mock`".to_owned(),
                _ => format!("{name:?} is unknown, and this build has {:?}", self.names()),
            };
            return Err(Error::new(ErrorKind::BackendMissing, SELECT).with_detail(detail));
        };
        Some(list()?)
            .filter(|devices| !devices.is_empty())
            .ok_or_else(|| {
                Error::new(ErrorKind::NoDevice, SELECT).with_detail(format!("{name} has no device"))
            })
    }

    /// The device that `name` selects: a backend's first, as `cuda`, or one by ordinal, as `cuda:1`.
    ///
    /// # Errors
    /// Those of [`devices_of`](Self::devices_of), [`NoDevice`](ErrorKind::NoDevice) for an ordinal
    /// that does not exist, or [`InvalidArgument`](ErrorKind::InvalidArgument) for one that is not a number.
    pub fn device(&self, name: &str) -> Result<AnyDevice> {
        let Some((backend, ordinal)) = name.split_once(':') else {
            return Ok(self.devices_of(name)?.swap_remove(0));
        };
        let ordinal: u32 = ordinal.parse().map_err(|_| {
            Error::new(ErrorKind::InvalidArgument, SELECT).with_detail(format!(
                "{name:?} is not a backend's name, or that and a number"
            ))
        })?;
        let devices = self.devices_of(backend)?;
        let found = devices
            .iter()
            .find(|device| device.info().ordinal == ordinal);
        found.cloned().ok_or_else(|| {
            let all: Vec<_> = devices
                .iter()
                .map(|device| device.info().to_string())
                .collect();
            let detail = format!("there is no {name}, only {}", all.join(", "));
            Error::new(ErrorKind::NoDevice, SELECT).with_detail(detail)
        })
    }

    /// The [device](Self::device) that `GPUTICK_BACKEND` names, or else the first that is not simulated.
    ///
    /// # Errors
    /// Those of [`device`](Self::device). Without the variable, a driver's failure, or else
    /// each backend's reason for having no device, or [`BackendMissing`](ErrorKind::BackendMissing) if there is no GPU backend at all.
    pub fn default_device(&self) -> Result<AnyDevice> {
        if let Some(name) = env::var_os(BACKEND_VARIABLE).filter(|name| !name.is_empty()) {
            return self.device(&name.to_string_lossy()).map_err(|error| {
                let cause = error.detail().map(|cause| format!(": {cause}"));
                let detail = format!("{BACKEND_VARIABLE} is set{}", cause.unwrap_or_default());
                error.with_detail(detail)
            });
        }
        let (devices, failures) = self.survey();
        devices
            .into_iter()
            .next()
            .ok_or_else(|| why_no_device(&failures))
    }

    /// The real devices, and why each backend that has none does not.
    fn survey(&self) -> (Vec<AnyDevice>, Vec<Error>) {
        let (mut devices, mut failures) = (Vec::new(), Vec::new());
        for name in self.names().into_iter().filter(|name| *name != MOCK) {
            match self.devices_of(name) {
                Ok(listed) => devices.extend(listed),
                Err(failure) => failures.push(failure),
            }
        }
        devices.retain(|device| !device.info().simulated);
        (devices, failures)
    }
}

/// A driver that fails matters more than one that is missing.
fn why_no_device(failures: &[Error]) -> Error {
    let broken = failures.iter().find(|it| it.kind() != ErrorKind::NoDevice);
    match (broken, failures) {
        (Some(failure), _) | (None, [failure]) => failure.clone(),
        (None, []) => Error::new(ErrorKind::BackendMissing, SELECT)
            .with_detail("a GPU needs a build with `--features cuda-dynamic,hip-dynamic`"),
        (None, _) => {
            let reasons: Vec<_> = failures.iter().filter_map(Error::detail).collect();
            Error::new(ErrorKind::NoDevice, SELECT).with_detail(reasons.join("; "))
        }
    }
}

impl fmt::Debug for Backends {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Backends").field(&self.names()).finish()
    }
}
