//! Events that a wait for another covers too.

use gputick::ErrorKind::{InvalidArgument, WorkFailed};
use gputick::mock::Config;
use gputick::queue::{HostEvent, Status};
use gputick::{Completion, Event};

use crate::rig::{MS, US, kind, machine, queue, run, without_hanging};

#[test]
fn a_follow_up_fails_a_wait_but_not_the_event_and_cannot_form_a_circle() {
    let (_, context) = machine(Config::cuda());
    let (event, host) = (run(&queue(&context), US, &[]), HostEvent::new(&context, ""));
    let follow_up = host.event();
    event.add_follow_up(&follow_up).unwrap();
    for circle in [&event, &follow_up, &Event::default()] {
        assert_eq!(kind(circle.add_follow_up(&event)), InvalidArgument);
    }
    drop(host);
    assert_eq!(kind(event.wait()), WorkFailed);
    assert_eq!(event.status(), Status::Complete);
}

#[test]
fn a_long_chain_of_follow_ups_is_waited_for_and_dropped_without_recursion() {
    let (sim, context) = machine(Config::ideal());
    let queue = queue(&context);
    let first = run(&queue, US, &[]);
    let mut last = first.clone();
    for _ in 0..100_000 {
        let next = run(&queue, US, &[]);
        last.add_follow_up(&next).unwrap();
        last = next;
    }
    sim.advance(99 * MS);
    first.wait().unwrap();
    assert!(last.try_timing().unwrap().is_some());
    drop((last, queue, context, first));
    assert_eq!(sim.counts().live_objects(), 0);
}

#[test]
fn a_chain_takes_linear_time_in_whichever_order_it_is_linked_and_waited_for() {
    const LENGTH: usize = 100_000;
    let links = || 0..LENGTH - 1;
    let orders: [Vec<usize>; 3] = [
        links().collect(),
        links().rev().collect(),
        links()
            .step_by(2)
            .chain(links().skip(1).step_by(2).rev())
            .collect(),
    ];
    for order in orders {
        without_hanging(move || {
            let (_, context) = machine(Config::ideal());
            let queue = queue(&context);
            let mut chain: Vec<_> = (1..LENGTH).map(|_| run(&queue, MS, &[])).collect();
            chain.push(HostEvent::new(&context, "dropped").event());
            for index in order {
                chain[index].add_follow_up(&chain[index + 1]).unwrap();
            }
            assert_eq!(
                kind(chain[LENGTH - 1].add_follow_up(&chain[0])),
                InvalidArgument
            );
            assert!(chain[0].try_complete().is_none());
            for event in &chain {
                assert_eq!(kind(event.wait()), WorkFailed);
            }
        });
    }
}

#[test]
fn a_wait_lets_go_of_the_follow_ups_that_have_finished() {
    let (_, context) = machine(Config::cuda());
    let queue = queue(&context);
    let [event, follow_up] = [(); 2].map(|()| run(&queue, US, &[]));
    event.add_follow_up(&follow_up).unwrap();
    event.add_follow_up(&follow_up).unwrap();
    assert_eq!(follow_up.handle_count(), 2);
    event.wait().unwrap();
    assert_eq!(follow_up.handle_count(), 1);
}
