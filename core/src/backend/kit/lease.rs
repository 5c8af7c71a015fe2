use std::any::Any;
use std::sync::Arc;

use crate::backend::ClockDomain;

/// A program's object whose drop destroys a native handle.
pub type Owner = Arc<dyn Any + Send + Sync>;

/// Who destroys a native handle: the backend, or the program that lent it.
#[derive(Debug)]
pub struct Lease {
    domain: Arc<ClockDomain>,
    borrowed: bool,
    owner: Option<Owner>,
}

impl Lease {
    /// For a handle that the backend made.
    pub fn owned(domain: &Arc<ClockDomain>) -> Self {
        Self {
            domain: Arc::clone(domain),
            borrowed: false,
            owner: None,
        }
    }

    /// For a handle of the program's. Its `owner`, if it has one, lives as long as the lease.
    pub fn borrowed(domain: &Arc<ClockDomain>, owner: Option<Owner>) -> Self {
        Self {
            domain: Arc::clone(domain),
            borrowed: true,
            owner,
        }
    }

    /// The domain that the handle belongs to.
    #[inline]
    pub fn domain(&self) -> &Arc<ClockDomain> {
        &self.domain
    }

    /// Whether the backend is to destroy the handle: it made it, and in this process.
    pub fn must_destroy(&self) -> bool {
        !self.borrowed && !self.domain.is_inherited()
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        // The owner's drop calls the driver, which a forked child must not do.
        if self.domain.is_inherited() {
            std::mem::forget(self.owner.take());
        }
    }
}
