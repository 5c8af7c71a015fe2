//! Finds when a kernel ran on the host's clock, without events.

use std::ptr;
use std::sync::atomic::{AtomicU64, Ordering};

use gputick::backend::{HostClock, SystemClock};
use gputick::cuda::cust::sys;
use gputick::cuda::{CudaContext, CudaStream, Kernel, LaunchShape, Module};

use crate::driver::check;
use crate::report::Outcome;

const QUESTIONS: u64 = 32;

/// Each word is on a cache line of its own.
#[repr(C, align(64))]
struct Word(AtomicU64);

#[repr(C)]
struct Board {
    question: Word,
    answer: Word,
    began: Word,
    ended: Word,
}

pub(crate) struct Oracle {
    kernel: Kernel,
    board: &'static Board,
}

/// The host's clock less the device's, in nanoseconds, and the most by which that is wrong.
#[derive(Clone, Copy)]
pub(crate) struct Offset {
    nanos: i64,
    pub(crate) error: i64,
}

impl Oracle {
    /// `context` is current.
    pub(crate) fn new(context: &CudaContext) -> Outcome<Self> {
        let mut memory = ptr::null_mut();
        // SAFETY: the text is valid PTX. The memory is page-aligned and never freed, and any bytes
        // are a valid board.
        unsafe {
            check(sys::cuMemHostAlloc(
                &raw mut memory,
                size_of::<Board>(),
                sys::CU_MEMHOSTALLOC_DEVICEMAP,
            ));
            Ok(Self {
                kernel: Module::load(context, include_bytes!("oracle.ptx"))?.kernel("oracle")?,
                board: &*memory.cast(),
            })
        }
    }

    /// Withdraws the last question. Call it before each run of the kernel.
    pub(crate) fn reset(&self) {
        self.board.question.0.store(0, Ordering::SeqCst);
    }

    /// Enqueues the kernel, which runs until it has been [questioned](Self::question).
    pub(crate) fn launch(&self, stream: &CudaStream) -> Outcome {
        // With unified addressing, mapped memory has the same address on the device.
        let board = (ptr::from_ref(self.board).addr() as u64).to_ne_bytes();
        // SAFETY: these are the kernel's parameters, and the board is never freed.
        unsafe {
            self.kernel.launch(
                stream,
                LaunchShape::linear(1, 1),
                &[&board, &QUESTIONS.to_ne_bytes()],
            )?;
        };
        Ok(())
    }

    /// The offset by the quickest answer.
    pub(crate) fn question(&self) -> Outcome<Offset> {
        let now = || SystemClock.now().as_nanos() as i64;
        let mut best = Offset {
            nanos: 0,
            error: i64::MAX,
        };
        for question in 1..=QUESTIONS {
            let last = self.board.answer.0.load(Ordering::SeqCst);
            let asked = now();
            self.board.question.0.store(question, Ordering::SeqCst);
            let (answer, answered) = loop {
                match (self.board.answer.0.load(Ordering::SeqCst), now()) {
                    (answer, answered) if answer != last => break (answer as i64, answered),
                    (_, now) if now - asked > 2_000_000_000 => {
                        return Err("the oracle does not answer".into());
                    }
                    _ => {}
                }
            };
            let error = (answered - asked) / 2;
            if error < best.error {
                best = Offset {
                    nanos: asked + error - answer,
                    error,
                };
            }
        }
        Ok(best)
    }

    /// When the finished kernel began and ended, on the host's clock.
    pub(crate) fn ran(&self, offset: Offset) -> [i64; 2] {
        [&self.board.began, &self.board.ended]
            .map(|word| word.0.load(Ordering::SeqCst) as i64 + offset.nanos)
    }
}
