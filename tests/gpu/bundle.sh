#!/usr/bin/env bash
# Builds everything that needs a GPU into dist/KIND, which runs on a machine without Rust.
set -euo pipefail

usage() {
    cat <<'TEXT'
usage: tests/gpu/bundle.sh cuda|hip|hip-on-nvidia [--run] [CARGO TARGET OPTIONS...]

Makes dist/KIND. Copy that folder to a machine with a GPU, and start its `run`.
  --run   starts it on this machine straight away
gputick opens the driver at run time, except in the parts called linked-NAME.
Cargo's target options, such as `--test hardware`, build only those parts, both ways.
TEXT
}

cd "$(dirname "$0")/../.."
kind=${1:-}
case $kind in
cuda) backend=cuda call=cuThreadExchangeStreamCaptureMode linked=(--test hardware --bench overhead) ;;
hip | hip-on-nvidia) backend=hip call=hipThreadExchangeStreamCaptureMode linked=(--test hardware) ;;
-h | --help) usage && exit ;;
*) usage >&2 && exit 2 ;;
esac
shift
run=false
[[ ${1:-} == --run ]] && run=true && shift
dynamic=(--bins --examples --test hardware --test cli)
# The benchmarks compare with CUDA's own tools.
[[ $backend == hip ]] || dynamic+=(--bench '*')
(($# == 0)) || dynamic=("$@") linked=("$@")

out=dist/$kind
rm -rf "$out"
mkdir -p "$out"
echo "$backend" >"$out/backend"
cp tests/gpu/run "$out/run"

if [[ $kind == hip-on-nvidia ]]; then
    export HIP_PATH=$PWD/target/hip-on-nvidia
    tests/hip-on-nvidia/build.sh "$HIP_PATH"
    install -D -s -t "$out/lib" "$HIP_PATH/lib/libamdhip64.so.5"
    cp tests/hip-on-nvidia/skip "$out/skip"
fi

# Every package of the workspace that has the backend as a feature.
packages=()
while read -r name; do packages+=(--package "$name"); done < <(
    cargo tree --workspace --all-features --depth 0 --prefix none --format '{p} ,{f},' |
        awk -v feature=",$backend," 'index($NF, feature) { print $1 }'
)

# pack PREFIX CARGO_ARGUMENT...
pack() {
    local artifacts role name path
    artifacts=$(
        cargo build --release "${@:2}" --message-format json-render-diagnostics |
            sed -n 's/.*"kind":\["\([a-z]*\)"\].*"name":"\([^"]*\)","src_path".*"executable":"\([^"]*\)".*/\1 \2 \3/p'
    )
    while read -r role name path; do
        if [[ $1 && $role == bin ]]; then
            continue
        elif [[ $role == test ]]; then
            grep -q 'needs a GPU' "$path" || continue
        else
            # The linker drops the names of the driver's calls from a program that never opens it.
            grep -qF "$call" "$path" || continue
        fi
        install -D -s "$path" "$out/$role/$1$name"
    done <<<"$artifacts"
}

# The vendor's bindings stay, for the programs that use them beside gputick.
features=$backend
[[ $backend == hip ]] || features+=,gputick/cudarc
pack '' "${packages[@]}" --features "$features,gputick/$backend-dynamic" "${dynamic[@]}"
# With the command's package the other features stay the same, so that core is built once.
pack linked- --package gputick --package gputick-cli --no-default-features --features "gputick/$backend" "${linked[@]}"

echo "$out is ready ($(du -sm "$out" | cut -f1) MiB); start $out/run on a machine with a GPU"
if $run; then exec "$out/run"; fi
