use gputick_core::{Device, DeviceInfo, Result};

use crate::driver::{self, ContextId, Driver};
use crate::{MockContext, Simulator};

/// A simulated GPU.
#[derive(Clone, Debug)]
pub struct MockDevice {
    simulator: Simulator,
    info: DeviceInfo,
}

impl MockDevice {
    pub(crate) fn new(simulator: &Simulator, ordinal: u32) -> Self {
        Self {
            simulator: simulator.clone(),
            info: DeviceInfo {
                backend: "mock",
                ordinal,
                name: "Simulated GPU".to_owned(),
                pci_address: None,
                driver_version: Some(env!("CARGO_PKG_VERSION").to_owned()),
                device_version: Some(format!("{:?}", simulator.config().dialect)),
                simulated: true,
            },
        }
    }

    /// The machine that this device is in.
    pub fn simulator(&self) -> &Simulator {
        &self.simulator
    }

    /// Creates a further context. It has a clock domain of its own in the CUDA
    /// [dialect](crate::Dialect), and the device's in the others.
    ///
    /// # Errors
    /// An injected fault.
    pub fn create_context(&self) -> Result<MockContext> {
        self.open(Driver::create_context)
    }

    fn open(&self, call: fn(&Driver, u32) -> driver::Result<ContextId>) -> Result<MockContext> {
        const OPERATION: &str = "open a context";
        self.simulator.process.check(OPERATION)?;
        let opened = call(self.simulator.driver(), self.info.ordinal);
        let id = opened.map_err(|status| status.into_error(OPERATION))?;
        let domain = self.simulator.domain(self, id)?;
        Ok(MockContext::new(self.simulator.clone(), id, domain))
    }
}

impl Device for MockDevice {
    type Context = MockContext;

    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn context(&self) -> Result<MockContext> {
        self.open(Driver::retain_primary)
    }
}
