#!/usr/bin/env bash
# Runs every test that needs no GPU. It needs only Rust: no SDK, no root.
set -euo pipefail

usage() {
    cat <<'TEXT'
usage: tests/run.sh

Runs `cargo test`, the example backend's tests, and then both GPU backends over the simulated driver.
For that last part alone, with filters or under valgrind, see tests/simulated.sh --help.
TEXT
}

case ${1:-} in
'') ;;
-h | --help) usage && exit ;;
*) usage >&2 && exit 2 ;;
esac

cd "$(dirname "$0")/.."
cargo test
cargo test --manifest-path examples/cpu-backend/Cargo.toml --target-dir "${CARGO_TARGET_DIR:-target}"
tests/simulated.sh
