//! A runtime in the manner of SYCL's buffers: a kernel says what it reads and writes, and the
//! runtime works out what it must wait for. Nothing here names a vendor.

use std::sync::mpsc;
use std::thread;

use gputick::queue::{HostEvent, HostJob, NonEmptyRange, Status};
use gputick::{Context, Event, Queue, Result};

/// The work that has touched some data. A real runtime would keep the memory here too.
#[derive(Default)]
pub(crate) struct Buffer {
    /// The default event is complete, which is just right for a buffer that nothing has written.
    written: Event,
    read_since: Vec<Event>,
}

pub(crate) struct Runtime<C> {
    queue: Queue<C>,
}

impl<C: Context> Runtime<C> {
    pub(crate) fn new(context: &C) -> Result<Self> {
        let (executor, jobs) = mpsc::channel();
        thread::spawn(move || jobs.into_iter().for_each(HostJob::run));
        let queue = Queue::builder(context)
            .out_of_order()
            .profiling(true)
            // A job that cannot be sent is dropped, which fails its task.
            .executor(move |job| drop(executor.send(job)))
            .build()?;
        Ok(Self { queue })
    }

    /// Hands `buffer` to the host to fill. Kernels that use it are held until the result completes.
    pub(crate) fn fill_on_host(&self, buffer: &mut Buffer) -> Result<HostEvent> {
        Event::wait_all(buffer.users())?;
        let filling = HostEvent::new(self.queue.context(), "fill");
        buffer.note_write(filling.event());
        Ok(filling)
    }

    /// Runs a kernel over `items` work items, of which there may be none.
    pub(crate) fn parallel_for(
        &self,
        name: &str,
        items: usize,
        (inputs, output): (&mut [&mut Buffer], &mut Buffer),
        launch: impl FnOnce(&C::Stream, NonEmptyRange<1>) -> Result<()> + Send + 'static,
    ) -> Result<Event> {
        let kernel = (self.queue.kernel(name, [items]))
            .after(inputs.iter().map(|input| &input.written))
            .after(output.users());
        let event = kernel.submit_or_hold(launch)?;
        for input in inputs {
            input.note_read(event.clone());
        }
        output.note_write(event.clone());
        Ok(event)
    }

    /// Runs `task` on the host once `buffer` is written.
    pub(crate) fn read_on_host(
        &self,
        name: &str,
        buffer: &mut Buffer,
        task: impl FnOnce() -> Result<()> + Send + 'static,
    ) -> Result<Event> {
        let event = (self.queue.host_task(name).after([&buffer.written])).submit(task)?;
        buffer.note_read(event.clone());
        Ok(event)
    }

    /// Waits for all work, and gives the first failure.
    pub(crate) fn finish(&self) -> Result<()> {
        self.queue.wait_and_report()
    }
}

impl Buffer {
    fn users(&self) -> impl Iterator<Item = &Event> {
        self.read_since.iter().chain([&self.written])
    }

    fn note_read(&mut self, reader: Event) {
        self.read_since.retain(|it| it.status() != Status::Complete);
        self.read_since.push(reader);
    }

    fn note_write(&mut self, writer: Event) {
        self.read_since.clear();
        self.written = writer;
    }
}
