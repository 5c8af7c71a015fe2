//! A profiler on one simulated stream.

use std::time::Duration;

use gputick_core::profiler::ProfilerBuilder;
use gputick_core::{Context, Profiler, Record, Track};
use gputick_mock::{Config, MockStream, Simulator};

/// Text that a careless format would mangle or act on.
pub(crate) const HOSTILE: &str = "a \"quoted\"\nline\\ \u{1b}[2J\t注意 🚀";

pub(crate) struct Rig {
    pub(crate) simulator: Simulator,
    pub(crate) stream: MockStream,
    pub(crate) profiler: Profiler,
    pub(crate) track: Track,
}

impl Rig {
    pub(crate) fn new(config: Config) -> Self {
        Self::with(config, |builder| builder)
    }

    pub(crate) fn with(
        config: Config,
        settings: impl FnOnce(ProfilerBuilder) -> ProfilerBuilder,
    ) -> Self {
        let simulator = Simulator::new(config);
        let context = simulator.context(0).unwrap();
        let stream = context.create_stream().unwrap();
        let profiler = settings(Profiler::builder(&context)).build().unwrap();
        let track = profiler.track("decode", &stream).unwrap();
        Self {
            simulator,
            stream,
            profiler,
            track,
        }
    }

    pub(crate) fn work(&self, nanos: u64) {
        self.stream.launch(Duration::from_nanos(nanos)).unwrap();
    }

    pub(crate) fn span(&self, label: &str, nanos: u64) {
        let _span = self.track.span(label);
        self.work(nanos);
    }

    pub(crate) fn records(&self) -> Vec<Record> {
        self.profiler
            .wait(Duration::from_secs(60))
            .unwrap()
            .to_vec()
    }
}
