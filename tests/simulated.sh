#!/usr/bin/env bash
# Runs the CUDA and HIP backends, unchanged, over the simulated driver in tests/driver.
set -euo pipefail

usage() {
    cat <<'TEXT'
usage: tests/simulated.sh [--valgrind] [REGEX]
       tests/simulated.sh --exec COMMAND...

Runs each test whose name matches REGEX, or all of them, in a process of its own.
A name is BACKEND/DRIVER/BINARY/TEST, such as hip/early/hardware/events::a_device_describes_itself.
  --valgrind  runs them under valgrind, on the current drivers, and fails on any error or leak
  --exec      runs a command that builds and starts programs against the simulated driver, such as
              cargo run --features cuda --example cust
TEXT
}

cd "$(dirname "$0")/.."
valgrind=false command=()
case ${1:-} in
--valgrind) valgrind=true && shift ;;
--exec) command=("${@:2}") && set -- && { ((${#command[@]})) || { usage >&2 && exit 2; }; } ;;
-h | --help) usage && exit ;;
esac
wanted=${1:-.}
[[ $# -le 1 && $wanted != -* ]] || { usage >&2 && exit 2; }

# Nothing that was linked against these libraries may reach a user's build.
CARGO_TARGET_DIR=$(realpath -m "${CARGO_TARGET_DIR:-target}/simulated")
export CARGO_TARGET_DIR CARGO_PROFILE_DEV_DEBUG=line-tables-only
sdk=$CARGO_TARGET_DIR/sdk

# Lays the libraries out as the build scripts of cust and hip-runtime-sys expect to find an SDK.
make_sdk() {
    cargo build --package gputick-simulated-cuda --package gputick-simulated-hip
    mkdir -p "$sdk"/{bin,lib,include/hip}
    ln -sfn lib "$sdk/lib64"
    for name in libcuda.so{,.1}; do ln -sf ../../debug/libgputick_simulated_cuda.so "$sdk/lib/$name"; done
    for name in libamdhip64.so{,.5}; do ln -sf ../../debug/libgputick_simulated_hip.so "$sdk/lib/$name"; done
    # These stand in front of an installed comgr, which the HIP backend would otherwise load.
    for name in libamd_comgr.so.{2,3}; do ln -sf libamdhip64.so "$sdk/lib/$name"; done
    touch "$sdk/include/hip/hip_runtime_api.h"
    # An installed hipconfig would be believed before HIP_PATH.
    ln -sf "$(type -P false)" "$sdk/bin/hipconfig"
    export CUDA_LIBRARY_PATH=$sdk HIP_PATH=$sdk PATH=$sdk/bin:$PATH
    export LD_LIBRARY_PATH=$sdk/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
    unset DOCS_RS
}

# Prints the path of each program that is to run.
build_programs() {
    cargo build --package gputick --package gputick-cli --features cuda,hip \
        --test hardware --test cli --example cust --message-format json-render-diagnostics |
        sed -En 's/.*"executable":"([^"]*\/(deps|examples)\/[^"/]*)".*/\1/p'
}

# Prints the tests of a binary that are ignored for want of a GPU or of the simulated driver.
list_tests() {
    local ignored
    mapfile -t ignored < <("$1" --list --ignored | sed -n 's/: test$//p')
    "$1" --exact "${ignored[@]}" | sed -En 's/^test ([^ ]*) .* ignored, needs (a GPU|the simulated driver)$/\1/p'
}

# Prints `NAME COMMAND...`, with tabs between the words, for each program or test on each driver.
list_runs() {
    local program name test driver
    for program in "$@"; do
        name=${program##*/}
        if [[ $program == */deps/* ]]; then
            list_tests "$program" | while read -r test; do
                printf '%s\t' "${name%-*}/$test" "$program" --ignored --exact && echo "$test"
            done
        else
            printf 'example/%s\t%s\n' "$name" "$program"
        fi
    done | while IFS= read -r run; do
        for driver in "${drivers[@]}"; do echo "$driver/$run"; done
    done
}

# run_one NAME COMMAND...
run_one() {
    local backend driver output
    IFS=/ read -r backend driver _ <<<"$1"
    if output=$(GPUTICK_BACKEND=$backend GPUTICK_SIMULATED_DRIVER=$driver \
        timeout --foreground --kill-after=2 "$limit" "${wrapper[@]}" "${@:2}" </dev/null 2>&1); then
        echo "ok      $1"
    else
        printf 'FAILED  %s (exit status %s)\n%s\n' "$1" $? "$output"
        return 1
    fi
}

make_sdk
((${#command[@]} == 0)) || exec "${command[@]}"

drivers=(cuda/current hip/current) wrapper=() limit=120 skip_lists=(tests/driver/skip)
if $valgrind; then
    wrapper=(valgrind --quiet --error-exitcode=1 --fair-sched=yes --read-inline-info=no
        --leak-check=full --show-leak-kinds=definite --errors-for-leak-kinds=definite)
    limit=600 skip_lists+=(tests/driver/skip-under-valgrind)
else
    drivers+=(cuda/old hip/old hip/early)
fi
unwanted=$(sed '/^#/d; /^$/d' "${skip_lists[@]}" | paste -sd '|')
built=$(build_programs)
mapfile -t programs <<<"$built"

started=0 running=0 failed=0 skipped=0 jobs=$(nproc)
reap() { wait -n || failed=$((failed + 1)); running=$((running - 1)); }
runs=$(list_runs "${programs[@]}")
while IFS=$'\t' read -ra run; do
    [[ ${run[0]} =~ $wanted ]] || continue
    if [[ ${run[0]} =~ $unwanted ]]; then
        skipped=$((skipped + 1))
        continue
    fi
    ((running < jobs)) || reap
    run_one "${run[@]}" &
    started=$((started + 1)) running=$((running + 1))
done <<<"$runs"
while ((running)); do reap; done

echo "simulated driver: $((started - failed)) passed, $failed failed, $skipped skipped (${skip_lists[*]})"
((started > 0 && failed == 0))
