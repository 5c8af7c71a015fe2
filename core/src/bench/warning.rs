use std::fmt;
use std::time::Duration;

/// A reason to doubt a [`Measurement`](super::Measurement).
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Warning {
    /// The net time is under a quarter of the floor, so a small error in that is large in this.
    NearFloor,
    /// This many gates opened by their limit. Their batches were thrown away.
    GateTimedOut(u64),
    /// Gates kept timing out, so samples were taken without one, and include the host's delays.
    Ungated,
    /// Gates timed out with none of the work behind them, because each launch waits for its kernel.
    BlockingLaunches,
    /// The last samples took this many times as long as the first.
    SpeedShifted(f64),
    /// The samples do not have one speed.
    MixedSpeeds {
        /// The net time of a quick sample.
        fast: Duration,
        /// The net time of a slow one.
        slow: Duration,
    },
    /// Batches had to wait for the device, so another process or stream was using it.
    Disturbed,
    /// There were too few rounds for the stated confidence. The interval is their whole range.
    FewRounds,
    /// The driver gave this many impossible times. They were left out.
    InvalidReadings(u64),
}

impl Warning {
    pub(super) fn is_unsteady(&self) -> bool {
        matches!(
            self,
            Self::SpeedShifted(_) | Self::MixedSpeeds { .. } | Self::Disturbed
        )
    }
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NearFloor => f.write_str(
                "the time is near the floor; give the kernel more work, or use the raw time",
            ),
            Self::GateTimedOut(count) => write!(
                f,
                "the gate timed out ({count}×); do not wait for the device in the work, or raise \
                 the gate's limit"
            ),
            Self::Ungated => {
                f.write_str("the samples were taken with no gate, and include the host's delays")
            }
            Self::SpeedShifted(ratio) => write!(
                f,
                "the time shifted by {:+.1}% during the run; warm up for longer, or lock the \
                 device's clocks",
                (ratio - 1.0) * 100.0
            ),
            Self::BlockingLaunches => f.write_str(
                "every launch waits for its kernel; unset CUDA_LAUNCH_BLOCKING, \
                 HIP_LAUNCH_BLOCKING and AMD_SERIALIZE_KERNEL, and detach any debugger or profiler",
            ),
            Self::MixedSpeeds { fast, slow } => write!(
                f,
                "the samples mix speeds, from {fast:.2?} to {slow:.2?}; make every launch do the \
                 same work, or time each kind apart"
            ),
            Self::Disturbed => f.write_str(
                "another process or stream was using the device, so the time may be too long; \
                 measure again when the device is idle",
            ),
            Self::FewRounds => {
                f.write_str("too few rounds for the stated confidence; raise the time limit")
            }
            Self::InvalidReadings(count) => write!(
                f,
                "impossible times were left out ({count}×); run `gputick doctor`"
            ),
        }
    }
}
