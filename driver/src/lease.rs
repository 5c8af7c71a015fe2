use std::any::Any;
use std::sync::Arc;

use gputick_core::backend::ClockDomain;

/// A program's object whose drop destroys a native handle.
pub type Owner = Arc<dyn Any + Send + Sync>;

/// Who destroys a native handle: we, or the program that lent it.
#[derive(Debug)]
pub(crate) struct Lease {
    domain: Arc<ClockDomain>,
    borrowed: bool,
    owner: Option<Owner>,
}

impl Lease {
    pub(crate) fn owned(domain: &Arc<ClockDomain>) -> Self {
        Self {
            domain: Arc::clone(domain),
            borrowed: false,
            owner: None,
        }
    }

    /// The `owner`, if the handle has one, lives as long as the lease.
    pub(crate) fn borrowed(domain: &Arc<ClockDomain>, owner: Option<Owner>) -> Self {
        Self {
            domain: Arc::clone(domain),
            borrowed: true,
            owner,
        }
    }

    pub(crate) fn domain(&self) -> &Arc<ClockDomain> {
        &self.domain
    }

    /// Whether we made the handle, and in this process.
    pub(crate) fn is_ours(&self) -> bool {
        !self.borrowed && !self.domain.is_inherited()
    }

    pub(crate) fn keep_owner_for_good(&self) {
        std::mem::forget(self.owner.clone());
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        // The owner's drop calls the driver, which a forked child must not do.
        if self.domain.is_inherited() {
            self.keep_owner_for_good();
        }
    }
}
