//! gputick's interfaces, each with default settings.

use std::time::Duration;

use gputick::{Context, Profiler, Track};

use crate::{BATCH, Method, launch};

#[derive(Clone, Copy)]
pub(crate) enum Style {
    Separate,
    Shared,
    SharedTokens,
}

pub(crate) struct Spans<C: Context> {
    profiler: Profiler,
    track: Track,
    stream: C::Stream,
    style: Style,
}

impl<C: Context> Spans<C> {
    pub(crate) fn new(context: &C, stream: &C::Stream, style: Style) -> Self {
        let profiler = Profiler::new(context).unwrap();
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
            Style::Separate => (0..BATCH).for_each(|_| {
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
        assert_eq!(
            self.profiler.collect().len(),
            BATCH,
            "{}",
            self.profiler.counts()
        );
    }
}
