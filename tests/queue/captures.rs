//! Commands that go into a graph capture.

use gputick::ErrorKind::{Captured, Capturing};
use gputick::mock::{CaptureMode, Config};
use gputick::queue::Status;
use gputick::{Context, Queue, Stream};

use crate::rig::{MS, US, kind, machine, profiling, queue, run};

#[test]
fn a_captured_event_refuses_everything_and_the_capture_survives() {
    for timed in [true, false] {
        let (sim, context) = machine(Config::cuda());
        let (stream, other) = (context.create_stream().unwrap(), queue(&context));
        let capturing = Queue::builder(&context).on_stream(&stream).profiling(timed);
        let capturing = capturing.build().unwrap();
        let (earlier, outside) = (run(&capturing, MS, &[]), run(&other, 5 * MS, &[]));

        stream.begin_capture(CaptureMode::Global).unwrap();
        let first = run(&capturing, US, &[&earlier]);
        let second = run(&capturing, US, &[&first]);
        for event in [&first, &second, &capturing.tag("tag").unwrap()] {
            assert_eq!(kind(event.wait()), Captured);
            assert_eq!(kind(event.timing()), Captured);
            assert_eq!(kind(event.submit_time()), Captured);
            assert_eq!(kind(event.native(&context).map(drop)), Captured);
            assert_eq!(event.status(), Status::Failed);
        }
        assert_eq!(kind(capturing.wait()), Capturing);
        assert_eq!(kind(capturing.barrier_after([&outside])), Capturing);
        outside.wait().unwrap();
        run(&capturing, US, &[&outside]);

        let graph = stream.end_capture().unwrap();
        assert_eq!(kind(capturing.barrier_after([&first])), Captured);
        assert_eq!(kind(other.barrier_after([&first])), Captured);
        assert_eq!(stream.replay(&graph).unwrap().len(), 3);
        assert_eq!(sim.broken_captures(), 0);
        capturing.wait_and_report().unwrap();
    }
}

#[test]
fn a_command_may_capture_a_graph_and_its_launch_is_timed() {
    let (sim, context) = machine(Config::cuda());
    let queue = profiling(&context).out_of_order().build().unwrap();
    let mut graph = None;
    let captured = queue.command("capture").submit(|stream| {
        stream.begin_capture(CaptureMode::Global)?;
        stream.launch(MS)?;
        stream.end_capture().map(|it| graph = Some(it))
    });
    captured.unwrap().wait().unwrap();

    let (graph, before) = (graph.unwrap(), sim.now());
    let launch = queue.command("graph").submit(|it| it.replay(&graph));
    let launch = launch.unwrap();
    let submit = launch.try_submit_time().unwrap().unwrap();
    let timing = launch.timing().unwrap();
    assert!(before <= submit && submit == timing.submit && submit <= timing.start);
    assert!((MS..MS + 10 * US).contains(&timing.duration()));
}

#[test]
fn a_capture_forks_to_a_second_queue_from_the_command_that_is_named_and_joins_again() {
    let (sim, context) = machine(Config::cuda());
    let stream = context.create_stream().unwrap();
    let main = profiling(&context).on_stream(&stream).build().unwrap();
    let side = queue(&context);

    stream.begin_capture(CaptureMode::Global).unwrap();
    let first = run(&main, MS, &[]);
    run(&main, 5 * MS, &[]);
    let branch = run(&side, 2 * MS, &[&first]);
    assert_eq!(kind(branch.wait()), Captured);
    run(&main, MS, &[&branch]);
    let graph = stream.end_capture().unwrap();
    assert_eq!((sim.counts().kernels, sim.broken_captures()), (0, 0));

    let [first, long, branch, last] = stream.replay(&graph).unwrap().try_into().unwrap();
    stream.synchronize().unwrap();
    assert!(first.end() <= branch.start() && branch.start() < long.end());
    assert!(long.end().max(branch.end()) <= last.start());
    run(&side, US, &[]).timing().unwrap();
}
