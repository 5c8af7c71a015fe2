//! A queue's own time per command.

use std::hint::black_box;

use gputick::queue::Event;
use gputick::{AnyContext, Context, Queue};

use crate::null::Null;
use crate::report::Report;
use crate::{on_threads, quickest};

const BATCH: usize = 1_000;

fn submit<'a, C: Context>(
    queue: &'a Queue<C>,
    after: impl IntoIterator<Item = &'a Event>,
) -> Event {
    queue
        .command(black_box("gemm"))
        .after(after)
        .submit(|_| Ok(()))
        .unwrap()
}

/// Nanoseconds per command, where `next` submits one given the batch's events so far.
fn cost(commands: usize, next: impl Fn(&[Event]) -> Event) -> f64 {
    let mut events = Vec::new();
    quickest(commands, || {
        for _ in 0..commands {
            let event = next(&events);
            events.push(event);
        }
        for event in events.drain(..) {
            event.wait().unwrap();
            black_box(event.try_timing().ok());
        }
    })
}

pub(crate) fn run(report: &mut Report) {
    let null = Null::new();
    let mut row = |name: &str, nanos| report.row(name, &[("ns", nanos, None)]);
    let profiled = || Queue::builder(&null).profiling(true);
    let in_order = profiled().build().unwrap();

    let discard = || {
        in_order
            .command("gemm")
            .discard_event()
            .submit(|_| Ok(()))
            .unwrap();
    };
    row(
        "no event",
        quickest(BATCH, || (0..BATCH).for_each(|_| discard())),
    );
    let untimed = Queue::builder(&null).build().unwrap();
    row(
        "in order, profiling off",
        cost(BATCH, |_| submit(&untimed, [])),
    );
    for pending in [10, 1_000, 100_000] {
        row(
            &format!("in order, {pending} pending"),
            cost(pending, |_| submit(&in_order, [])),
        );
    }
    let erased = Queue::builder(&AnyContext::new(null.clone()))
        .profiling(true)
        .build()
        .unwrap();
    row(
        "in order, Any* (boxed)",
        cost(BATCH, |_| submit(&erased, [])),
    );
    row(
        "tags, in order",
        cost(BATCH, |_| in_order.tag("tag").unwrap()),
    );

    for streams in [4, 64] {
        let queue = profiled().out_of_order_over(streams).build().unwrap();
        let mut row = |shape, nanos| row(&format!("over {streams} streams, {shape}"), nanos);
        row("independent", cost(BATCH, |_| submit(&queue, [])));
        row(
            "one deep chain",
            cost(BATCH, |events| submit(&queue, events.last())),
        );
        row(
            "all after one",
            cost(BATCH, |events| submit(&queue, events.first())),
        );
        row(
            "each after 16",
            cost(BATCH, |events| {
                submit(&queue, events.iter().rev().skip(3).take(16))
            }),
        );
        row(
            "every other a tag",
            cost(BATCH, |events| {
                if events.len() % 2 == 0 {
                    submit(&queue, [])
                } else {
                    queue.tag("tag").unwrap()
                }
            }),
        );
    }

    for threads in [2, 8] {
        let queues: Vec<_> = (0..threads).map(|_| profiled().build().unwrap()).collect();
        let nanos = on_threads(threads, BATCH, |thread| {
            (0..BATCH).for_each(|_| drop(submit(&queues[thread], [])));
            queues[thread].wait().unwrap();
        });
        row(&format!("{threads} threads, a queue each"), nanos);
    }
}
