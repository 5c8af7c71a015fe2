//! How much of the time spans covered, and for how much of that the stream is proven to have had work.

use super::tally::Tally;
use super::union::Union;
use super::{Basis, Figure, Period};
use crate::backend::Timestamp;
use crate::profiler::Record;

/// How much of a running sum earlier periods have reported.
#[derive(Default)]
pub(super) struct Reported(u64);

impl Reported {
    /// The part of `sum` that belongs to `period`.
    pub(super) fn part(&mut self, sum: u64, period: Period) -> u64 {
        if period == Period::Ever {
            return sum;
        }
        let part = sum.saturating_sub(self.0);
        self.0 += part;
        part
    }
}

/// The figures of a [`Row`](super::Row) that have the same names.
#[derive(Clone, Copy)]
pub(super) struct Covered {
    pub(super) busy: Option<Figure>,
    pub(super) proven_work: Option<Figure>,
    pub(super) idle: Option<Figure>,
}

impl Covered {
    /// For a label whose timed spans cover `busy`, or at least that if it is not exact.
    pub(super) fn of_label(tally: &Tally, busy: u64, is_exact: bool) -> Self {
        let proven_work = if tally.basis() == Basis::Estimated {
            // Work inside spans that overlap would be estimated twice.
            tally
                .figure(tally.proven_work)
                .filter(|_| busy >= tally.covered)
        } else {
            tally.observed(tally.in_device_time(busy).saturating_sub(tally.unproven))
        };
        Self {
            busy: busy_figure(tally, busy, is_exact),
            proven_work,
            idle: None,
        }
    }
}

fn busy_figure(tally: &Tally, nanos: u64, is_exact: bool) -> Option<Figure> {
    let mut figure = tally.observed(tally.in_device_time(nanos))?;
    if !is_exact {
        figure.basis = Basis::Observed;
    }
    Some(figure)
}

/// The spans of a whole track or device.
pub(super) struct Cover {
    busy: Union,
    proven_work: Union,
    first_start: Timestamp,
    last_end: Timestamp,
    reported_busy: Reported,
    reported_work: Reported,
    reported_idle: Reported,
}

impl Cover {
    pub(super) fn new(stretches: usize) -> Self {
        Self {
            busy: Union::new(stretches),
            proven_work: Union::new(stretches),
            first_start: Timestamp::MAX,
            last_end: Timestamp::ZERO,
            reported_busy: Reported::default(),
            reported_work: Reported::default(),
            reported_idle: Reported::default(),
        }
    }

    pub(super) fn add(&mut self, record: &Record, settled_until: Timestamp) {
        let (start, end) = (record.timing.start, record.timing.end);
        self.busy.add(start, end, settled_until);
        if record.proven_since < end {
            self.proven_work
                .add(record.proven_since, end, settled_until);
        }
        self.first_start = self.first_start.min(start);
        self.last_end = self.last_end.max(end);
    }

    pub(super) fn report(
        &mut self,
        tally: &Tally,
        period: Period,
        settled_until: Timestamp,
    ) -> Covered {
        let (busy, is_exact) = self.busy.length(settled_until);
        // Work inside a span that has not finished yet waits until that is covered too.
        let work = self.proven_work.length(settled_until).0.min(busy);
        let idle = ((self.last_end - self.first_start).as_nanos() as u64).saturating_sub(busy);

        let busy = busy_figure(tally, self.reported_busy.part(busy, period), is_exact);
        let work = tally.observed(tally.in_device_time(self.reported_work.part(work, period)));
        let idle = tally.observed(tally.in_device_time(self.reported_idle.part(idle, period)));
        // A sample says nothing of how the spans that it left out overlapped.
        Covered {
            busy,
            proven_work: work.filter(|_| tally.basis() != Basis::Estimated),
            idle: idle.filter(|idle| is_exact && idle.basis == Basis::Exact),
        }
    }
}
