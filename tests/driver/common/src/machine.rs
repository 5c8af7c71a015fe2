use std::ffi::c_int;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use gputick_mock::driver::{ContextId, Driver};
use gputick_mock::{Config, Simulator, Time};
use parking_lot::Mutex;

use crate::entry::{Turnstile, watch_for_forks};
use crate::graph::Graphs;
use crate::memory::Heap;
use crate::module::Modules;
use crate::rocm::Rocm;
use crate::{Handle, Result, Status, thread};

const AGE_VARIABLE: &str = "GPUTICK_SIMULATED_DRIVER";

/// Whose library this is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Vendor {
    /// NVIDIA's.
    Cuda,
    /// AMD's.
    Hip,
}

/// Which release of the driver to act as.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Age {
    /// ROCm 7.3. For CUDA, the same as `Current`.
    Newest,
    /// CUDA 13.0, or ROCm 6.3.
    Current,
    /// CUDA 11.8, or ROCm 5.2.
    Old,
    /// HIP's first runtimes. For CUDA, the same as `Old`.
    Early,
}

impl Age {
    /// Whether this is CUDA 13, or ROCm 6.3 or later.
    pub fn is_recent(self) -> bool {
        matches!(self, Self::Newest | Self::Current)
    }
}

/// The simulator behind one library, and the objects that it does not model itself.
#[derive(Debug)]
pub struct Machine {
    /// The release that the library acts as.
    pub age: Age,
    pub(crate) vendor: Vendor,
    pub(crate) simulator: Simulator,
    pub(crate) turnstile: Turnstile,
    pub(crate) heap: Mutex<Heap>,
    pub(crate) modules: Mutex<Modules>,
    pub(crate) graphs: Mutex<Graphs>,
    pub(crate) rocm: Mutex<Rocm>,
    /// What the driver answers when it is started, if it has no GPU to give.
    failure: Option<Status>,
    /// How many contexts had been created when one was last destroyed.
    pub(crate) contexts_at_last_destroy: AtomicU64,
    /// Makes a HIP device's first use open it once.
    opening: Mutex<()>,
}

impl Machine {
    /// The driver has not been started in this process.
    pub const NOT_INITIALIZED: Status = Status(3);
    /// The machine has no GPU.
    pub const NO_DEVICE: Status = Status(100);
    /// The thread has no usable context.
    pub const INVALID_CONTEXT: Status = Status(201);
    /// There is nothing of that name.
    pub const NOT_FOUND: Status = Status(500);

    /// Starts two GPUs in real time, behind the driver that `GPUTICK_SIMULATED_DRIVER` names.
    ///
    /// # Panics
    /// If that names none.
    pub fn start(vendor: Vendor) -> Self {
        let name = std::env::var(AGE_VARIABLE).unwrap_or_default();
        let failing = name
            .strip_prefix("failing-")
            .and_then(|status| status.parse().ok());
        let (age, failure) = match name.as_str() {
            "newest" => (Age::Newest, None),
            "" | "current" => (Age::Current, None),
            "old" => (Age::Old, None),
            "early" => (Age::Early, None),
            "no-device" => (Age::Current, Some(Self::NO_DEVICE)),
            _ if failing.is_some() => (Age::Current, failing.map(Status)),
            _ => panic!("{AGE_VARIABLE} is {name:?}; tests/README.md lists what it may be"),
        };
        let preset = match (vendor, age) {
            (Vendor::Cuda, _) => Config::cuda(),
            (Vendor::Hip, Age::Early) => Config::early_hip(),
            (Vendor::Hip, _) => Config::hip(),
        };
        watch_for_forks();
        Self {
            age,
            vendor,
            simulator: Simulator::new(Config {
                devices: 2,
                time: Time::Real,
                // AMD's runtime converts event times to the host's clock, a little off each time.
                jitter: Duration::from_micros(if vendor == Vendor::Hip { 4 } else { 0 }),
                ..preset
            }),
            turnstile: Turnstile::default(),
            heap: Mutex::default(),
            modules: Mutex::default(),
            graphs: Mutex::default(),
            rocm: Mutex::default(),
            failure,
            contexts_at_last_destroy: AtomicU64::new(0),
            opening: Mutex::default(),
        }
    }

    /// The simulator's driver.
    pub fn driver(&self) -> &Driver {
        self.simulator.driver()
    }

    /// The number of GPUs, unless there is none.
    pub fn device_count(&self) -> Result<c_int> {
        self.failure
            .map_or(Ok(self.simulator.config().devices as c_int), Err)
    }

    /// Checks a device's ordinal.
    pub fn device(&self, device: c_int) -> Result<u32> {
        let exists = (0..self.device_count()?).contains(&device);
        exists
            .then_some(device as u32)
            .ok_or(Status::INVALID_DEVICE)
    }

    /// A device's product name, which says that it is simulated.
    pub fn device_name(&self, device: c_int) -> Result<&'static str> {
        self.device(device).map(|_| "Simulated GPU")
    }

    /// A device's PCI address.
    pub fn pci_address(&self, device: c_int) -> Result<String> {
        Ok(format!("0000:{:02x}:00.0", self.device(device)? + 1))
    }

    /// The size of each device's L2 cache.
    pub fn l2_bytes(&self) -> c_int {
        self.simulator.config().memory.l2_bytes as c_int
    }

    /// The calling thread's context. On HIP that is its device's, which opens at this first need.
    pub fn current(&self) -> Result<ContextId> {
        match self.vendor {
            Vendor::Cuda => thread::context().key().or(Err(Self::INVALID_CONTEXT)),
            Vendor::Hip => {
                let device = self.device(thread::DEVICE.get())?;
                let _opening = self.opening.lock();
                let open = self.driver().primary(device);
                open.map_or_else(|| self.driver().retain_primary(device), Ok)
            }
        }
    }

    /// Checks that a handle names a live context.
    pub fn context(&self, context: Handle) -> Result<ContextId> {
        let context = context.key().or(Err(Self::INVALID_CONTEXT))?;
        self.driver().context_device(context).map(|_| context)
    }

    /// Gives a reference to a context back, or with `destroy` all of them.
    pub fn close(&self, context: ContextId, destroy: bool) -> Result<()> {
        if destroy {
            self.driver().destroy_context(context)?;
        } else {
            self.driver().release_context(context)?;
        }
        if self.driver().context_device(context).is_err() {
            let created = self.simulator.counts().contexts.created;
            self.contexts_at_last_destroy
                .store(created, Ordering::Relaxed);
            self.heap.lock().free_all(context);
            self.modules.lock().unload_all(context);
        }
        Ok(())
    }

    /// Destroys a device's primary context, if it is open.
    pub fn reset(&self, device: c_int) -> Result<()> {
        let primary = self.driver().primary(self.device(device)?);
        primary.map_or(Ok(()), |context| self.close(context, true))
    }

    /// The current context, for a call that a graph capture forbids.
    pub(crate) fn current_outside_capture(&self) -> Result<ContextId> {
        let context = self.current()?;
        self.driver()
            .other_call(context, Some(thread::capture_mode()))?;
        Ok(context)
    }
}
