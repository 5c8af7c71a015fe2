//! The profiler's own time per span, recorded and collected.

use std::hint::black_box;
use std::sync::Mutex;
use std::time::Duration;

use gputick::backend::{HostClock, SystemClock};
use gputick::{AnyContext, Collector, Completion, Context, Profiler, Sampling, Track};

use crate::null::Null;
use crate::report::{Report, median, nanos_of};
use crate::{on_threads, quickest};

const BATCH: usize = 1_000;

fn tracks<C: Context>(profiler: &Profiler, context: &C, count: usize) -> Vec<Track> {
    let track = |index: usize| {
        profiler
            .track(&index.to_string(), &context.create_stream().unwrap())
            .unwrap()
    };
    (0..count).map(track).collect()
}

/// Nanoseconds per span, where `make` makes `spans` of them between two collections.
fn cost<C: Context>(
    context: &C,
    sampling: Sampling,
    track_count: usize,
    spans: usize,
    make: impl Fn(&[Track]),
) -> f64 {
    let profiler = Profiler::builder(context)
        .sampling(sampling)
        .build()
        .unwrap();
    let tracks = tracks(&profiler, context, track_count);
    let nanos = quickest(spans, || {
        make(&tracks);
        black_box(&*profiler.collect());
    });
    let counts = profiler.counts();
    assert_eq!(
        counts.delivered + counts.sampled_out,
        counts.begun,
        "{counts}"
    );
    nanos
}

fn separate(tracks: &[Track], spans: usize) {
    for track in tracks.iter().cycle().take(spans) {
        black_box(track).span(black_box("attention")).end();
    }
}

/// What a span cannot do without: a read of the host's clock and its lane's lock, at each marker.
fn floor(markers: usize) -> f64 {
    let lock = Mutex::new(0_u64);
    quickest(BATCH, || {
        for _ in 0..BATCH {
            for _ in 0..markers {
                black_box(SystemClock.now());
                *black_box(&lock).lock().unwrap() += 1;
            }
        }
    })
}

pub(crate) fn interfaces(report: &mut Report) {
    report.row(
        "floor: two clock reads and two locks",
        &[("ns", floor(2), None)],
    );
    report.row(
        "floor: a clock read and one lock",
        &[("ns", floor(1), None)],
    );
    let null = Null::new();
    let mut row = |name, target, sampling, make: &dyn Fn(&Track)| {
        let nanos = cost(&null, sampling, 1, BATCH, |tracks| make(&tracks[0]));
        report.row(name, &[("ns", nanos, target)]);
    };
    let spans = |track: &Track| {
        for _ in 0..BATCH {
            black_box(track).span(black_box("attention")).end();
        }
    };
    let (all, target) = (Sampling::All, Some(100.0));
    row("switched off", Some(2.0), Sampling::Off, &spans);
    row("sampled out", None, Sampling::Rate(1e-6), &spans);
    row("separate", target, all, &spans);
    row("shared boundaries", target, all, &|track| {
        (1..BATCH)
            .fold(track.span("attention"), |span, _| {
                span.next(black_box("attention"))
            })
            .end();
    });
    row("nested ten deep", target, all, &|track| {
        for _ in 0..BATCH / 10 {
            let mut guards = [(); 10].map(|()| Some(track.span(black_box("attention"))));
            guards.iter_mut().rev().for_each(|guard| *guard = None);
        }
    });
    row("timestamps", target, all, &|track| {
        (0..BATCH).for_each(|_| track.timestamp(black_box("attention")));
    });
    row("tokens", None, all, &|track| {
        (0..BATCH).for_each(|_| track.start(black_box("attention")).end());
    });
    row("with a value", None, all, &|track| {
        (0..BATCH).for_each(|batch| track.span("attention").set("batch", batch));
    });
    row("watched, one by one", None, all, &|track| {
        for _ in 0..BATCH {
            black_box(track.span("attention").end_and_watch().try_complete());
        }
    });

    let recent = Profiler::builder(&null)
        .keep_recent(Duration::from_millis(10))
        .build()
        .unwrap();
    let on_recent = tracks(&recent, &null, 1);
    let nanos = quickest(BATCH, || {
        separate(&on_recent, BATCH);
        recent.collect();
    });
    report.row("kept in the ring", &[("ns", nanos, None)]);

    let concrete = cost(&null, all, 1, BATCH, |tracks| separate(tracks, BATCH));
    let erased = cost(&AnyContext::new(null), all, 1, BATCH, |tracks| {
        separate(tracks, BATCH);
    });
    report.row(
        "Any* (boxed), per begin or end",
        &[("ns more", (erased - concrete) / 2.0, Some(5.0))],
    );
}

pub(crate) fn scaling(report: &mut Report) {
    let (null, all) = (Null::new(), Sampling::All);
    let mut row = |name: String, nanos| report.row(&name, &[("ns", nanos, None)]);
    for pending in [10, 100, 1_000, 10_000, 100_000] {
        row(
            format!("{pending} pending"),
            cost(&null, all, 1, pending, |tracks| separate(tracks, pending)),
        );
    }
    for streams in [6, 64] {
        row(
            format!("{streams} streams"),
            cost(&null, all, streams, BATCH, |tracks| separate(tracks, BATCH)),
        );
    }
    for count in [10, 100, 1_000, 10_000] {
        let labels: Vec<_> = (0..count)
            .map(|layer| format!("layer {layer} attention"))
            .collect();
        let next = std::cell::Cell::new(0);
        let nanos = cost(&null, all, 1, BATCH, |tracks| {
            for _ in 0..BATCH {
                tracks[0]
                    .span(&labels[next.replace((next.get() + 1) % count)])
                    .end();
            }
        });
        row(format!("{count} labels"), nanos);
    }
    for threads in [2, 4, 8] {
        let profiler = Profiler::new(&null).unwrap();
        let tracks = tracks(&profiler, &null, threads);
        let nanos = on_threads(threads, BATCH, |thread| {
            separate(&tracks[thread..=thread], BATCH);
            profiler.collect();
        });
        row(format!("{threads} threads, each collecting"), nanos);
    }
}

pub(crate) fn results(report: &mut Report) {
    let null = Null::new();
    for labels in [10, 10_000] {
        let builder = Profiler::builder(&null).keep_recent(Duration::MAX);
        let profiler = builder.build().unwrap();
        let track = &tracks(&profiler, &null, 1)[0];
        for span in 0..100_000 {
            track.span(&format!("layer {}", span % labels)).end();
        }
        let mut row = |name, take: &dyn Fn()| {
            let name = format!("{name}, {labels} labels");
            let nanos = [(); 11].map(|()| nanos_of(take));
            report.row(&name, &[("µs", median(&nanos) / 1e3, None)]);
        };
        row("snapshot", &|| drop(profiler.snapshot()));
        row("snapshot_since_last", &|| {
            drop(profiler.snapshot_since_last());
        });
        row("recent, 100,000 spans", &|| drop(profiler.recent()));
    }
}

pub(crate) fn futures(report: &mut Report) {
    let null = Null::new();
    let profiler = Profiler::new(&null).unwrap();
    let track = &tracks(&profiler, &null, 1)[0];
    let collector = Collector::spawn(Duration::from_millis(1)).unwrap();
    let runtime = tokio::runtime::Builder::new_current_thread()
        .build()
        .unwrap();
    let nanos = quickest(BATCH, || {
        runtime.block_on(async {
            for _ in 0..BATCH {
                collector
                    .when(track.start("attention").end_and_watch())
                    .await
                    .unwrap();
            }
        });
        profiler.collect();
    });
    report.row("a span, awaited on tokio", &[("ns", nanos, None)]);
}
