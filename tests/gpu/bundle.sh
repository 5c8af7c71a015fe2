#!/usr/bin/env bash
# Builds everything that needs a GPU into dist/KIND, which runs on a machine without Rust.
set -euo pipefail

usage() {
    cat <<'TEXT'
usage: tests/gpu/bundle.sh cuda|hip|hip-on-nvidia [--run] [CARGO TARGET OPTIONS...]

Makes dist/KIND. Copy that folder to a machine with a GPU, and start its `run`.
  --run   starts it on this machine straight away
Cargo's target options, such as `--test hardware`, build only part of the bundle.
TEXT
}

cd "$(dirname "$0")/../.."
kind=${1:-}
case $kind in
cuda) backend=cuda library=libcuda ;;
hip | hip-on-nvidia) backend=hip library=libamdhip64 ;;
-h | --help) usage && exit ;;
*) usage >&2 && exit 2 ;;
esac
shift
run=false
[[ ${1:-} == --run ]] && run=true && shift
(($#)) || set -- --all-targets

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

artifacts=$(
    cargo build --release "${packages[@]}" --features "$backend" "$@" --message-format json-render-diagnostics |
        sed -n 's/.*"kind":\["\([a-z]*\)"\].*"name":"\([^"]*\)","src_path".*"executable":"\([^"]*\)".*/\1 \2 \3/p'
)
while read -r role name path; do
    # Unit tests have the role of their library or binary.
    [[ $role == test || $role == bench || $path != */deps/* ]] || continue
    if [[ $role == test ]]; then
        grep -q 'needs a GPU' "$path" || continue
    else
        # The linker drops the vendor's library from a binary that never calls it.
        [[ $(readelf --dynamic "$path") == *"[$library."* ]] || continue
    fi
    while [[ -e $out/$role/$name ]]; do name+=_; done
    install -D -s "$path" "$out/$role/$name"
done <<<"$artifacts"

echo "$out is ready ($(du -sm "$out" | cut -f1) MiB); start $out/run on a machine with a GPU"
if $run; then exec "$out/run"; fi
