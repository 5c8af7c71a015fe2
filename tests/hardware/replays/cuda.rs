//! What only CUDA's own calls can put into a graph.

use std::ffi::c_void;
use std::ptr::null_mut;

use gputick::backend::graph::Graph;
use gputick::compute::GpuGraph;
use gputick::profiler::{Detail, Value};
use gputick::{ErrorKind, Profiler, Result, Sampling, Stream};

use super::twins::profile;
use super::{Sum, median_of};
use crate::fixture::{Gpu, PATIENCE, micros};
use crate::vendor::{call, raw_stream, with_current};

const NULL: usize = 0;

/// Makes a call with the context current, and checks that it succeeds.
macro_rules! cuda {
    ($gpu:expr, $name:literal, $($argument:expr),*) => {
        // SAFETY: the handles are live, and the other arguments are as the call documents.
        assert_eq!(with_current(&$gpu.context, || unsafe { call!("cuda", $name, $($argument),*) }), 0, $name)
    };
}

fn open() -> Result<Gpu> {
    Gpu::of(|| gputick::device("cuda"))
}

#[test]
#[ignore = "needs a GPU"]
fn dependent_launches_keep_their_overlap_and_their_order_on_hopper() -> Result<()> {
    const KERNELS: u32 = 40;
    let gpu = open()?;
    let (sum, (profiler, track)) = (Sum::new(&gpu)?, profile(&gpu, Sampling::All)?);
    let (mut module, mut kernel) = (NULL, NULL);
    let source = concat!(include_str!("dependent.ptx"), "\0");
    cuda!(gpu, "cuModuleLoadData", &raw mut module, source.as_ptr());
    cuda!(
        gpu,
        "cuModuleGetFunction",
        &raw mut kernel,
        module,
        c"dependent".as_ptr()
    );
    let chain = |track: &gputick::Track| {
        gpu.capture(|| {
            let mut words = [sum.words.address(), 10_000];
            let arguments = words.each_mut().map(std::ptr::from_mut);
            // A `CUlaunchAttribute` that allows a programmatic edge, and a `CUlaunchConfig` of one thread.
            let (attribute, ones) = ([6_u64, 1, 0, 0, 0, 0, 0, 0, 0], 1 << 32 | 1);
            let config = [
                ones,
                ones,
                ones,
                0,
                raw_stream(&gpu.stream),
                attribute.as_ptr().addr(),
                1,
            ];
            for _ in 0..KERNELS {
                let _span = track.span("layer");
                cuda!(
                    gpu,
                    "cuLaunchKernelEx",
                    config.as_ptr(),
                    kernel,
                    arguments.as_ptr(),
                    NULL
                );
            }
            Ok(())
        })
    };
    let time = |graph: &dyn Graph| {
        let executable = graph.instantiate()?;
        gpu.time(|| Ok(()), || gpu.stream.graphs()?.launch(&*executable))
    };

    let graph = chain(&track)?;
    let bare = time(&*graph)?;
    track.stamp_graph("replay", &*graph, Detail::Nodes)?;
    let every_node = time(&*graph)?;
    let net = median_of(&profiler.wait(PATIENCE)?, "replay");
    let stamping = Profiler::builder(&gpu.context).stamp_graphs(true).build()?;
    let in_capture = time(&*chain(&stamping.track("main", &gpu.stream)?)?)?;
    println!(
        "bare {bare:?}; every node {every_node:?}, net {net:?}; in the capture {in_capture:?}"
    );
    assert!(bare < micros(12) * KERNELS && every_node.max(in_capture) < bare * 11 / 10);
    assert!(net.abs_diff(bare) < bare * 3 / 100);
    assert_eq!(sum.read(&gpu)?, 3 * 21 * KERNELS);
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn a_graph_that_allocates_has_no_twin_and_takes_stamps_either_way() -> Result<()> {
    let gpu = open()?;
    let stamping = Profiler::builder(&gpu.context).stamp_graphs(true).build()?;
    let ((plain, track), stream) = (profile(&gpu, Sampling::All)?, raw_stream(&gpu.stream));
    let stamping_track = stamping.track("main", &gpu.stream)?;
    let capture = |track: &gputick::Track| {
        gpu.capture(|| {
            let (_span, mut address) = (track.span("layer"), 0_u64);
            cuda!(
                gpu,
                "cuMemAllocAsync",
                &raw mut address,
                4_096_usize,
                stream
            );
            cuda!(gpu, "cuMemsetD8Async", address, 1_u8, 4_096_usize, stream);
            gpu.stream.spin(micros(50))?;
            cuda!(gpu, "cuMemFreeAsync", address, stream);
            Ok(())
        })
    };
    let graph = capture(&track)?;
    let error = track.twin("replay", &*graph, Detail::Nodes).unwrap_err();
    assert!(error.kind() == ErrorKind::Unsupported && error.to_string().contains("stamp_graphs"));
    track.stamp_graph("replay", &*graph, Detail::Nodes)?;

    for (profiler, graph, spans) in [(plain, graph, 6), (stamping, capture(&stamping_track)?, 1)] {
        let executable = graph.instantiate()?;
        (0..9).try_for_each(|_| gpu.stream.graphs()?.launch(&*executable))?;
        gpu.stream.synchronize()?;
        let records = profiler.collect().to_vec();
        assert_eq!(records.len(), 9 * spans);
        assert!((micros(50)..micros(70)).contains(&median_of(&records, "layer")));
    }
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn copies_memsets_and_the_kernels_of_a_child_graph_are_named() -> Result<()> {
    let gpu = open()?;
    let (sum, (profiler, track)) = (Sum::new(&gpu)?, profile(&gpu, Sampling::All)?);
    let (address, stream) = (sum.words.address(), raw_stream(&gpu.stream));
    let inner = gpu.capture(|| {
        cuda!(gpu, "cuMemsetD32Async", address, 5_u32, 512_usize, stream);
        sum.add(&gpu.stream, 2)?;
        cuda!(
            gpu,
            "cuMemcpyDtoDAsync_v2",
            address + 1_024,
            address,
            256_usize,
            stream
        );
        Ok(())
    })?;
    let (mut raw, mut nodes) = (null_mut::<c_void>(), [NULL; 2]);
    cuda!(gpu, "cuGraphCreate", &raw mut raw, 0_u32);
    cuda!(
        gpu,
        "cuGraphAddChildGraphNode",
        &raw mut nodes[0],
        raw,
        NULL,
        0_usize,
        inner.id()
    );
    cuda!(
        gpu,
        "cuGraphAddChildGraphNode",
        &raw mut nodes[1],
        raw,
        nodes.as_ptr(),
        1_usize,
        inner.id()
    );
    // SAFETY: the graph is destroyed below, and its memory and kernel outlive the twin's replays.
    let outer = unsafe { GpuGraph::from_raw(&gpu.context, raw) }?;
    let mut twin = track.twin("replay", &outer, Detail::Nodes)?;
    outer.clear()?;
    assert!(outer.nodes()?.is_empty());
    cuda!(gpu, "cuGraphDestroy", raw);

    twin.launch()?;
    let records = profiler.wait(PATIENCE)?.to_vec();
    let labels: Vec<_> = records.iter().map(gputick::Record::label).collect();
    assert_eq!(
        labels,
        [
            "memset", "add", "memcpy", "memset", "add", "memcpy", "replay"
        ]
    );
    let bytes = [0, 2].map(|node| records[node].value("bytes").cloned());
    assert_eq!(
        bytes,
        [2_048, 256].map(|bytes| Some(Value::Unsigned(bytes)))
    );
    assert!(
        !records
            .iter()
            .any(|record| record.replay.unwrap().may_be_late)
    );
    assert_eq!(sum.read(&gpu)?, 7);
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn a_twin_of_100_000_nodes_is_whole() -> Result<()> {
    let gpu = open()?;
    for nodes in [10_000, 100_000] {
        let ((profiler, track), began) = (profile(&gpu, Sampling::All)?, std::time::Instant::now());
        let graph = gpu.capture(|| {
            (0..nodes).try_for_each(|_| {
                let _span = track.span("layer");
                gpu.stream.spin(micros(0))
            })
        })?;
        let captured = began.elapsed();
        let mut twin = track.twin("replay", &*graph, Detail::Nodes)?;
        println!(
            "{nodes} nodes: captured in {captured:?}, twin in {:?}",
            began.elapsed().saturating_sub(captured)
        );
        twin.launch()?;
        profiler.wait(PATIENCE)?;
        assert_eq!(profiler.counts().delivered, 2 * nodes + 1);
    }
    Ok(())
}
