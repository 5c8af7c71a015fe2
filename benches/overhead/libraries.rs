//! What a Rust program would use in gputick's place: cust's and cudarc's own events.

use std::hint::black_box;
use std::sync::Arc;
use std::time::Duration;

use cudarc::driver::sys::CUevent_flags;
use gputick::Stream;
use gputick::cuda::{CudaStream, cust};

use crate::{BATCH, Method, launch};

/// A library's stream and timed events.
pub(crate) trait Library: Sized {
    type Event;

    /// A new stream on the device of `like`, and gputick's handle to it for the launches.
    fn open(like: &CudaStream) -> (Self, CudaStream);
    fn create_event(&self) -> Self::Event;
    fn record(&self, event: &Self::Event);
    /// Waits for `end`, and gives the milliseconds from `start`.
    fn read(start: &Self::Event, end: &Self::Event) -> f32;
}

pub(crate) struct Cust(Arc<cust::stream::Stream>);

impl Library for Cust {
    type Event = cust::event::Event;

    fn open(like: &CudaStream) -> (Self, CudaStream) {
        let flags = cust::stream::StreamFlags::NON_BLOCKING;
        let stream = Arc::new(cust::stream::Stream::new(flags, None).unwrap());
        let attached = CudaStream::from_cust(like.context(), &stream).unwrap();
        (Self(stream), attached)
    }

    fn create_event(&self) -> Self::Event {
        cust::event::Event::new(cust::event::EventFlags::DEFAULT).unwrap()
    }

    fn record(&self, event: &Self::Event) {
        event.record(&self.0).unwrap();
    }

    fn read(start: &Self::Event, end: &Self::Event) -> f32 {
        end.synchronize().unwrap();
        end.elapsed_time_f32(start).unwrap()
    }
}

pub(crate) struct Cudarc(Arc<cudarc::driver::CudaStream>);

impl Library for Cudarc {
    type Event = cudarc::driver::CudaEvent;

    fn open(like: &CudaStream) -> (Self, CudaStream) {
        let context = cudarc::driver::CudaContext::new(like.domain().device().ordinal as usize);
        let stream = context.unwrap().new_stream().unwrap();
        // SAFETY: the stream is of the same primary context, and outlives every launch on it.
        let attached = unsafe { CudaStream::from_raw(like.context(), stream.cu_stream().cast()) };
        (Self(stream), attached.unwrap())
    }

    fn create_event(&self) -> Self::Event {
        let timed = Some(CUevent_flags::CU_EVENT_DEFAULT);
        self.0.context().new_event(timed).unwrap()
    }

    fn record(&self, event: &Self::Event) {
        event.record(&self.0).unwrap();
    }

    fn read(start: &Self::Event, end: &Self::Event) -> f32 {
        start.elapsed_ms(end).unwrap()
    }
}

/// What becomes of a pair of events once it has been read.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Pairs {
    /// It is destroyed, as in the libraries' own examples.
    Fresh,
    Reused,
}

/// A pair of the library's events round each launch.
pub(crate) struct EventPairs<L: Library> {
    stream: CudaStream,
    library: L,
    policy: Pairs,
    pairs: Vec<[L::Event; 2]>,
}

impl<L: Library> EventPairs<L> {
    pub(crate) fn new(like: &CudaStream, policy: Pairs) -> Self {
        let (library, stream) = L::open(like);
        Self {
            stream,
            library,
            policy,
            pairs: Vec::new(),
        }
    }
}

impl<L: Library> Method for EventPairs<L> {
    fn enqueue(&mut self, work: Duration) {
        for index in 0..BATCH {
            if index == self.pairs.len() {
                self.pairs
                    .push([(); 2].map(|()| self.library.create_event()));
            }
            let [start, end] = &self.pairs[index];
            self.library.record(start);
            launch(&self.stream, work);
            self.library.record(end);
        }
    }

    fn read(&mut self) {
        for [start, end] in &self.pairs {
            black_box(L::read(start, end));
        }
        if self.policy == Pairs::Fresh {
            self.pairs.clear();
        }
    }

    fn own_stream(&self) -> Option<&dyn Stream> {
        Some(&self.stream)
    }
}
