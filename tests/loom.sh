#!/usr/bin/env bash
# Checks core's lock-free counters under every interleaving of their threads.
set -euo pipefail
cd "$(dirname "$0")/.."
RUSTFLAGS="--cfg gputick_loom" cargo test --package gputick-core --lib \
    --target-dir "${CARGO_TARGET_DIR:-target}/loom" interleavings
