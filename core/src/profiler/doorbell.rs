//! How new work wakes the collectors that sleep.

use std::sync::mpsc::{self, Receiver, SyncSender};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

/// Wakes a sleeping collector. A ring that comes before the sleep cuts that sleep short.
#[derive(Clone)]
pub(crate) struct Doorbell(Arc<SyncSender<()>>);

impl Doorbell {
    pub(crate) fn new() -> (Self, Receiver<()>) {
        let (sender, rings) = mpsc::sync_channel(1);
        (Self(Arc::new(sender)), rings)
    }

    pub(crate) fn ring(&self) {
        // It fails only if a ring is waiting already, or the collector has ended.
        let _ = self.0.try_send(());
    }
}

/// The collectors that wait for a profiler's next marker.
#[derive(Default)]
pub(super) struct Sleepers(Mutex<Vec<Weak<SyncSender<()>>>>);

impl Sleepers {
    pub(super) fn add(&self, doorbell: &Doorbell) {
        let (mut sleepers, new) = (self.0.lock(), Arc::downgrade(&doorbell.0));
        sleepers.retain(|old| old.strong_count() > 0 && !old.ptr_eq(&new));
        sleepers.push(new);
    }

    #[cold]
    pub(super) fn wake(&self) {
        for sender in self.0.lock().drain(..).filter_map(|it| it.upgrade()) {
            Doorbell(sender).ring();
        }
    }
}
