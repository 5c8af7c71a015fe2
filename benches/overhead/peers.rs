//! The methods that use the driver directly: the baseline, a hand-written pair, and the floors.

use std::hint::black_box;
use std::time::Duration;

use gputick::cuda::CudaStream;
use gputick::{Context, Stream};

use crate::driver::{BareEvent, get_current_context};
use crate::{BATCH, Method, launch};

pub(crate) struct Untimed(pub(crate) CudaStream);

impl Method for Untimed {
    fn enqueue(&mut self, work: Duration) {
        (0..BATCH).for_each(|_| launch(&self.0, work));
    }

    fn read(&mut self) {}
}

/// The driver calls that oneAPI Unified Runtime's CUDA adapter makes for a profiled command.
pub(crate) struct Baseline {
    stream: CudaStream,
    side: CudaStream,
    base: BareEvent,
    commands: Vec<[BareEvent; 3]>,
}

impl Baseline {
    pub(crate) fn new(stream: &CudaStream) -> Self {
        let side = stream.context().create_stream().unwrap();
        let base = BareEvent::new();
        base.record(&side);
        side.synchronize().unwrap();
        Self {
            stream: stream.clone(),
            side,
            base,
            commands: Vec::new(),
        }
    }
}

impl Method for Baseline {
    fn enqueue(&mut self, work: Duration) {
        for _ in 0..BATCH {
            get_current_context();
            get_current_context();
            let [queued, start, end] = [(); 3].map(|()| BareEvent::new());
            queued.record(&self.side);
            start.record(&self.stream);
            launch(&self.stream, work);
            end.record(&self.stream);
            self.commands.push([queued, start, end]);
        }
    }

    fn read(&mut self) {
        for [_queued, start, end] in self.commands.drain(..) {
            for event in [&start, &end] {
                self.base.synchronize();
                event.synchronize();
                black_box(event.since(&self.base));
            }
        }
    }
}

/// The driver calls of two fresh cust events round each launch.
pub(crate) struct FreshPair(pub(crate) CudaStream, pub(crate) Vec<[BareEvent; 2]>);

impl Method for FreshPair {
    fn enqueue(&mut self, work: Duration) {
        for _ in 0..BATCH {
            let [start, end] = [(); 2].map(|()| BareEvent::new());
            start.record(&self.0);
            launch(&self.0, work);
            end.record(&self.0);
            self.1.push([start, end]);
        }
    }

    fn read(&mut self) {
        for [start, end] in self.1.drain(..) {
            end.synchronize();
            black_box(end.since(&start));
        }
    }
}

/// The markers of each command.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Markers {
    Two,
    One,
    /// With a check that the last is still pending, as a queue must make before it shares that.
    OneChecked,
}

/// The least that the driver needs for gputick's markers: a record and a reading of each.
pub(crate) struct Floor {
    stream: CudaStream,
    markers: Markers,
    events: Vec<BareEvent>,
}

impl Floor {
    pub(crate) fn new(stream: &CudaStream, markers: Markers) -> Self {
        let count = if markers == Markers::Two {
            2 * BATCH
        } else {
            BATCH + 1
        };
        Self {
            stream: stream.clone(),
            markers,
            events: (0..count).map(|_| BareEvent::new()).collect(),
        }
    }
}

impl Method for Floor {
    fn enqueue(&mut self, work: Duration) {
        for (index, event) in self.events.iter().enumerate() {
            if index % 2 == 1 || (self.markers != Markers::Two && index > 0) {
                if self.markers == Markers::OneChecked {
                    black_box(self.events[index - 1].is_pending());
                }
                launch(&self.stream, work);
            }
            event.record(&self.stream);
        }
    }

    fn read(&mut self) {
        for pair in self.events.windows(2) {
            black_box(pair[1].quickly_since(&pair[0]));
        }
    }
}
