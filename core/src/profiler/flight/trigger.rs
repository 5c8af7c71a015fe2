use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use crate::backend::{Error, ErrorKind, Result};

/// A label whose spans a [`FlightRecorder`](super::FlightRecorder) reports if they take too long.
///
/// ```
/// # use std::time::Duration;
/// # use gputick_core::profiler::Trigger;
/// assert_eq!("step>5ms".parse(), Ok(Trigger::new("step", Duration::from_millis(5))));
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Trigger {
    /// The label, on any track.
    pub label: String,
    /// A span is a culprit if it lasts longer than this. So is one that is still unfinished this
    /// long, and a tenth of a second more, after the host began it.
    pub longer_than: Duration,
}

impl Trigger {
    /// A trigger for spans of `label` that take `longer_than` this.
    pub fn new(label: &str, longer_than: Duration) -> Self {
        Self {
            label: label.to_owned(),
            longer_than,
        }
    }
}

impl FromStr for Trigger {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let misspelt = || {
            Error::new(ErrorKind::InvalidArgument, "set a trigger")
                .with_detail(format!("{text:?} is not LABEL>DURATION, such as step>5ms"))
        };
        let parts = text
            .rsplit_once('>')
            .filter(|(label, _)| !label.trim().is_empty());
        let (label, duration) = parts.ok_or_else(misspelt)?;
        let duration = humantime::parse_duration(duration.trim());
        Ok(Self::new(
            label.trim(),
            duration.map_err(|cause| misspelt().with_source(cause))?,
        ))
    }
}

/// Writes the text that parses back to the same trigger.
impl fmt::Display for Trigger {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}>{}",
            self.label,
            humantime::format_duration(self.longer_than)
        )
    }
}
