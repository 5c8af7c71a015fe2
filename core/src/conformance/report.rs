use std::fmt;

/// How a check came out, from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize),
    serde(rename_all = "lowercase")
)]
pub enum Status {
    /// All that it looks at is right.
    Pass,
    /// It needs something that the backend or the machine lacks.
    Skip,
    /// Times are right, but coarser or dearer than they should be.
    Warn,
    /// A contract is broken, or times cannot be trusted.
    Fail,
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Pass => "pass",
            Self::Skip => "skip",
            Self::Warn => "warn",
            Self::Fail => "fail",
        })
    }
}

/// What one check found. Of several devices' results, it is the worst.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Finding {
    /// The check's name, such as `event-reuse`.
    pub name: &'static str,
    /// How it came out.
    pub status: Status,
    /// What was seen, in a sentence.
    pub detail: String,
}

/// What a run of a [`Suite`](super::Suite) found. It displays as a line for each check.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use = "a failed check is only reported; call `assert_passed`"]
pub struct Report {
    pub(super) findings: Vec<Finding>,
}

impl Report {
    /// A finding for each check, in the order in which they ran.
    pub fn findings(&self) -> &[Finding] {
        &self.findings
    }

    /// The names of the checks that came out as `status`.
    pub fn names(&self, status: Status) -> Vec<&'static str> {
        let matching = self.findings.iter().filter(|it| it.status == status);
        matching.map(|finding| finding.name).collect()
    }

    /// Whether no check failed.
    pub fn passed(&self) -> bool {
        self.names(Status::Fail).is_empty()
    }

    /// Ends a test.
    ///
    /// # Panics
    /// With the whole report, if a check failed.
    #[track_caller]
    pub fn assert_passed(&self) {
        let failed = self.names(Status::Fail);
        assert!(failed.is_empty(), "failed: {}\n{self}", failed.join(", "));
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = self.findings.iter().map(|finding| finding.name.len());
        let width = names.max().unwrap_or(0);
        self.findings.iter().try_for_each(|finding| {
            let Finding {
                name,
                status,
                detail,
            } = finding;
            writeln!(f, "{status}  {name:width$}  {detail}")
        })
    }
}
