//! A command on its way into a queue.

use std::any::Any;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use smallvec::SmallVec;

use super::backlog::Order;
use super::errors::{WorkError, from_work};
use super::event::Event;
use super::host::RUN;
use super::info::EventKind;
use super::observer::{ActivityKind, observe};
use super::range::NonEmptyRange;
use super::scheduler::{HeldWork, SUBMIT, Scheduler};
use super::state::{Description, Link};
use super::writer::{ErasedStream, Request, Work};
use crate::backend::{Error, ErrorKind, Result, Stream};

/// What a submission returns: an [`Event`], or `()` once that is
/// [discarded](Submission::discard_event).
pub trait Receipt: sealed::Receipt {}

impl Receipt for Event {}
impl Receipt for () {}

mod sealed {
    use super::Event;

    pub trait Receipt {
        const IS_EVENT: bool;

        fn from_event(event: Option<Event>) -> Self;
    }

    impl Receipt for Event {
        const IS_EVENT: bool = true;

        fn from_event(event: Option<Event>) -> Self {
            event.unwrap_or_default()
        }
    }

    impl Receipt for () {
        const IS_EVENT: bool = false;

        fn from_event(_: Option<Event>) {}
    }
}

/// Makes a [`Submission`] a command on a stream of type `S`.
#[derive(Debug)]
pub struct Command<S>(pub(super) PhantomData<fn(&S)>);

/// Makes a [`Submission`] a kernel over `N` dimensions, on a stream of type `S`.
#[derive(Debug)]
pub struct Kernel<S, const N: usize> {
    pub(super) global: [usize; N],
    pub(super) local: Option<[usize; N]>,
    pub(super) stream: PhantomData<fn(&S)>,
}

/// Makes a [`Submission`] a host task.
#[derive(Debug)]
pub struct HostTask(pub(super) ());

/// A [`Command`], [`Kernel`] or [`HostTask`] that has not been submitted yet.
#[must_use = "nothing happens until it is submitted"]
pub struct Submission<'a, K, R = Event, E = Error> {
    scheduler: &'a Arc<Scheduler>,
    name: &'a str,
    after: SmallVec<[&'a Link; 4]>,
    what: K,
    types: PhantomData<fn(E) -> R>,
}

impl<'a, K> Submission<'a, K> {
    pub(super) fn new(scheduler: &'a Arc<Scheduler>, name: &'a str, what: K) -> Self {
        Self {
            scheduler,
            name,
            after: SmallVec::new(),
            what,
            types: PhantomData,
        }
    }

    /// Submits a barrier or a tag, which have no work.
    pub(super) fn barrier(&self, kind: EventKind, order: Order) -> Result<Event> {
        self.send(kind, order, None::<fn(&dyn ErasedStream) -> _>, refuse)
    }
}

impl<'a, K, R: Receipt, E> Submission<'a, K, R, E> {
    /// Asks for no event, so that no marker is recorded. Barriers and the queue's
    /// [`wait`](super::Queue::wait) still cover the command.
    pub fn discard_event(self) -> Submission<'a, K, (), E> {
        self.retype()
    }

    /// Lets the closure return the program's own error type. Such an error becomes the
    /// [`source`](std::error::Error::source) of a [`WorkFailed`](ErrorKind::WorkFailed).
    ///
    /// ```
    /// # use std::error::Error;
    /// # use std::io;
    /// # let context = gputick_mock::Simulator::default().context(0)?;
    /// # let queue = gputick_core::Queue::builder(&context).build()?;
    /// let command = queue.command("load").error_type::<io::Error>();
    /// let error = command.submit(|_stream| std::fs::read("no such file")).unwrap_err();
    ///
    /// let cause = error.source().and_then(|cause| cause.downcast_ref::<io::Error>());
    /// assert_eq!(cause.map(io::Error::kind), Some(io::ErrorKind::NotFound));
    /// # Ok::<(), gputick_core::Error>(())
    /// ```
    pub fn error_type<Own: WorkError>(self) -> Submission<'a, K, R, Own> {
        self.retype()
    }

    fn retype<NewR, NewE>(self) -> Submission<'a, K, NewR, NewE> {
        Submission {
            scheduler: self.scheduler,
            name: self.name,
            after: self.after,
            what: self.what,
            types: PhantomData,
        }
    }

    /// Adds dependencies, which may belong to any queue, context or device, or to the host.
    ///
    /// If one fails, the command does not run, and fails too. A stream cannot wait for another
    /// backend's unfinished work, so put a [host task](super::Queue::host_task) between the two.
    pub fn after(mut self, events: impl IntoIterator<Item = &'a Event>) -> Self {
        self.after
            .extend(events.into_iter().filter_map(Event::link));
        self
    }

    fn send<W: Work>(
        &self,
        kind: EventKind,
        order: Order,
        work: Option<W>,
        keep: impl FnOnce(W) -> Result<HeldWork>,
    ) -> Result<R> {
        let queue = &self.scheduler.state;
        let request = Request {
            description: Description {
                name: self.name,
                kind,
                after: &self.after,
            },
            order: if queue.info.in_order {
                Order::Total
            } else {
                order
            },
            wants_event: R::IS_EVENT,
            held: None,
        };
        let submit = || {
            let node = self.scheduler.submit(&request, work, keep)?;
            let event = node.map(|node| Event::first(queue.link(node)));
            Ok(event.filter(|_| R::IS_EVENT))
        };
        observe(
            queue,
            ActivityKind::Submit,
            self.name,
            None,
            Option::as_ref,
            submit,
        )
        .map(R::from_event)
    }
}

impl<S: Stream, R: Receipt, E: WorkError> Submission<'_, Command<S>, R, E> {
    /// Runs `work` now, to enqueue the command on the stream that it is handed.
    ///
    /// Other submissions to that stream wait meanwhile. `work` may use events, but may not
    /// submit to a queue or wait for one. If it panics, the panic goes on and the queue stays usable.
    ///
    /// # Errors
    /// That of `work`. With any other, `work` has not run:
    /// [`MustHold`](ErrorKind::MustHold) if the command would have to wait for the host,
    /// [`WrongBackend`](ErrorKind::WrongBackend), [`Captured`](ErrorKind::Captured) or
    /// [`Capturing`](ErrorKind::Capturing) for a dependency that the stream cannot wait for,
    /// [`LimitReached`](ErrorKind::LimitReached), [`Nested`](ErrorKind::Nested), or a driver error.
    pub fn submit<T>(self, work: impl FnOnce(&S) -> Result<T, E>) -> Result<R> {
        self.send(EventKind::Command, Order::Free, Some(erase(work)), refuse)
    }

    /// As [`submit`](Self::submit), but a command that must wait for the host is held, and `work`
    /// runs on the thread that ends the wait. Its error or panic then fails the event.
    ///
    /// # Errors
    /// Those of `submit`, apart from `MustHold`.
    pub fn submit_or_hold<T: 'static>(
        self,
        work: impl FnOnce(&S) -> Result<T, E> + Send + 'static,
    ) -> Result<R> {
        self.send(EventKind::Command, Order::Free, Some(erase(work)), keep)
    }
}

impl<S: Stream, const N: usize, R: Receipt, E: WorkError> Submission<'_, Kernel<S, N>, R, E> {
    /// Sets the size of a work group, which must divide the range unless that is empty.
    pub fn local(mut self, size: [usize; N]) -> Self {
        self.what.local = Some(size);
        self
    }

    /// As a [command's](Submission#method.submit), but `work` does not run if the range is empty.
    ///
    /// # Errors
    /// A command's, or [`InvalidArgument`](ErrorKind::InvalidArgument) for a bad local size.
    pub fn submit<T>(self, work: impl FnOnce(&S, NonEmptyRange<N>) -> Result<T, E>) -> Result<R> {
        let range = NonEmptyRange::new(self.what.global, self.what.local)?;
        let work = range.map(|range| erase(move |stream| work(stream, range)));
        self.send(EventKind::Kernel, Order::Free, work, refuse)
    }

    /// As a [command's](Submission#method.submit_or_hold), but `work` does not run if the range is
    /// empty.
    ///
    /// # Errors
    /// A command's, or [`InvalidArgument`](ErrorKind::InvalidArgument) for a bad local size.
    pub fn submit_or_hold<T: 'static>(
        self,
        work: impl FnOnce(&S, NonEmptyRange<N>) -> Result<T, E> + Send + 'static,
    ) -> Result<R> {
        let range = NonEmptyRange::new(self.what.global, self.what.local)?;
        let work = range.map(|range| erase(move |stream| work(stream, range)));
        self.send(EventKind::Kernel, Order::Free, work, keep)
    }
}

impl<R: Receipt, E: WorkError> Submission<'_, HostTask, R, E> {
    /// Has the queue's executor run `task` once all that it follows has finished. An error or a
    /// panic fails the event.
    ///
    /// # Errors
    /// [`NoExecutor`](ErrorKind::NoExecutor), [`LimitReached`](ErrorKind::LimitReached) or
    /// [`Nested`](ErrorKind::Nested).
    pub fn submit(self, task: impl FnOnce() -> Result<(), E> + Send + 'static) -> Result<R> {
        if self.scheduler.executor.is_none() {
            return Err(Error::new(ErrorKind::NoExecutor, "submit a host task"));
        }
        let nothing_to_enqueue = |_: &dyn ErasedStream| Ok(());
        let keep = |_| {
            Ok(HeldWork::Host(Box::new(|| {
                task().map_err(|error| from_work(RUN, error))
            })))
        };
        self.send(
            EventKind::HostTask,
            Order::Free,
            Some(nothing_to_enqueue),
            keep,
        )
    }
}

impl<K, R, E> fmt::Debug for Submission<'_, K, R, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Submission")
            .field("name", &self.name)
            .finish_non_exhaustive()
    }
}

fn erase<S: Stream, T, E: WorkError>(work: impl FnOnce(&S) -> Result<T, E>) -> impl Work {
    move |stream: &dyn ErasedStream| {
        let stream = (stream as &dyn Any).downcast_ref();
        let stream = stream.ok_or_else(|| Error::new(ErrorKind::WrongBackend, SUBMIT))?;
        work(stream)
            .map(drop)
            .map_err(|error| from_work("run a command", error))
    }
}

#[expect(
    clippy::unnecessary_wraps,
    reason = "it is the alternative to `refuse`"
)]
fn keep(work: impl Work + Send + 'static) -> Result<HeldWork> {
    Ok(HeldWork::Device(Box::new(work)))
}

fn refuse(_: impl Work) -> Result<HeldWork> {
    Err(Error::new(ErrorKind::MustHold, SUBMIT))
}
