//! Parts that backends over a vendor's driver have in common. None is required of a backend.

mod abilities;
mod copy;
mod gate_pool;
mod image;
mod launch;
mod lease;

pub use abilities::{Abilities, Ability, AbilityKernels};
pub use copy::{CopyFence, check_allocation};
pub use image::ModuleImage;
pub use launch::{LaunchShape, kernel_not_found};
pub use lease::{Lease, Owner};
