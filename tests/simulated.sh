#!/usr/bin/env bash
# Runs the CUDA and HIP backends, unchanged, over the simulated driver in tests/driver.
set -euo pipefail

usage() {
    cat <<'TEXT'
usage: tests/simulated.sh [--valgrind | --dynamic] [REGEX]
       tests/simulated.sh --exec COMMAND...

Runs each test whose name matches REGEX, or all of them, in a process of its own.
A name is BACKEND/DRIVER/BINARY/TEST, such as hip/early/hardware/events::a_device_describes_itself.
The binaries open the driver at run time, except those called linked-BINARY.
  --dynamic   leaves those out, which spares a second build
  --valgrind  does so too, runs on the current drivers only, and fails on any memory error or leak
  --exec      runs a command that builds and starts programs against the simulated driver, such as
              cargo run --features cuda --example cust
TEXT
}

cd "$(dirname "$0")/.."
valgrind=false linked=true command=()
case ${1:-} in
--valgrind) valgrind=true linked=false && shift ;;
--dynamic) linked=false && shift ;;
--exec) command=("${@:2}") && set -- && { ((${#command[@]})) || { usage >&2 && exit 2; }; } ;;
-h | --help) usage && exit ;;
esac
wanted=${1:-.}
[[ $# -le 1 && $wanted != -* ]] || { usage >&2 && exit 2; }

sdk=$(realpath -m "${CARGO_TARGET_DIR:-target}/simulated-sdk")
# With the packages that `cargo test` takes, the features are the same and nothing is built twice.
packages=(--package={gputick,gputick-{cli,core,driver,mock,simulated-cuda,simulated-hip}})

# Builds the given targets, and prints the path of each test and example.
build() {
    cargo build "${packages[@]}" "$@" --message-format json-render-diagnostics |
        sed -En 's/.*"executable":"([^"]*\/(deps|examples)\/[^"/]*)".*/\1/p'
}

# Lays the libraries out as the build scripts of cust and hip-runtime-sys expect to find an SDK.
make_sdk() {
    mkdir -p "$sdk"/{bin,lib,include/hip}
    ln -sfn lib "$sdk/lib64"
    for name in libcuda.so{,.1}; do ln -sf ../../debug/libgputick_simulated_cuda.so "$sdk/lib/$name"; done
    for name in libamdhip64.so{,.5}; do ln -sf ../../debug/libgputick_simulated_hip.so "$sdk/lib/$name"; done
    touch "$sdk/include/hip/hip_runtime_api.h"
    # An installed hipconfig would be believed before HIP_PATH.
    ln -sf "$(type -P false)" "$sdk/bin/hipconfig"
    export CUDA_LIBRARY_PATH=$sdk HIP_PATH=$sdk PATH=$sdk/bin:$PATH
    export LD_LIBRARY_PATH=$sdk/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
    unset DOCS_RS
}

# Prints the tests of a binary that are ignored for want of a GPU or of the simulated driver.
list_tests() {
    local ignored
    mapfile -t ignored < <("$1" --list --ignored | sed -n 's/: test$//p')
    "$1" --exact "${ignored[@]}" | sed -En 's/^test ([^ ]*) .* ignored, needs (a GPU|the simulated driver)$/\1/p'
}

# list_runs PREFIX PROGRAMS DRIVER...
# Prints `NAME COMMAND...`, with tabs between the words, for each program or test on each driver.
list_runs() {
    local program name test driver
    while read -r program; do
        name=${program##*/}
        if [[ $program == */deps/* ]]; then
            list_tests "$program" | while read -r test; do
                printf '%s\t' "$1${name%-*}/$test" "$program" --ignored --exact && echo "$test"
            done
        else
            printf '%sexample/%s\t%s\n' "$1" "$name" "$program"
        fi
    done <<<"$2" | while IFS= read -r run; do
        for driver in "${@:3}"; do echo "$driver/$run"; done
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

programs=$(build --lib --test hardware --test cli)
make_sdk
((${#command[@]} == 0)) || exec "${command[@]}"

drivers=(cuda/current hip/current) wrapper=() limit=120 skip_lists=(tests/driver/skip)
if $valgrind; then
    wrapper=(valgrind --quiet --error-exitcode=1 --fair-sched=yes --read-inline-info=no
        --leak-check=full --show-leak-kinds=definite --errors-for-leak-kinds=definite)
    limit=600 skip_lists+=(tests/driver/skip-under-valgrind)
else
    drivers+=(cuda/old hip/newest hip/old hip/early)
fi
unwanted=$(sed '/^#/d; /^$/d' "${skip_lists[@]}" | paste -sd '|')
runs=$(list_runs '' "$programs" "${drivers[@]}")
if $linked; then
    programs=$(build --no-default-features --features gputick/cuda,gputick/hip --test hardware --example cust)
    runs+=$'\n'$(list_runs linked- "$programs" {cuda,hip}/current)
fi

started=0 running=0 failed=0 skipped=0 jobs=$(nproc)
reap() { wait -n || failed=$((failed + 1)); running=$((running - 1)); }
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
