use std::sync::Arc;

use crate::backend::{Context, Error, ErrorKind, EventOptions, Result, Stream, TimingEvent};

/// Refuses an empty buffer, on which drivers disagree.
///
/// # Errors
/// [`InvalidArgument`](ErrorKind::InvalidArgument) for zero bytes.
pub fn check_allocation(bytes: usize) -> Result<()> {
    if bytes == 0 {
        return Err(Error::new(ErrorKind::InvalidArgument, "allocate memory")
            .with_detail("a buffer needs at least one byte"));
    }
    Ok(())
}

/// Keeps the host out of a pinned buffer while the device copies to or from it.
#[derive(Debug)]
pub struct CopyFence<E> {
    last_copy: E,
    pending: bool,
}

impl<E: TimingEvent> CopyFence<E> {
    /// A fence with no copy behind it.
    ///
    /// # Errors
    /// When the driver refuses an event.
    pub fn new(context: &impl Context<Event = E>) -> Result<Self> {
        Ok(Self {
            last_copy: context.create_event(EventOptions::UNTIMED)?,
            pending: false,
        })
    }

    /// Runs `copy`, which enqueues a copy on `stream`, behind the buffer's earlier copies. The
    /// device's buffer is given by its length and its context.
    ///
    /// # Errors
    /// [`InvalidArgument`](ErrorKind::InvalidArgument) if the buffers' lengths differ,
    /// [`WrongContext`](ErrorKind::WrongContext), [`Capturing`](ErrorKind::Capturing) since a graph
    /// could repeat the copy at any time, or a driver error.
    pub fn enqueue(
        &mut self,
        stream: &impl Stream,
        host_bytes: usize,
        (device_bytes, device): (usize, &impl Context),
        copy: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let refusal = |kind| Error::new(kind, "copy a buffer");
        if host_bytes != device_bytes {
            return Err(refusal(ErrorKind::InvalidArgument).with_detail(format!(
                "the host buffer has {host_bytes} bytes and the device buffer {device_bytes}"
            )));
        }
        let ours = |domain| Arc::ptr_eq(domain, self.last_copy.state().domain());
        if !(ours(stream.domain()) && ours(device.domain())) {
            return Err(refusal(ErrorKind::WrongContext));
        }
        if stream.is_capturing()? {
            return Err(refusal(ErrorKind::Capturing));
        }
        if self.pending {
            stream.wait_event(&self.last_copy)?;
        }
        copy()?;
        // If the record fails, so does every later wait, and the host stays out for good.
        self.pending = true;
        stream.record(&self.last_copy)
    }

    /// **Blocks** until every copy has completed. Only on success may the host use the buffer.
    ///
    /// # Errors
    /// When a copy or the device failed, or in a forked child.
    pub fn wait(&mut self) -> Result<()> {
        let domain = self.last_copy.state().domain();
        domain.check_process("use a buffer")?;
        if self.pending {
            self.last_copy.wait()?;
            self.pending = false;
        }
        Ok(())
    }
}
