//! What all readers of one context's stamps share: the log, its clock, and what a stamp costs.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use super::{Clock, TickClock, TickSource};
use crate::backend::graph::{
    Cursor, Edge, GraphStream, Rewrite, Stamp, StampForm, StampLayout, StampLease, StampLog,
    StampNode,
};
use crate::backend::{Error, ErrorKind, EventOptions, Result, TimingEvent};

/// How many times the clock's step, and the cost of a stamp, are measured. The median counts.
const TRIALS: usize = 5;
/// The length of the chain of stamps whose cost is measured.
const CHAIN: usize = 33;
/// Long enough for the next stamp to be launched and waiting.
const LINGER: Duration = Duration::from_micros(4);

pub(crate) struct StampClock {
    pub(crate) log: Arc<StampLog>,
    pub(crate) ticks: TickClock,
    /// A recent value of the device's counter, which has the high bits that entries lack.
    recent: Arc<AtomicU64>,
    /// A completed event, which a lost device can no longer answer for.
    witness: Box<dyn TimingEvent>,
    /// What a stamp costs when it is plain, overlapping and deferred.
    costs: [OnceLock<Duration>; 3],
}

impl StampClock {
    /// **Blocks** while it loads the kernels and measures the clock's step.
    pub(super) fn start(clock: &Clock) -> Result<Self> {
        let stream = (clock.create_stream)()?;
        let graphs = stream.graphs()?;
        let log = graphs.stamp_log()?;
        let witness = clock.create_event(EventOptions::MARKER)?;
        stream.record(&*witness)?;

        let header = |word: usize| Ok(log.words()?[word].load(Ordering::Acquire));
        let step = median(|| {
            graphs.read_clock()?;
            stream.synchronize()?;
            header(StampLayout::CLOCK_STEP)
        })?;
        let step = Duration::from_nanos(to_nanos(&log, step)).max(clock.domain().quirks().tick);
        let recent = Arc::new(AtomicU64::new(header(StampLayout::CLOCK_VALUE)?));
        let source = ClockReads {
            graphs,
            log: Arc::clone(&log),
            recent: Arc::clone(&recent),
        };
        Ok(Self {
            ticks: TickClock::new(clock, step, Box::new(source)),
            log,
            recent,
            witness,
            costs: Default::default(),
        })
    }

    /// What the stamp at `position` read, in nanoseconds, if the log holds that.
    pub(crate) fn nanos(&self, words: &[AtomicU64], position: u64) -> Option<u64> {
        let (low_bits, recent) = (
            self.log.ticks(words, position)?,
            self.recent.load(Ordering::Relaxed),
        );
        let since = (low_bits.wrapping_sub(recent) << 8) as i64 >> 8;
        Some(to_nanos(&self.log, recent.wrapping_add_signed(since)))
    }

    /// What a deferred stamp last read, in nanoseconds, whether or not that has been published.
    pub(crate) fn deferred_nanos(&self, stamp: Stamp) -> Option<u64> {
        let word = &self.log.words().ok()?[self.log.layout().deferred_word(stamp.index)];
        Some(to_nanos(&self.log, word.load(Ordering::Acquire)))
    }

    /// Asks the driver whether the device still works.
    pub(crate) fn check_device(&self) -> Result<()> {
        self.witness.query().map(drop)
    }

    /// What one stamp of `form` adds to a graph. The first call **blocks** to measure it.
    pub(crate) fn cost(&self, clock: &Clock, form: StampForm) -> Result<Duration> {
        let known = &self.costs[match form {
            StampForm::Plain | StampForm::Publishing(_) => 0,
            StampForm::Overlapping => 1,
            StampForm::Deferred => 2,
        }];
        if let Some(&cost) = known.get() {
            return Ok(cost);
        }
        let cost = self.measure_cost(clock, form)?;
        Ok(*known.get_or_init(|| cost))
    }

    /// In a chain of nothing but stamps, the step from one to the next is what one costs. Between
    /// programmatic edges a stamp is launched while the kernel ahead still runs, so there every
    /// other stamp lingers to stand in for that kernel.
    fn measure_cost(&self, clock: &Clock, form: StampForm) -> Result<Duration> {
        let (stride, dependency) = (
            1 + usize::from(form == StampForm::Overlapping),
            form.dependency(),
        );
        let (lease, mut rewrite) = (StampLease::new(&self.log), Rewrite::new());
        for to in 0..CHAIN {
            let mut stamp = lease.add_stamp(form)?;
            if to % stride != 0 {
                stamp.linger = LINGER;
            }
            rewrite.stamps.push(StampNode {
                stamp,
                form,
                within: None,
            });
            let edge = |from| Edge {
                from,
                to,
                dependency,
            };
            rewrite.added.extend(to.checked_sub(1).map(edge));
        }
        rewrite.publish_after(0, vec![CHAIN - 1]);
        let stream = (clock.create_stream)()?;
        let graphs = stream.graphs()?;
        graphs.begin_capture()?;
        let graph = graphs.end_capture()?;
        graph.rewrite(&rewrite)?;
        let chain = graph.instantiate()?;

        let mut cursor = Cursor::at_end(&self.log)?;
        let cost = median(|| {
            graphs.launch(&*chain)?;
            stream.synchronize()?;
            let (words, mut nanos) = (self.log.words()?, Vec::new());
            while let Some(entry) = cursor.next(&self.log, words) {
                if rewrite
                    .stamps
                    .iter()
                    .any(|node| node.stamp.index == entry.index)
                {
                    nanos.extend(self.nanos(words, entry.position));
                }
            }
            if nanos.len() != CHAIN {
                return Err(Error::new(
                    ErrorKind::InvalidReading,
                    "measure what a stamp costs",
                ));
            }
            nanos.sort_unstable();
            // The first steps are left out, since nothing ran ahead of them.
            let steps = nanos[2..]
                .windows(2)
                .step_by(stride)
                .map(|pair| pair[1] - pair[0]);
            Ok(steps.clone().sum::<u64>() / steps.len() as u64)
        });
        cost.map(Duration::from_nanos)
    }
}

fn median(mut measure: impl FnMut() -> Result<u64>) -> Result<u64> {
    let mut trials = (0..TRIALS).map(|_| measure()).collect::<Result<Vec<_>>>()?;
    Ok(*trials.select_nth_unstable(TRIALS / 2).1)
}

fn to_nanos(log: &StampLog, ticks: u64) -> u64 {
    (u128::from(ticks) * 1_000_000_000 / u128::from(log.ticks_per_second().max(1))) as u64
}

struct ClockReads {
    graphs: Box<dyn GraphStream>,
    log: Arc<StampLog>,
    recent: Arc<AtomicU64>,
}

impl TickSource for ClockReads {
    fn request(&mut self) -> Result<()> {
        self.log.words()?[StampLayout::CLOCK_VALUE].store(0, Ordering::SeqCst);
        self.graphs.read_clock()
    }

    fn poll(&mut self) -> Result<Option<u64>> {
        let ticks = self.log.words()?[StampLayout::CLOCK_VALUE].load(Ordering::Acquire);
        Ok((ticks != 0).then(|| {
            self.recent.store(ticks, Ordering::Relaxed);
            to_nanos(&self.log, ticks)
        }))
    }
}
