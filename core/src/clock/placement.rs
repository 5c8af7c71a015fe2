use crate::backend::Timestamp;

/// Where one marker lies on the host's clock. Once given out, it never changes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Placement {
    pub(crate) time: Timestamp,
    /// In nanoseconds.
    pub(crate) uncertainty: u64,
    /// See [`Timing::from_enqueue`](crate::Timing::from_enqueue).
    pub(crate) from_enqueue: bool,
    /// For a marker on a device, its nanoseconds on the clock that durations are taken from.
    /// Neither slewing nor keeping times in order moves that clock.
    pub(crate) steady: Option<i64>,
}

impl Placement {
    /// A reading of the host's clock, moved up to `floor` if that is later.
    pub(crate) fn on_host(time: Timestamp, floor: Option<Self>) -> Self {
        let moved = floor.map_or(time, |floor| floor.time.max(time));
        Self {
            time: moved,
            uncertainty: moved.as_nanos() - time.as_nanos(),
            ..Self::default()
        }
    }
}

/// What a marker's time will be used for.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Role {
    /// Something starts here, so the time must not be before the submit time.
    pub(crate) starts: bool,
    /// The time since the previous marker is part of a duration, and must be exact.
    pub(crate) in_span: bool,
}

impl Role {
    /// The start of a span that lies in no other.
    pub(crate) const START: Self = Self {
        starts: true,
        in_span: false,
    };
    pub(crate) const END: Self = Self {
        starts: false,
        in_span: true,
    };
}

#[cfg(test)]
mod tests {
    use super::*;

    fn placement(time: u64, uncertainty: u64) -> Placement {
        Placement {
            time: Timestamp::from_nanos(time),
            uncertainty,
            ..Placement::default()
        }
    }

    #[test]
    fn a_host_reading_is_uncertain_by_as_much_as_it_was_moved() {
        let floor = |time| Some(placement(time, 7));
        for (floor, time, moved) in [(None, 100, 0), (floor(90), 100, 0), (floor(130), 130, 30)] {
            let placed = Placement::on_host(Timestamp::from_nanos(100), floor);
            assert_eq!(placed, placement(time, moved));
        }
    }
}
