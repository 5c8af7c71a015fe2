use std::sync::Arc;
use std::time::Duration;

use gputick_core::backend::{ClockDomain, DomainRegistry, HostClock, Process};
use gputick_core::{Device, Error, ErrorKind, Result, Timestamp};

use crate::driver::{ContextId, Driver};
use crate::{Config, Counts, Fault, MockContext, MockDevice, Probes};

/// A simulated machine: its host clock, its driver and its GPUs.
///
/// Clones are cheap and name the same machine. Separate simulators share nothing, so tests can run
/// side by side. Methods that take a device's ordinal panic if there is no such device, unless they
/// return a `Result`.
#[derive(Clone, Debug)]
pub struct Simulator {
    pub(crate) driver: Arc<Driver>,
    domains: Arc<DomainRegistry<ContextId>>,
    pub(crate) process: Process,
}

impl Simulator {
    /// Starts a machine on which no GPU has been used.
    ///
    /// # Panics
    /// If `config` describes no possible machine, such as one with no hardware queue.
    pub fn new(config: Config) -> Self {
        Self {
            driver: Arc::new(Driver::new(config)),
            domains: Arc::default(),
            process: Process::current(),
        }
    }

    /// What the machine was built from.
    pub fn config(&self) -> &Config {
        self.driver.config()
    }

    /// The driver beneath the backend, for tests that need its raw behaviour.
    pub fn driver(&self) -> &Driver {
        &self.driver
    }

    /// Lists the GPUs, and touches none.
    pub fn devices(&self) -> Vec<MockDevice> {
        (0..self.config().devices)
            .map(|ordinal| MockDevice::new(self, ordinal))
            .collect()
    }

    /// One GPU.
    ///
    /// # Errors
    /// [`NoDevice`](ErrorKind::NoDevice).
    pub fn device(&self, ordinal: u32) -> Result<MockDevice> {
        let count = self.config().devices;
        if ordinal < count {
            Ok(MockDevice::new(self, ordinal))
        } else {
            Err(Error::new(ErrorKind::NoDevice, "open a device")
                .with_detail(format!("no mock:{ordinal} among {count} simulated GPUs")))
        }
    }

    /// Opens the primary context of one GPU.
    ///
    /// # Errors
    /// [`NoDevice`](ErrorKind::NoDevice), or an injected fault.
    pub fn context(&self, ordinal: u32) -> Result<MockContext> {
        self.device(ordinal)?.context()
    }

    /// The host's clock, to hand to code that takes one.
    pub fn host(&self) -> Arc<dyn HostClock> {
        self.driver.clone()
    }

    /// The present on the host's clock. Reading it takes no time.
    pub fn now(&self) -> Timestamp {
        self.driver.now()
    }

    /// Lets `duration` pass.
    pub fn advance(&self, duration: Duration) {
        self.driver.state().pass(duration);
    }

    /// Lets time pass until `time`, if that lies ahead.
    pub fn advance_to(&self, time: Timestamp) {
        self.driver.state().pass_until(time);
    }

    /// Lets time pass until all work whose times are known has finished.
    pub fn run_until_idle(&self) {
        let mut state = self.driver.state();
        let idle = state.scheduler.idle_at();
        state.pass_until(idle);
    }

    /// Arms a fault. Any number can be armed at once.
    pub fn inject(&self, fault: Fault) {
        self.driver.state().faults.arm(fault);
    }

    /// Disarms every fault.
    pub fn clear_faults(&self) {
        self.driver.state().faults.clear();
    }

    /// How many times a fault has struck.
    pub fn faults_struck(&self) -> u64 {
        self.driver.state().faults.struck
    }

    /// Steps a device clock's drift to `ppm`, where it stays.
    pub fn set_drift(&self, device: u32, ppm: f64) {
        self.ramp_drift(device, ppm, Duration::ZERO);
    }

    /// Moves a device clock's drift steadily to `ppm` over the coming `duration`.
    pub fn ramp_drift(&self, device: u32, ppm: f64, duration: Duration) {
        let mut state = self.driver.state();
        let now = state.now;
        state.gpu(device).clock.ramp(now, ppm, duration);
    }

    /// Makes the host's clock run `ppm` faster than its natural speed from now on, as chrony and
    /// timesyncd do to correct it. The devices keep their speed, so work that is enqueued from now
    /// on takes that much more of the host's time. Work that is already enqueued keeps its times.
    ///
    /// # Panics
    /// Beyond ±100,000 ppm, which is Linux's limit.
    pub fn slew_host(&self, ppm: f64) {
        self.driver.slew.set(self.driver.state().now, ppm);
    }

    /// What the host's clock would show at `time`, had it never been [slewed](Self::slew_host).
    /// The difference of two such times is a true duration.
    pub fn unslewed(&self, time: Timestamp) -> Timestamp {
        self.driver.slew.unslewed(time)
    }

    /// Makes a device's clock jump against the host's, as it does when the machine is suspended.
    pub fn jump_clock(&self, device: u32, nanos: i64) {
        let mut state = self.driver.state();
        let now = state.now;
        state.gpu(device).clock.jump(now, nanos);
    }

    /// Sets how fast a device runs the kernels that are enqueued from now on: at 0.5 they take
    /// twice as long.
    ///
    /// # Panics
    /// If `speed` is not positive.
    pub fn set_speed(&self, device: u32, speed: f64) {
        assert!(speed > 0.0, "the speed must be positive");
        self.driver.state().gpu(device).speed = speed;
    }

    /// Faults every context of a device, as if it had fallen off the bus.
    pub fn lose_device(&self, device: u32) {
        self.driver.state().lose_device(device);
    }

    /// What has been asked of the driver, on all devices.
    pub fn counts(&self) -> Counts {
        self.driver.state().counts
    }

    /// What has been asked of one device.
    pub fn device_counts(&self, device: u32) -> Counts {
        self.driver.state().gpu(device).counts
    }

    /// The probe streams and base events on one device.
    pub fn probes(&self, device: u32) -> Probes {
        self.driver.state().probes(device)
    }

    /// How many graph captures a forbidden call has broken.
    pub fn broken_captures(&self) -> u64 {
        self.driver.state().broken_captures
    }

    /// How many calls named a stream or an event that had been destroyed.
    pub fn stale_uses(&self) -> u64 {
        self.driver.state().stale_uses
    }

    pub(crate) fn domain(&self, device: &MockDevice, id: ContextId) -> Result<Arc<ClockDomain>> {
        self.domains.get_or_create(id, || {
            let (info, quirks) = (device.info().clone(), self.config().quirks());
            Ok(ClockDomain::new(info, quirks, self.host()))
        })
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.driver, &other.driver)
    }
}

/// A machine with the [CUDA preset](Config::cuda).
impl Default for Simulator {
    fn default() -> Self {
        Self::new(Config::default())
    }
}
