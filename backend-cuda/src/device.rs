use std::ffi::{CStr, c_char, c_int};
use std::ptr;
use std::time::Duration;

use cust::sys::{CUdevice, CUdevice_attribute as Attribute};
use gputick_core::backend::Quirks;
use gputick_core::{Device, DeviceInfo, Error, ErrorKind, Result};

use crate::CudaContext;
use crate::driver::{self, output};
use crate::status::Status;

const DESCRIBE: &str = "describe an NVIDIA device";

/// An NVIDIA GPU.
#[derive(Clone, Debug)]
pub struct CudaDevice {
    raw: CUdevice,
    info: DeviceInfo,
    major: c_int,
}

impl CudaDevice {
    /// Lists the devices that this process can see, and touches none of them.
    ///
    /// # Errors
    /// [`NoDevice`](ErrorKind::NoDevice) if there is none, or a driver error.
    pub fn all() -> Result<Vec<Self>> {
        const OPERATION: &str = "list CUDA devices";
        let count = driver::start(OPERATION)
            // SAFETY: the output is valid.
            .and_then(|()| output(0, OPERATION, |out| unsafe { driver::cuDeviceGetCount(out) }));
        let none = match count {
            Ok(count @ 1..) => return (0..count).map(Self::describe).collect(),
            Ok(_) => Error::new(ErrorKind::NoDevice, OPERATION),
            Err(error) if error.kind() == ErrorKind::NoDevice => error,
            Err(error) => return Err(error),
        };
        Err(none.with_detail("no NVIDIA device was found"))
    }

    /// The driver's handle.
    pub fn as_raw(&self) -> CUdevice {
        self.raw
    }

    /// The device of this thread's current context.
    pub(crate) fn current() -> Result<Self> {
        // SAFETY: the output is valid.
        let raw = output(0, DESCRIBE, |out| unsafe { driver::cuCtxGetDevice(out) })?;
        let device = Self::all()?.into_iter().find(|device| device.raw == raw);
        device.ok_or_else(|| Error::new(ErrorKind::NoDevice, DESCRIBE))
    }

    pub(crate) fn quirks(&self) -> Quirks {
        Quirks::new(Duration::from_nanos(if self.major >= 9 {
            32
        } else {
            1_024
        }))
    }

    pub(crate) fn cache_bytes(&self) -> Result<usize> {
        Ok(attribute(self.raw, Attribute::CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE)? as usize)
    }

    fn describe(ordinal: c_int) -> Result<Self> {
        // SAFETY: the output is valid.
        let raw = output(0, DESCRIBE, |out| unsafe {
            driver::cuDeviceGet(out, ordinal)
        })?;
        let major = attribute(raw, Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
        let minor = attribute(raw, Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
        let version = driver::version()?;
        let info = DeviceInfo {
            backend: "cuda",
            ordinal: ordinal as u32,
            name: text(raw, driver::cuDeviceGetName)?,
            pci_address: text(raw, driver::cuDeviceGetPCIBusId).ok(),
            driver_version: Some(format!("{}.{}", version / 1000, version % 1000 / 10)),
            device_version: Some(format!("{major}.{minor}")),
            simulated: false,
        };
        Ok(Self { raw, info, major })
    }
}

impl Device for CudaDevice {
    type Context = CudaContext;

    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    /// Opens the device's primary context, which cust, cudarc and the CUDA runtime use too.
    ///
    /// It stays open until the process ends, since closing it would wait for its work.
    fn context(&self) -> Result<CudaContext> {
        const OPERATION: &str = "open a CUDA context";
        driver::start(OPERATION)?;
        let raw = crate::thread::relaxed(OPERATION, || {
            // SAFETY: the output is valid.
            output(ptr::null_mut(), OPERATION, |out| unsafe {
                driver::cuDevicePrimaryCtxRetain(out, self.raw)
            })
        })?;
        // SAFETY: the context is this device's, and is never released.
        unsafe { CudaContext::new(self.clone(), raw, false, None) }
    }
}

fn attribute(device: CUdevice, attribute: Attribute) -> Result<c_int> {
    // SAFETY: the output is valid.
    output(0, DESCRIBE, |out| unsafe {
        driver::cuDeviceGetAttribute(out, attribute, device)
    })
}

fn text(
    device: CUdevice,
    read: unsafe fn(*mut c_char, c_int, CUdevice) -> Status,
) -> Result<String> {
    // SAFETY: both readers write no more than they are told to.
    let bytes = output([0_u8; 256], DESCRIBE, |out| unsafe {
        read(out.cast(), 255, device)
    })?;
    let text = CStr::from_bytes_until_nul(&bytes).unwrap_or_default();
    Ok(text.to_string_lossy().into_owned())
}
