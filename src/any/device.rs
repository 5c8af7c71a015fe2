use super::any_handle;
use crate::{AnyContext, Device, DeviceInfo, Result};

any_handle! {
    /// A device of whichever backend was chosen at run time.
    ///
    /// ```
    /// use gputick::{Context, Device};
    ///
    /// let device = gputick::device("mock")?;
    /// assert!(device.info().simulated);
    /// let stream = device.context()?.create_stream()?;
    /// stream.native::<gputick::mock::MockStream>()?;
    /// # Ok::<(), gputick::Error>(())
    /// ```
    #[derive(Clone)]
    pub struct AnyDevice(DeviceChoice: DeviceBridge);
    wraps Device as dyn ErasedDevice: CudaDevice, HipDevice, MockDevice;
    native = |device| device;
    device = |this| this.info();
}

impl Device for AnyDevice {
    type Context = AnyContext;

    fn info(&self) -> &DeviceInfo {
        self.0.erased().any_info()
    }

    fn context(&self) -> Result<AnyContext> {
        self.0.erased().any_context()
    }
}

/// [`Device`] without its associated type.
trait ErasedDevice {
    fn any_info(&self) -> &DeviceInfo;
    fn any_context(&self) -> Result<AnyContext>;
}

impl<T: Device> ErasedDevice for T {
    fn any_info(&self) -> &DeviceInfo {
        self.info()
    }

    fn any_context(&self) -> Result<AnyContext> {
        self.context().map(AnyContext::new)
    }
}
