#!/usr/bin/env bash
# Tests the exporters, against Perfetto's engine and a real Prometheus where those are present.
set -euo pipefail

usage() {
    cat <<'TEXT'
usage: tests/exporters.sh

Tests that need one of these are skipped without it:
  GPUTICK_TRACE_QUERY    a program, run as `PROGRAM TRACE SQL`, that asks Perfetto's trace processor
                         and prints one JSON object for each row
  prometheus, promtool   on the PATH
TEXT
}

case ${1:-} in
'') ;;
-h | --help) usage && exit ;;
*) usage >&2 && exit 2 ;;
esac

cd "$(dirname "$0")/.."

# brings FEATURES prints the ecosystems' crates that a user's build has with those features.
brings() {
    cargo tree --package gputick --features "$1" --edges normal --prefix none --format '{lib}' |
        sed -En 's/^(metrics|opentelemetry|prost|tracing)( .*)?$/\1/p' | sort -u | paste -sd ' '
}

for expected in mock: metrics:metrics perfetto:prost tracing:tracing; do
    found=${expected%:*}:$(brings "${expected%:*}")
    [[ $found == "$expected" ]] || { echo "expected $expected, found $found" >&2 && exit 1; }
done
for feature in metrics opentelemetry perfetto tracing; do
    cargo check --quiet --package gputick --features $feature
done

run_tests() { cargo test --package gputick-export --all-features -- "$@"; }
run_tests

if [[ ${GPUTICK_TRACE_QUERY:-} ]]; then
    run_tests --ignored --skip prometheus::
else
    echo "skipped: Perfetto's engine (GPUTICK_TRACE_QUERY is not set)"
fi
if type -P prometheus promtool >/dev/null; then
    run_tests --ignored prometheus::
else
    echo "skipped: Prometheus (not installed)"
fi
