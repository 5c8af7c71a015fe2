//! Keeps a collector's driver calls and the program's pauses apart. Any number of either may overlap.

use parking_lot::{Condvar, Mutex};

#[derive(Default)]
pub(super) struct Gate {
    inside: Mutex<Inside>,
    changed: Condvar,
}

#[derive(Default)]
struct Inside {
    pauses: usize,
    callers: usize,
}

/// Leaves the gate when it is dropped.
pub(super) struct Pass<'a> {
    gate: &'a Gate,
    count: fn(&mut Inside) -> &mut usize,
}

impl Gate {
    /// **Blocks** until the calls under way have returned, and lets no more begin.
    pub(super) fn pause(&self) -> Pass<'_> {
        let mut inside = self.inside.lock();
        inside.pauses += 1;
        self.changed.wait_while(&mut inside, |it| it.callers > 0);
        Pass {
            gate: self,
            count: |inside| &mut inside.pauses,
        }
    }

    /// **Blocks** until there is no pause, and then allows driver calls.
    pub(super) fn enter(&self) -> Pass<'_> {
        let mut inside = self.inside.lock();
        self.changed.wait_while(&mut inside, |it| it.pauses > 0);
        inside.callers += 1;
        Pass {
            gate: self,
            count: |inside| &mut inside.callers,
        }
    }
}

impl Drop for Pass<'_> {
    fn drop(&mut self) {
        *(self.count)(&mut self.gate.inside.lock()) -= 1;
        self.gate.changed.notify_all();
    }
}
