//! Whether a run is slower than its baseline.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::time::Duration;

use serde::Serialize;

use super::{Baseline, BaselineDevice, BaselineError, SavedResult, refuse_duplicates};
use crate::backend::DeviceInfo;
use crate::bench::measurement::micros;
use crate::bench::ranking::printable;
use crate::bench::{Measurement, Mode, Warning};

/// What [`Baseline::check`] found. It prints as a table.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[must_use = "ask whether the check passed"]
pub struct BaselineCheck {
    passed: bool,
    results: Vec<CheckedResult>,
    /// How the device or its driver differs from the baseline's.
    notes: Vec<String>,
}

/// One line of a [`BaselineCheck`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct CheckedResult {
    /// The candidate's name.
    pub name: String,
    /// The mode that it was timed in.
    pub mode: Mode,
    /// Its net time in the baseline, in nanoseconds, unless it is new.
    pub saved_ns: Option<u64>,
    /// Its net time in this run, in nanoseconds, unless it is missing.
    pub net_ns: Option<u64>,
    /// The verdict.
    pub change: Change,
}

/// How a result stands to the saved one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Change {
    /// It is within the [tolerance](Baseline::tolerance).
    Same,
    /// It takes less time, by more than the tolerance.
    Faster,
    /// The baseline has no such result.
    New,
    /// It takes more time, by more than the tolerance. This fails the check.
    Slower,
    /// It reads slower, but the two intervals overlap or an unsteady time could explain it; or only
    /// some of its launches are slower. This fails the check.
    Unsure,
    /// Only the baseline has it: it failed, was renamed or was left out. This fails the check.
    Missing,
}

impl Change {
    /// Whether this fails the check.
    pub fn fails(self) -> bool {
        matches!(self, Self::Slower | Self::Unsure | Self::Missing)
    }
}

impl Baseline {
    /// Checks `measurements`, which were taken on `device`, against the saved results.
    ///
    /// # Errors
    /// [`OtherDevice`](BaselineError::OtherDevice) or [`Duplicate`](BaselineError::Duplicate). A
    /// regression is no error: see [`BaselineCheck::passed`].
    pub fn check<'a>(
        &self,
        device: &DeviceInfo,
        measurements: impl IntoIterator<Item = &'a Measurement>,
    ) -> Result<BaselineCheck, BaselineError> {
        self.check_device(device)?;
        let (current, warnings): (Vec<_>, Vec<_>) = (measurements.into_iter())
            .map(|time| (SavedResult::of(time), &time.warnings))
            .unzip();
        refuse_duplicates(&current)?;

        let saved: HashMap<_, _> = self
            .results
            .iter()
            .map(|saved| (saved.key(), saved))
            .collect();
        let timed = current.iter().zip(warnings).map(|(now, warnings)| {
            let saved = saved.get(&now.key());
            CheckedResult {
                name: now.name.clone(),
                mode: now.mode,
                saved_ns: saved.map(|saved| saved.net_ns),
                net_ns: Some(now.net_ns),
                change: saved.map_or(Change::New, |saved| self.change(saved, now, warnings)),
            }
        });
        let present: HashSet<_> = current.iter().map(SavedResult::key).collect();
        let missing = self
            .results
            .iter()
            .filter(|saved| !present.contains(&saved.key()));
        let missing = missing.map(|saved| CheckedResult {
            name: saved.name.clone(),
            mode: saved.mode,
            saved_ns: Some(saved.net_ns),
            net_ns: None,
            change: Change::Missing,
        });

        let results: Vec<_> = timed.chain(missing).collect();
        Ok(BaselineCheck {
            passed: !results.iter().any(|result| result.change.fails()),
            results,
            notes: self.notes(&BaselineDevice::of(device)),
        })
    }

    fn change(&self, saved: &SavedResult, now: &SavedResult, warnings: &[Warning]) -> Change {
        let tolerance =
            (saved.net_ns as f64 * self.tolerance).max(self.min_tolerance.as_nanos() as f64);
        let difference = now.net_ns.abs_diff(saved.net_ns);
        // A median hides a minority of slow launches. A saved time that had them too is as uncertain.
        let most = (saved.net_ns + 2 * saved.uncertainty_ns) as f64 + tolerance;
        let has_new_slow_launches = warnings.iter().any(|warning| {
            matches!(warning, Warning::MixedSpeeds { slow, .. } if slow.as_nanos() as f64 > most)
        });
        // An unsteady time leaves no doubt if it is too slow even at its fastest.
        let casts_doubt = |warning: &Warning| match *warning {
            Warning::MixedSpeeds { fast, .. } => fast.as_nanos() as f64 <= most,
            Warning::SpeedShifted(ratio) => now.net_ns as f64 / ratio.max(ratio.recip()) <= most,
            _ => warning.is_unsteady(),
        };
        let is_doubtful = warnings.iter().any(casts_doubt);
        if has_new_slow_launches && is_doubtful {
            Change::Unsure
        } else if difference as f64 <= tolerance {
            Change::Same
        } else if now.net_ns < saved.net_ns {
            Change::Faster
        } else if is_doubtful || difference <= now.uncertainty_ns + saved.uncertainty_ns {
            Change::Unsure
        } else {
            Change::Slower
        }
    }

    fn notes(&self, current: &BaselineDevice) -> Vec<String> {
        let driver = |device: &BaselineDevice| device.driver.clone().unwrap_or("unknown".into());
        let facts = [
            ("device", self.device.model(), current.model()),
            ("driver", driver(&self.device), driver(current)),
        ];
        let differing = facts.into_iter().filter(|(_, saved, now)| saved != now);
        let note = |(what, saved, now)| {
            format!("the baseline's {what} was {saved}, and this one is {now}")
        };
        differing.map(note).collect()
    }
}

impl BaselineCheck {
    /// Whether no result [fails](Change::fails) the check.
    pub fn passed(&self) -> bool {
        self.passed
    }

    /// This run's results in the order given, and then those that only the baseline has.
    pub fn results(&self) -> &[CheckedResult] {
        &self.results
    }
}

/// Control characters in names are escaped.
impl fmt::Display for BaselineCheck {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = |[saved, now, change, verdict, name]: [&str; 5]| {
            format!("{saved:>12} {now:>12} {change:>8}  {verdict:7}  {name}")
        };
        writeln!(
            f,
            "{}",
            line(["saved µs", "now µs", "change", "verdict", "candidate"])
        )?;
        for result in &self.results {
            let [saved, now] = [result.saved_ns, result.net_ns]
                .map(|time| time.map_or("-".into(), |nanos| micros(Duration::from_nanos(nanos))));
            let change = match (result.saved_ns, result.net_ns) {
                (Some(saved @ 1..), Some(now)) => {
                    format!("{:+.1}%", (now as f64 / saved as f64 - 1.0) * 100.0)
                }
                _ => "-".into(),
            };
            let name = format!("{}, {}", printable(&result.name), result.mode);
            writeln!(
                f,
                "{}",
                line([&saved, &now, &change, &result.change.to_string(), &name])
            )?;
        }
        (self.notes.iter()).try_for_each(|note| writeln!(f, "note: {}", printable(note)))?;
        match self
            .results
            .iter()
            .filter(|result| result.change.fails())
            .count()
        {
            0 => f.write_str("passed: nothing is slower than the baseline"),
            failed => write!(
                f,
                "failed: {failed} of {} are slower, unsure or missing",
                self.results.len()
            ),
        }
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Same => "same",
            Self::Faster => "faster",
            Self::New => "new",
            Self::Slower => "slower",
            Self::Unsure => "unsure",
            Self::Missing => "missing",
        })
    }
}
