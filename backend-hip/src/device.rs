use std::ffi::{CStr, c_int};

use gputick_core::{Device, DeviceInfo, Error, ErrorKind, Result};
use hip_runtime_sys::hipDeviceAttribute_t as Attribute;

use crate::{HipContext, runtime};

const DESCRIBE: &str = "describe an AMD device";

/// An AMD GPU.
#[derive(Clone, Debug)]
pub struct HipDevice {
    info: DeviceInfo,
}

impl HipDevice {
    /// Lists the devices that this process can see, and touches none of them.
    ///
    /// # Errors
    /// [`NoDevice`](ErrorKind::NoDevice) if there is none, or a runtime error.
    pub fn all() -> Result<Vec<Self>> {
        const OPERATION: &str = "list HIP devices";
        let count = runtime::start(OPERATION).and_then(|count| match count {
            1.. => Ok(count),
            _ => Err(Error::new(ErrorKind::NoDevice, OPERATION)),
        });
        let count = count.map_err(|error| match error.kind() {
            ErrorKind::NoDevice => error.with_detail("no AMD device was found"),
            _ => error,
        })?;
        (0..count).map(Self::describe).collect()
    }

    /// The number that `hipSetDevice` takes.
    #[inline]
    pub fn as_raw(&self) -> c_int {
        self.info.ordinal as c_int
    }

    /// Asks through `hipDeviceGetAttribute`, since `hipDeviceProp_t` changed its layout in ROCm 6.
    pub(crate) fn attribute(&self, attribute: Attribute) -> Result<c_int> {
        let mut value = 0;
        // SAFETY: the output is valid.
        unsafe { runtime::hipDeviceGetAttribute(&raw mut value, attribute, self.as_raw()) }
            .check(DESCRIBE)?;
        Ok(value)
    }

    /// The first two numbers of the architecture's name: `(9, 0)` for gfx90a.
    pub(crate) fn generation(&self) -> Result<(c_int, c_int)> {
        Ok((
            self.attribute(Attribute::hipDeviceAttributeComputeCapabilityMajor)?,
            self.attribute(Attribute::hipDeviceAttributeComputeCapabilityMinor)?,
        ))
    }

    fn describe(ordinal: c_int) -> Result<Self> {
        let (mut name, mut address, mut version) = ([0_u8; 256], [0_u8; 32], 0);
        // SAFETY: each output is valid, and longer than the call is told.
        let has_address = unsafe {
            runtime::hipRuntimeGetVersion(&raw mut version).check(DESCRIBE)?;
            runtime::hipDeviceGetName(name.as_mut_ptr().cast(), 255, ordinal).check(DESCRIBE)?;
            runtime::hipDeviceGetPCIBusId(address.as_mut_ptr().cast(), 31, ordinal)
                .check(DESCRIBE)
                .is_ok()
        };
        let mut device = Self {
            info: DeviceInfo {
                backend: "hip",
                ordinal: ordinal as u32,
                name: text(&name),
                pci_address: has_address.then(|| text(&address)),
                driver_version: Some(format!(
                    "{}.{}",
                    version / 10_000_000,
                    version / 100_000 % 100
                )),
                device_version: None,
                simulated: false,
            },
        };
        let (major, minor) = device.generation()?;
        device.info.device_version = Some(format!("{major}.{minor}"));
        Ok(device)
    }
}

impl Device for HipDevice {
    type Context = HipContext;

    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn context(&self) -> Result<HipContext> {
        HipContext::open(self)
    }
}

/// The string at the start of a buffer that C filled.
pub(crate) fn text(buffer: &[u8]) -> String {
    let text = CStr::from_bytes_until_nul(buffer).map_or(buffer, CStr::to_bytes);
    String::from_utf8_lossy(text).into_owned()
}
