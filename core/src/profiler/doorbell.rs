use std::sync::mpsc::{self, Receiver, SyncSender};

/// Wakes a sleeping collector. A ring that comes before the sleep cuts that sleep short.
#[derive(Clone)]
pub(crate) struct Doorbell(SyncSender<()>);

impl Doorbell {
    pub(crate) fn new() -> (Self, Receiver<()>) {
        let (sender, rings) = mpsc::sync_channel(1);
        (Self(sender), rings)
    }

    pub(crate) fn ring(&self) {
        // It fails only if a ring is waiting already, or the collector has ended.
        let _ = self.0.try_send(());
    }
}
