use super::{Context, Result};

/// One GPU. Holding a `Device` uses nothing on it.
pub trait Device: Send + Sync + 'static {
    /// The backend's context.
    type Context: Context;

    /// Describes the device without touching it.
    fn info(&self) -> &DeviceInfo;

    /// Opens the context that the rest of the process shares on this device.
    ///
    /// This is the first call that touches the GPU, and may block while the driver starts it.
    ///
    /// # Errors
    /// When the driver cannot start the device.
    fn context(&self) -> Result<Self::Context>;
}

/// What is known of a device before it is used.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub struct DeviceInfo {
    /// The name by which the backend is selected, such as `"mock"`.
    pub backend: &'static str,
    /// The device's index within its backend.
    pub ordinal: u32,
    /// The product name.
    pub name: String,
    /// The PCI address, as `domain:bus:device.function`.
    pub pci_address: Option<String>,
    /// The version of the driver's API.
    pub driver_version: Option<String>,
    /// The version of the device's architecture.
    pub device_version: Option<String>,
    /// Whether times from this device come from a simulation.
    pub simulated: bool,
}

/// Writes the short form, such as `mock:0`.
impl std::fmt::Display for DeviceInfo {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}:{}", self.backend, self.ordinal)
    }
}
