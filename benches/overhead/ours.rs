//! gputick's interfaces, each with default settings.

use std::hint::black_box;
use std::time::Duration;

use gputick::queue::Event;
use gputick::{Context, Profiler, Queue, Sampling, Stream, Track};

use crate::{BATCH, Method, launch};

#[derive(Clone, Copy)]
pub(crate) enum Style {
    Separate,
    Shared,
    SharedTokens,
    SampledOut,
}

pub(crate) struct Spans<C: Context> {
    profiler: Profiler,
    track: Track,
    stream: C::Stream,
    style: Style,
}

impl<C: Context> Spans<C> {
    pub(crate) fn new(context: &C, stream: &C::Stream, style: Style) -> Self {
        let sampling = if matches!(style, Style::SampledOut) {
            Sampling::Rate(1e-6)
        } else {
            Sampling::All
        };
        let profiler = Profiler::builder(context)
            .sampling(sampling)
            .build()
            .unwrap();
        let track = profiler.track("bench", stream).unwrap();
        Self {
            profiler,
            track,
            stream: stream.clone(),
            style,
        }
    }
}

impl<C: Context> Method for Spans<C> {
    fn enqueue(&mut self, work: Duration) {
        let launch = || launch(&self.stream, work);
        match self.style {
            Style::Separate | Style::SampledOut => (0..BATCH).for_each(|_| {
                let _span = self.track.span("kernel");
                launch();
            }),
            Style::Shared => {
                let mut span = self.track.span("kernel");
                for _ in 1..BATCH {
                    launch();
                    span = span.next("kernel");
                }
                launch();
            }
            Style::SharedTokens => {
                let mut token = self.track.start("kernel");
                for _ in 1..BATCH {
                    launch();
                    token = token.next("kernel");
                }
                launch();
                token.end();
            }
        }
    }

    fn read(&mut self) {
        let delivered = self.profiler.collect().len();
        assert!(delivered == BATCH || matches!(self.style, Style::SampledOut));
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Submit {
    Profiled,
    /// Each command is followed by a tag, and only that is timed.
    Tagged,
    Discarded,
}

/// Commands on a queue's own streams.
pub(crate) struct Commands<C: Context> {
    queue: Queue<C>,
    submit: Submit,
    events: Vec<Event>,
    /// The queue's first stream.
    stream: C::Stream,
}

impl<C: Context> Commands<C> {
    pub(crate) fn new(context: &C, share_boundaries: bool, submit: Submit) -> Self {
        let queue = Queue::builder(context)
            .profiling(true)
            .share_boundaries(share_boundaries)
            .build()
            .unwrap();
        let mut stream = None;
        let find = queue
            .command("find")
            .submit(|found| Ok(stream.replace(found.clone())));
        find.unwrap().wait().unwrap();
        Self {
            queue,
            submit,
            events: Vec::new(),
            stream: stream.unwrap(),
        }
    }
}

impl<C: Context> Method for Commands<C> {
    fn enqueue(&mut self, work: Duration) {
        let spin = |stream: &C::Stream| stream.spin(work);
        for _ in 0..BATCH {
            let command = self.queue.command("kernel");
            match self.submit {
                Submit::Profiled => self.events.push(command.submit(spin).unwrap()),
                Submit::Discarded => command.discard_event().submit(spin).unwrap(),
                Submit::Tagged => {
                    command.discard_event().submit(spin).unwrap();
                    self.events.push(self.queue.tag("tag").unwrap());
                }
            }
        }
    }

    fn read(&mut self) {
        for event in self.events.drain(..) {
            black_box(event.timing().unwrap());
        }
    }

    fn own_stream(&self) -> Option<&dyn Stream> {
        Some(&self.stream)
    }
}
