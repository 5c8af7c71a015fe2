"""Puts a gputick trace and one of torch.profiler's on one timeline."""

import gzip
import json
import os
import time
import zipfile


def merge_traces(
    trace: str | os.PathLike[str],
    torch_trace: str | os.PathLike[str],
    output: str | os.PathLike[str],
) -> None:
    """Writes a ZIP file that Perfetto opens as one trace.

    `trace` is a `TraceWriter`'s, and `torch_trace` is from `export_chrome_trace`. Call this on the
    machine that made both, soon after: PyTorch's times are on the wall clock, and are moved to
    gputick's by how the two clocks stand now.
    """
    opener = gzip.open if os.fspath(torch_trace).endswith(".gz") else open
    with opener(torch_trace, "rb") as file:
        theirs = json.load(file)
    shift_us = (theirs.pop("baseTimeNanoseconds", 0) - _wall_clock_lead_ns()) / 1e3
    for event in theirs["traceEvents"]:
        if "ts" in event:
            event["ts"] = float(event["ts"]) + shift_us
    with zipfile.ZipFile(output, "w", zipfile.ZIP_DEFLATED) as both:
        both.write(trace, "gputick.pftrace")
        both.writestr("torch.json", json.dumps(theirs))


def _wall_clock_lead_ns() -> int:
    # A pause between the two reads makes the lead seem less, so the largest of a few is the best.
    return max(time.time_ns() - time.monotonic_ns() for _ in range(5))
