use std::any::Any;
use std::fmt;
use std::sync::Arc;

use enum_dispatch::enum_dispatch;

use super::{erase, native};
use crate::{AnyContext, Device, DeviceInfo, Result};

/// A device of whichever backend was chosen at run time.
#[derive(Clone)]
pub struct AnyDevice(DeviceChoice);

impl AnyDevice {
    /// Wraps a device of any backend, another crate's too.
    pub fn new(device: impl Device) -> Self {
        erase!(device, CudaDevice, HipDevice, MockDevice, |device| {
            OtherDevice(Arc::new(device))
        })
    }

    /// The backend's own device.
    ///
    /// # Errors
    /// [`WrongBackend`](crate::ErrorKind::WrongBackend) if it is not a `T`.
    #[inline]
    pub fn native<T: Device>(&self) -> Result<&T> {
        native(self.0.native())
    }
}

impl Device for AnyDevice {
    type Context = AnyContext;

    fn info(&self) -> &DeviceInfo {
        self.0.describe()
    }

    fn context(&self) -> Result<AnyContext> {
        self.0.open()
    }
}

impl fmt::Debug for AnyDevice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "AnyDevice({})", self.info())
    }
}

#[enum_dispatch(DeviceBridge)]
#[derive(Clone)]
enum DeviceChoice {
    #[cfg(feature = "gputick-cuda")]
    Cuda(crate::cuda::CudaDevice),
    #[cfg(feature = "gputick-hip")]
    Hip(crate::hip::HipDevice),
    #[cfg(feature = "mock")]
    Mock(crate::mock::MockDevice),
    Other(OtherDevice),
}

#[enum_dispatch]
trait DeviceBridge: Send + Sync {
    fn native(&self) -> &dyn Any;
    fn describe(&self) -> &DeviceInfo;
    fn open(&self) -> Result<AnyContext>;
}

impl<T: Device> DeviceBridge for T {
    #[inline]
    fn native(&self) -> &dyn Any {
        self
    }

    #[inline]
    fn describe(&self) -> &DeviceInfo {
        self.info()
    }

    #[inline]
    fn open(&self) -> Result<AnyContext> {
        self.context().map(AnyContext::new)
    }
}

#[derive(Clone)]
struct OtherDevice(Arc<dyn DeviceBridge>);

impl DeviceBridge for OtherDevice {
    fn native(&self) -> &dyn Any {
        self.0.native()
    }

    fn describe(&self) -> &DeviceInfo {
        self.0.describe()
    }

    fn open(&self) -> Result<AnyContext> {
        self.0.open()
    }
}
