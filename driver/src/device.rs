use std::ffi::{CStr, c_int};

use gputick_core::backend::{Process, Quirks};
use gputick_core::{DeviceInfo, Error, ErrorKind, Result};

use crate::{GpuContext, RawStream, Vendor, output};

const DESCRIBE: &str = "describe a GPU";

/// What only the [`Vendor`] knows of a device.
#[derive(Clone, Debug)]
pub struct Description {
    /// The major and minor version of the driver.
    pub driver_version: (c_int, c_int),
    /// The major and minor version of the architecture: `(9, 0)` for Hopper, and for gfx90a.
    pub generation: (c_int, c_int),
    /// How its events keep time.
    pub quirks: Quirks,
}

/// A GPU of either vendor.
#[derive(Clone, Debug)]
pub struct GpuDevice {
    vendor: &'static dyn Vendor,
    info: DeviceInfo,
    description: Description,
    process: Process,
}

impl GpuDevice {
    /// Lists the devices of a driver that has `started`, or says why `maker` has none here.
    ///
    /// # Errors
    /// [`NoDevice`](ErrorKind::NoDevice) if there is none, or a driver error.
    pub fn all(maker: &str, started: Result<&'static impl Vendor>) -> Result<Vec<Self>> {
        const OPERATION: &str = "list devices";
        let listed = started.and_then(|vendor| {
            // SAFETY: the output is valid.
            match output(vendor, OPERATION, |out| unsafe {
                vendor.calls().device_count(out)
            })? {
                count @ 1.. => (0..count)
                    .map(|ordinal| Self::new(vendor, ordinal))
                    .collect(),
                _ => Err(Error::new(ErrorKind::NoDevice, OPERATION)),
            }
        });
        listed.map_err(|error| match error.kind() {
            ErrorKind::NoDevice => {
                let cause = error.detail().map(|cause| format!(": {cause}"));
                error.with_detail(format!(
                    "no {maker} device was found{}",
                    cause.unwrap_or_default()
                ))
            }
            _ => error,
        })
    }

    /// The device with that ordinal.
    pub fn new(vendor: &'static dyn Vendor, ordinal: c_int) -> Result<Self> {
        let calls = vendor.calls();
        let (mut name, mut address) = ([0_u8; 256], [0_u8; 32]);
        // SAFETY: each buffer is longer than the call is told.
        let has_address = unsafe {
            calls
                .device_name(name.as_mut_ptr().cast(), 255, ordinal)
                .check(vendor, DESCRIBE)?;
            let status = calls.device_pci_address(address.as_mut_ptr().cast(), 31, ordinal);
            status.check(vendor, DESCRIBE).is_ok()
        };
        let description = vendor.describe(ordinal)?;
        let dotted = |(major, minor)| Some(format!("{major}.{minor}"));
        let info = DeviceInfo {
            backend: vendor.backend(),
            ordinal: ordinal as u32,
            name: text(&name),
            pci_address: has_address.then(|| text(&address)),
            driver_version: dotted(description.driver_version),
            device_version: dotted(description.generation),
            simulated: false,
        };
        Ok(Self {
            vendor,
            info,
            description,
            process: Process::current(),
        })
    }

    /// Reads one of the vendor's attributes of a device.
    pub fn attribute(vendor: &dyn Vendor, device: c_int, attribute: c_int) -> Result<c_int> {
        // SAFETY: the output is valid.
        output(vendor, DESCRIBE, |out| unsafe {
            vendor.calls().device_attribute(out, attribute, device)
        })
    }

    /// As [`Device::info`](gputick_core::Device::info).
    pub fn info(&self) -> &DeviceInfo {
        &self.info
    }

    /// What the vendor said of the device.
    pub fn description(&self) -> &Description {
        &self.description
    }

    /// The driver's handle, which on both is the ordinal.
    pub fn as_raw(&self) -> c_int {
        self.info.ordinal as c_int
    }

    pub(crate) fn vendor(&self) -> &'static dyn Vendor {
        self.vendor
    }

    /// As [`Device::context`](gputick_core::Device::context).
    pub fn context(&self) -> Result<GpuContext> {
        self.process.check("open a device")?;
        GpuContext::new(self.clone(), self.vendor.open(self)?, false, None)
    }

    /// The context of one of this driver's streams. For a default stream that is this device's.
    ///
    /// # Safety
    /// The stream is live, and its context outlives the result.
    pub unsafe fn context_of(&self, stream: RawStream) -> Result<GpuContext> {
        if stream.is_default() {
            return self.context();
        }
        self.process.check("attach to a stream")?;
        // SAFETY: the caller's promise is the same.
        unsafe { self.vendor.stream_context(stream) }
    }
}

/// The string at the start of a buffer that C filled.
pub fn text(buffer: &[u8]) -> String {
    let text = CStr::from_bytes_until_nul(buffer).map_or(buffer, CStr::to_bytes);
    String::from_utf8_lossy(text).into_owned()
}
