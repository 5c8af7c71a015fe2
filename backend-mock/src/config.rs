use std::time::Duration;

use gputick_core::backend::Quirks;
use gputick_core::backend::graph::StampLayout;

use crate::Call;

const fn nanos(count: u64) -> Duration {
    Duration::from_nanos(count)
}

/// The machine to simulate. Start from a preset, and change what the test is about.
///
/// ```
/// use gputick_mock::{Config, Simulator};
///
/// let simulator = Simulator::new(Config { hardware_queues: 1, drift_ppm: -100.0, ..Config::hip() });
/// ```
#[derive(Clone, Debug, PartialEq)]
#[expect(
    clippy::struct_excessive_bools,
    reason = "each is a separate trait of a driver"
)]
pub struct Config {
    /// Whose driver to behave like.
    pub dialect: Dialect,
    /// The number of GPUs.
    pub devices: u32,
    /// The hardware queues of each GPU, which its streams share.
    pub hardware_queues: usize,
    /// How many commands can be held behind gates before a call that enqueues blocks.
    pub queue_depth: usize,
    /// The source of all jitter, and of each device clock's offset.
    pub seed: u64,
    /// The host's clock.
    pub time: Time,
    /// The step of the device clocks.
    pub tick: Duration,
    /// How much faster than the host's the device clocks run at first, in parts per million.
    pub drift_ppm: f64,
    /// The most by which an event's time is off. The error changes every 62.5 ms, as it does by up
    /// to 4 µs when AMD's runtime measures its clock anew.
    pub jitter: Duration,
    /// Whether event times speed up and slow down with a [slewed](crate::Simulator::slew_host) host.
    pub follows_slew: bool,
    /// The form in which the driver gives elapsed time.
    pub resolution: Resolution,
    /// What calls cost the host.
    pub costs: Costs,
    /// What commands cost the device.
    pub delays: Delays,
    /// The speed of memory-bound work.
    pub memory: Memory,
    /// Which of a stream's optional abilities exist.
    pub abilities: Abilities,
    /// The size of each context's log of stamps.
    pub stamp_log: StampLayout,
    /// Whether the backend declares that its clock can be calibrated against the host's.
    pub ties_to_host: bool,
    /// Whether commands stay on the host until their stream is flushed or waited for.
    pub batches: bool,
    /// Whether a thread in relaxed capture mode can query and wait without breaking a capture.
    pub relaxed_mode_is_safe: bool,
}

impl Config {
    /// Two GPUs with the timings of an H100, and a clock domain for each context.
    pub fn cuda() -> Self {
        Self {
            dialect: Dialect::Cuda,
            devices: 2,
            hardware_queues: 8,
            queue_depth: 1024,
            seed: 0,
            time: Time::Virtual {
                uptime: Duration::from_secs(1),
            },
            tick: nanos(32),
            drift_ppm: 3.8,
            jitter: Duration::ZERO,
            follows_slew: false,
            resolution: Resolution::F32Millis,
            costs: Costs::H100,
            delays: Delays::H100,
            memory: Memory::H100,
            abilities: Abilities::ALL,
            stamp_log: StampLayout::DEFAULT,
            ties_to_host: true,
            batches: false,
            relaxed_mode_is_safe: true,
        }
    }

    /// Two GPUs with four hardware queues, and a clock domain for each device.
    ///
    /// The behaviour follows HIP's source. The timings are still those of an H100.
    pub fn hip() -> Self {
        Self {
            dialect: Dialect::Hip,
            hardware_queues: 4,
            follows_slew: true,
            ..Self::cuda()
        }
    }

    /// Like [`hip`](Self::hip), with the oddities of [`Dialect::EarlyHip`] and a 100 MHz clock.
    pub fn early_hip() -> Self {
        Self {
            dialect: Dialect::EarlyHip,
            tick: nanos(10),
            resolution: Resolution::Ticks { hertz: 100_000_000 },
            ..Self::hip()
        }
    }

    /// A backend whose clock cannot be calibrated against the host's.
    pub fn no_host_tie() -> Self {
        Self {
            ties_to_host: false,
            ..Self::cuda()
        }
    }

    /// A backend whose commands wait on the host for a flush.
    pub fn batching() -> Self {
        Self {
            batches: true,
            ..Self::cuda()
        }
    }

    /// Free calls, no delays and a perfect 1 ns clock, so that a span lasts exactly as long as its
    /// work.
    pub fn ideal() -> Self {
        Self {
            tick: nanos(1),
            drift_ppm: 0.0,
            costs: Costs::ZERO,
            delays: Delays::ZERO,
            ..Self::cuda()
        }
    }

    /// Every preset with its name, for tests that should hold on all of them.
    pub fn presets() -> [(&'static str, Self); 6] {
        [
            ("cuda", Self::cuda()),
            ("hip", Self::hip()),
            ("early_hip", Self::early_hip()),
            ("no_host_tie", Self::no_host_tie()),
            ("batching", Self::batching()),
            ("ideal", Self::ideal()),
        ]
    }

    pub(crate) fn quirks(&self) -> Quirks {
        let mut quirks = Quirks::new(self.tick);
        quirks.ties_to_host = self.ties_to_host;
        quirks.jitter = self.jitter;
        quirks.follows_slew = self.follows_slew;
        quirks.batches = self.batches;
        quirks
    }

    pub(crate) fn assert_valid(&self) {
        assert!(self.hardware_queues > 0, "`hardware_queues` must not be 0");
        assert!(self.queue_depth > 0, "`queue_depth` must not be 0");
        assert!(!self.tick.is_zero(), "`tick` must be at least 1 ns");
        assert!(
            self.memory.cold_bytes_per_nano > 0.0 && self.memory.warm_bytes_per_nano > 0.0,
            "the speeds in `memory` must be positive"
        );
    }
}

impl Default for Config {
    fn default() -> Self {
        Self::cuda()
    }
}

/// The family of drivers whose rules apply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    /// Each context has its own clock domain.
    Cuda,
    /// All contexts of a device are one, and share a clock domain.
    Hip,
    /// As [`Hip`](Self::Hip), and as its first runtimes were:
    ///
    /// - A record on the NULL stream blocks until every stream is done, and stamps the event then.
    /// - Only default event flags are accepted.
    /// - A query says not-ready until the event has been waited for or used for an elapsed time.
    /// - The elapsed time of an event that was never recorded is 0, with success.
    EarlyHip,
}

/// The host's clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Time {
    /// Time moves only by calls, sleeps, waits and [`advance`](crate::Simulator::advance).
    Virtual {
        /// What the clock reads at first.
        uptime: Duration,
    },
    /// The system's monotonic clock. Waits really block, and [`Costs`] are not charged.
    Real,
}

/// The form in which a driver gives the time between two events.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resolution {
    /// Whole nanoseconds.
    Nanos,
    /// Milliseconds in an `f32`.
    F32Millis,
    /// Ticks over the frequency that the device reports, as milliseconds in an `f32`.
    Ticks {
        /// The reported frequency. Zero makes every reading fail.
        hertz: u64,
    },
}

/// The host time that each driver call takes.
///
/// A poll that finds its work unfinished takes at least 50 ns, so that polling always ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Costs {
    /// Launching a kernel, a gate or a graph.
    pub launch: Duration,
    /// Recording a timed event.
    pub record: Duration,
    /// Recording an untimed event.
    pub record_untimed: Duration,
    /// Querying an event or a stream.
    pub query: Duration,
    /// Reading an elapsed time.
    pub elapsed: Duration,
    /// Asking whether a stream is capturing.
    pub is_capturing: Duration,
    /// Any other call, apart from the time for which it blocks.
    pub other: Duration,
}

impl Costs {
    /// As measured on an H100 with driver 580.
    pub const H100: Self = Self {
        launch: nanos(3200),
        record: nanos(900),
        record_untimed: nanos(140),
        query: nanos(154),
        elapsed: nanos(71),
        is_capturing: nanos(19),
        other: nanos(189),
    };

    /// Calls are free.
    pub const ZERO: Self = Self {
        launch: Duration::ZERO,
        record: Duration::ZERO,
        record_untimed: Duration::ZERO,
        query: Duration::ZERO,
        elapsed: Duration::ZERO,
        is_capturing: Duration::ZERO,
        other: Duration::ZERO,
    };

    pub(crate) fn of(&self, call: Call) -> Duration {
        match call {
            Call::Launch => self.launch,
            // The rest of a timed record is charged once the event is known to be timed.
            Call::Record => self.record_untimed.min(self.record),
            Call::Query => self.query,
            Call::Elapsed => self.elapsed,
            Call::IsCapturing => self.is_capturing,
            _ => self.other,
        }
    }
}

/// The time that the device adds to commands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Delays {
    /// From the end of a call until the device can begin its command.
    pub latency: Duration,
    /// The most that is added at random to `latency`.
    pub latency_jitter: Duration,
    /// How long a kernel holds its queue before it starts.
    pub dispatch: Duration,
    /// The most that is added at random to `dispatch`.
    pub dispatch_jitter: Duration,
    /// How long a timed event holds its queue before it is stamped.
    pub marker: Duration,
}

impl Delays {
    /// Fitted to an H100: recording and waiting on an idle stream takes 6 µs, and a pair of events
    /// behind a gate overstates a kernel by 3.1 µs.
    pub const H100: Self = Self {
        latency: nanos(3000),
        latency_jitter: nanos(1000),
        dispatch: nanos(1475),
        dispatch_jitter: nanos(50),
        marker: nanos(1600),
    };

    /// Commands start at once, and markers take no time.
    pub const ZERO: Self = Self {
        latency: Duration::ZERO,
        latency_jitter: Duration::ZERO,
        dispatch: Duration::ZERO,
        dispatch_jitter: Duration::ZERO,
        marker: Duration::ZERO,
    };
}

/// The cache model behind [`Kernel::Read`](crate::Kernel::Read).
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Memory {
    /// The size of the L2 cache.
    pub l2_bytes: u64,
    /// The speed of reading a buffer that is in the cache, which is also its GB/s.
    pub warm_bytes_per_nano: f64,
    /// The speed of reading one that is not.
    pub cold_bytes_per_nano: f64,
}

impl Memory {
    /// Round figures for a card of the H100's class.
    pub const H100: Self = Self {
        l2_bytes: 50 << 20,
        warm_bytes_per_nano: 6000.0,
        cold_bytes_per_nano: 3000.0,
    };
}

/// The optional abilities of a stream. One that is off fails as unsupported.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(clippy::struct_excessive_bools, reason = "each is a separate ability")]
pub struct Abilities {
    /// [`Stream::spin`](gputick_core::Stream::spin).
    pub spin: bool,
    /// [`Stream::gate`](gputick_core::Stream::gate).
    pub gate: bool,
    /// [`Stream::flush_l2`](gputick_core::Stream::flush_l2).
    pub flush_l2: bool,
    /// [`Stream::graphs`](gputick_core::Stream::graphs).
    pub graphs: bool,
}

impl Abilities {
    /// Every ability.
    pub const ALL: Self = Self {
        spin: true,
        gate: true,
        flush_l2: true,
        graphs: true,
    };

    /// A backend that only times.
    pub const NONE: Self = Self {
        spin: false,
        gate: false,
        flush_l2: false,
        graphs: false,
    };
}
