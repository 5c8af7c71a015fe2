//! Random graphs over several queues and devices, against a model of what must follow what.

use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use fastrand::Rng;
use gputick::mock::{Config, Simulator, Work};
use gputick::queue::{HostEvent, HostJob, Status};
use gputick::{Context, ErrorKind, Event, Queue, Result, Timestamp};

use crate::rig::{MS, US, kind};
use crate::spy::{Gap, SpyContext, SpyStream};

enum Truth {
    Kernel(Work, Gap),
    Host(Timestamp),
}

/// One submission, as the model knows it.
struct Step {
    /// `None` if it was discarded.
    event: Option<Event>,
    /// `None` for a host event.
    queue: Option<usize>,
    is_fence: bool,
    has_work: bool,
    depends_on: Vec<usize>,
    /// What it follows by its place in its queue.
    follows: Vec<usize>,
    /// Set when its work runs, or its host event completes.
    truth: Arc<OnceLock<Truth>>,
}

struct World {
    rng: Rng,
    sim: Simulator,
    queues: Vec<Queue<SpyContext>>,
    jobs: Arc<Mutex<Vec<HostJob>>>,
    host_events: Vec<(HostEvent, usize)>,
    steps: Vec<Step>,
    /// Times that were read early, which must not change.
    early_starts: Vec<(Event, Timestamp)>,
}

impl World {
    fn new(config: Config) -> Self {
        let mut rng = Rng::with_seed(config.seed);
        let (sim, jobs) = (Simulator::new(config), Arc::<Mutex<Vec<_>>>::default());
        sim.set_drift(1, f64::from(rng.i32(-100..=100)));
        let queue = |_| {
            let (context, jobs) = (SpyContext(sim.context(rng.u32(0..2))?), jobs.clone());
            let builder = Queue::builder(&context).profiling(rng.u8(..4) > 0);
            let builder = builder.executor(move |job| jobs.lock().unwrap().push(job));
            match rng.u8(..5) {
                0 | 1 => builder.out_of_order_over(rng.usize(1..5)).build(),
                2 => builder.on_stream(&context.create_stream()?).build(),
                _ => builder.build(),
            }
        };
        Self {
            queues: (0..4).map(queue).collect::<Result<_>>().unwrap(),
            rng,
            sim,
            jobs,
            host_events: Vec::new(),
            steps: Vec::new(),
            early_starts: Vec::new(),
        }
    }

    fn act(&mut self) {
        match self.rng.u8(..20) {
            0 => self.add_host_event(),
            1 | 2 => drop(self.finish_host_event()),
            3..=5 => drop(self.run_job()),
            6 => self.sim.advance(self.rng.u32(..3_000) * US),
            7 | 8 => self.peek(),
            _ => self.submit().unwrap(),
        }
    }

    fn add_host_event(&mut self) {
        let host = HostEvent::new(self.queues[0].context(), "host");
        self.steps.push(Step {
            event: Some(host.event()),
            queue: None,
            is_fence: false,
            has_work: true,
            depends_on: Vec::new(),
            follows: Vec::new(),
            truth: Arc::default(),
        });
        self.host_events.push((host, self.steps.len() - 1));
    }

    fn finish_host_event(&mut self) -> Option<()> {
        let index = self.rng.choice(0..self.host_events.len())?;
        let (host, step) = self.host_events.swap_remove(index);
        if self.rng.u8(..8) > 0 {
            let now = Truth::Host(self.sim.now());
            self.steps[step].truth.get_or_init(|| now);
            host.complete();
        }
        Some(())
    }

    fn run_job(&mut self) -> Option<()> {
        let index = self.rng.choice(0..self.jobs.lock().unwrap().len())?;
        let job = self.jobs.lock().unwrap().swap_remove(index);
        job.run();
        Some(())
    }

    fn peek(&mut self) {
        if let Some(event) = self.rng.choice(&self.steps).and_then(|it| it.event.clone())
            && let Ok(Some(start)) = event.try_start_time()
        {
            self.early_starts.push((event, start));
        }
    }

    fn submit(&mut self) -> Result<()> {
        let (index, shape) = (self.rng.usize(..self.queues.len()), self.rng.u8(..12));
        let (queue, steps) = (&self.queues[index], &self.steps);
        let (is_total, is_fence) = (shape < 2, shape < 3);
        let recent = steps.len().saturating_sub(12)..steps.len();
        let depends_on: Vec<_> = recent
            .filter(|&it| !is_total && steps[it].event.is_some() && self.rng.u8(..10) == 0)
            .collect();
        let after = depends_on.iter().filter_map(|&it| steps[it].event.as_ref());

        let truth = Arc::<OnceLock<Truth>>::default();
        let (note, sim) = (Arc::clone(&truth), self.sim.clone());
        let task = move || {
            assert!(note.set(Truth::Host(sim.now())).is_ok());
            Ok(())
        };
        let (note, length) = (Arc::clone(&truth), self.rng.u32(..12).pow(3) * US / 4);
        let launch = move |stream: &SpyStream| {
            let kernel = Truth::Kernel(stream.mock.launch(length)?, stream.here());
            assert!(note.set(kernel).is_ok());
            Ok(())
        };
        let event = match shape {
            0 => Some(queue.tag("tag")?),
            1 => Some(queue.barrier()?),
            2 => Some(queue.barrier_after(after)?),
            3 => Some(queue.host_task("task").after(after).submit(task)?),
            4 => {
                let command = queue.command("unseen").after(after).discard_event();
                command.submit_or_hold(launch).map(|()| None)?
            }
            _ => {
                let kernel = queue.kernel("kernel", [7, usize::from(shape > 5)]);
                Some((kernel.after(after)).submit_or_hold(move |stream, _| launch(stream))?)
            }
        };
        let follows_all = is_total || queue.info().in_order;
        let follows = (0..steps.len())
            .filter(|&it| steps[it].queue == Some(index) && (follows_all || steps[it].is_fence))
            .collect();
        self.steps.push(Step {
            event,
            queue: Some(index),
            is_fence,
            has_work: !is_fence && shape != 5,
            depends_on,
            follows,
            truth,
        });
        Ok(())
    }

    fn finish(&mut self) {
        while self
            .finish_host_event()
            .or_else(|| self.run_job())
            .is_some()
        {}
        for queue in &self.queues {
            queue.wait_timeout(1_000 * MS).unwrap();
        }
    }

    fn check(&self) {
        // For each step that did not fail, the latest true and reported end of it or before it.
        let mut ends: Vec<Option<[Timestamp; 2]>> = Vec::new();
        for step in &self.steps {
            let was_dropped = step.queue.is_none() && step.truth.get().is_none();
            if was_dropped || step.depends_on.iter().any(|&it| ends[it].is_none()) {
                assert!(step.truth.get().is_none(), "a failed command ran");
                assert!(step.event.iter().all(|it| it.status() == Status::Failed));
                ends.push(None);
                continue;
            }
            let earlier = step.depends_on.iter().chain(&step.follows);
            let earlier = earlier.filter_map(|&it| ends[it]);
            let ready = earlier.fold([Timestamp::ZERO; 2], |[a, b], [c, d]| [a.max(c), b.max(d)]);
            let truly = check_truth(step, ready[0]);
            ends.push(Some([truly, check_report(step, ready[1], truly)]));
        }
        for (event, start) in &self.early_starts {
            let has_failed = event.status() == Status::Failed;
            assert!(has_failed || event.timing().unwrap().start == *start);
        }
    }
}

/// Checks that the work ran once, and after `ready`. Returns when it truly ended.
fn check_truth(step: &Step, ready: Timestamp) -> Timestamp {
    assert_eq!(step.truth.get().is_some(), step.has_work);
    let (start, end) = match step.truth.get() {
        Some(Truth::Kernel(work, _)) => (work.start(), work.end()),
        Some(Truth::Host(time)) => (*time, *time),
        None => (ready, ready),
    };
    assert!(ready <= start, "work ran {:?} early", ready - start);
    end
}

/// Checks the reported times against those before them, and against the truth.
fn check_report(step: &Step, ready: Timestamp, truly_ended: Timestamp) -> Timestamp {
    let Some(event) = &step.event else {
        return ready;
    };
    assert_eq!(event.status(), Status::Complete);
    let Ok(timing) = event.timing() else {
        assert_eq!(kind(event.timing()), ErrorKind::ProfilingOff);
        return ready;
    };
    assert!([timing.submit, timing.start, timing.end].is_sorted());
    assert!(ready <= timing.start, "{ready:?} {timing:?} {event:?}");
    let bound = timing.uncertainty;
    assert!(truly_ended <= timing.end + bound, "{timing:?}");
    let is_near = |time: Timestamp, truth| (time - bound..=time + bound).contains(&truth);
    match step.truth.get() {
        Some(Truth::Kernel(_, gap)) => {
            let [start, end] = gap.true_ends();
            assert!(is_near(timing.start, start) && is_near(timing.end, end));
            let error = timing.duration().abs_diff(end - start);
            let allowed = Duration::from_nanos(100) + (end - start) / 1_000;
            assert!(error <= allowed, "{timing:?} {error:?}");
        }
        Some(Truth::Host(time)) => assert!(is_near(timing.end, *time)),
        None => assert_eq!(timing.start, timing.end),
    }
    timing.end
}

#[test]
fn dependencies_hold_and_times_are_true_on_one_hardware_queue_and_on_many() {
    for (name, preset) in Config::presets() {
        for seed in 0..120 {
            println!("{name}, seed {seed}");
            let mut world = World::new(Config {
                seed,
                hardware_queues: if seed % 2 == 0 { 1 } else { 32 },
                ..preset.clone()
            });
            (0..200).for_each(|_| world.act());
            world.finish();
            world.check();
            let sim = world.sim.clone();
            drop(world);
            assert_eq!((sim.counts().live_objects(), sim.stale_uses()), (0, 0));
        }
    }
}
