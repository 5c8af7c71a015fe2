use std::num::NonZeroU64;

use super::SpanId;
use super::pending::Slot;

/// A span that has begun.
///
/// It is two words, so that it travels in registers. With three fields it would go through memory,
/// written in parts and read whole, and each such copy stalls the processor.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Open {
    /// `None` if it has no markers.
    pub(super) id: Option<SpanId>,
    weight_and_slot: NonZeroU64,
}

impl Open {
    #[inline]
    pub(super) fn timed(id: SpanId, slot: Slot, weight: f32) -> Self {
        Self {
            id: Some(id),
            weight_and_slot: NonZeroU64::from(slot.0) | u64::from(weight.to_bits()) << 32,
        }
    }

    #[inline]
    pub(super) fn untimed(weight: f32) -> Self {
        Self {
            id: None,
            ..Self::timed(SpanId(NonZeroU64::MIN), Slot::NONE, weight)
        }
    }

    /// Zero if its tree was sampled out.
    #[inline]
    pub(super) fn weight(self) -> f32 {
        f32::from_bits((self.weight_and_slot.get() >> 32) as u32)
    }

    #[inline]
    pub(super) fn slot(self) -> Slot {
        (self.weight_and_slot.get() as u32)
            .try_into()
            .map_or(Slot::NONE, Slot)
    }
}
