#!/usr/bin/env bash
# Uses gputick from outside the checkout, as its users do.
set -euo pipefail

usage() {
    cat <<'TEXT'
usage: tests/install.sh [git | packages | docs]...

With no argument it does all three. It needs Rust and git, and no SDK.
  git       installs the binary and runs new projects, from a git URL, with and without a driver
  packages  the same from the output of `cargo package`
  docs      builds each package's documentation as docs.rs does
TEXT
}

for check in "$@"; do
    case $check in
    git | packages | docs) ;;
    -h | --help) usage && exit ;;
    *) usage >&2 && exit 2 ;;
    esac
done
(($#)) || set -- git packages docs

cd "$(dirname "$0")/.."
checkout=$PWD
target=$(realpath -m "${CARGO_TARGET_DIR:-target}")
published=(gputick gputick-{cli,core,cuda,driver,export,hip,mock})
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export CARGO_TARGET_DIR=$target
unset GPUTICK_BACKEND DOCS_RS
# The result must not depend on this machine's own GPUs.
export CUDA_VISIBLE_DEVICES=-1 HIP_VISIBLE_DEVICES=-1

# These run a command in the scratch folder: with no SDK, or with the simulated SDK and drivers.
bare() { env -C "$scratch" "$@"; }
simulated() { "$checkout/tests/simulated.sh" --exec env -C "$scratch" "$@"; }

# expect TEXT COMMAND...
expect() {
    local output
    output=$("${@:2}")
    [[ $output == *"$1"* ]] || { printf 'expected "%s" in:\n%s\n' "$1" "$output" >&2 && exit 1; }
}

# new_project SOURCE DEPENDENCY_LINE...
new_project() {
    rm -rf "$scratch/project"
    bare cargo new --quiet --vcs none project
    printf '%s\n' "${@:2}" >>"$scratch/project/Cargo.toml"
    cp "$checkout/tests/install/$1" "$scratch/project/src/main.rs"
}

# use_from NAME DEPENDENCY INSTALL_ARGUMENT...
use_from() {
    local backend build=(cargo build --quiet --manifest-path project/Cargo.toml) project=$target/debug/project
    # In a shared target folder, cargo would take another checkout's build for this one's.
    bare cargo install --quiet --debug --force --root installed --target-dir build "${@:3}"
    expect 'No GPU was found' bare installed/bin/gputick devices
    expect 'figures are simulated' bare installed/bin/gputick demo
    for backend in cuda hip; do
        expect "$backend:0" simulated installed/bin/gputick devices
        expect "output are right" simulated installed/bin/gputick demo --backend $backend
    done
    echo "ok      $1/command"

    new_project project.rs "gputick = { $2, features = [\"cuda\", \"hip-dynamic\", \"perfetto\"] }"
    simulated "${build[@]}"
    for backend in mock cuda hip; do expect "timed 1 span on $backend:0" simulated "$project" $backend; done
    echo "ok      $1/project"

    new_project cudarc.rs "gputick = { $2, features = [\"cudarc\"] }" \
        'cudarc = { version = "0.19", default-features = false, features = ["cuda-12080", "driver", "dynamic-loading", "std"] }'
    bare "${build[@]}"
    expect 'ran on the CPU' bare "$project"
    expect 'timed 1 span' simulated "$project"
    echo "ok      $1/cudarc"
}

check_git() {
    # A snapshot of the files as they are now, committed or not.
    local repository=$target/install/gputick.git
    local git=(git --git-dir "$repository" --work-tree "$checkout" -c user.name=gputick -c user.email=)
    rm -rf "$repository" "$scratch/.cargo"
    git init --quiet --bare "$repository"
    "${git[@]}" add --all
    # The same files make the same commit, which cargo has built before.
    GIT_AUTHOR_DATE='@0 +0000' GIT_COMMITTER_DATE='@0 +0000' "${git[@]}" commit --quiet --no-gpg-sign --message Snapshot
    use_from git "git = \"file://$repository\"" --git "file://$repository" gputick-cli
}

# Unpacks the packages, and has them stand in for the registry's.
unpack() {
    local name file
    rm -rf "$target"/package/*.crate "$scratch"/{.cargo,packages}
    cargo package --quiet --allow-dirty --no-verify "${published[@]/#/--package=}"
    mkdir "$scratch"/{.cargo,packages}
    echo '[patch.crates-io]' >"$scratch/.cargo/config.toml"
    for name in "${published[@]}"; do
        mkdir "$scratch/packages/$name"
        tar -xf "$target/package/$name"-[0-9]*.crate -C "$scratch/packages/$name" --strip-components 1
        for file in README.md LICENSE-APACHE LICENSE-MIT; do
            cmp "$checkout/$file" "$scratch/packages/$name/$file"
        done
        [[ $name == gputick-cli ]] || echo "$name.path = \"packages/$name\"" >>"$scratch/.cargo/config.toml"
    done
}

check_packages() {
    unpack
    use_from packages 'version = "*"' --path packages/gputick-cli
}

check_docs() {
    local name features
    unpack
    for name in "${published[@]}"; do
        features=$(sed -n '/^\[package.metadata.docs.rs\]/,/^$/p' "$scratch/packages/$name/Cargo.toml" |
            grep -o '"[^"]*"' | tr -d '"' | paste -sd ,) || true
        # DOCS_RS makes build scripts do without an SDK, which would spoil a shared target folder.
        bare env DOCS_RS=1 RUSTDOCFLAGS='-D warnings' CARGO_TARGET_DIR="$target/install/docs" \
            cargo doc --quiet --no-deps --features "$features" --manifest-path "packages/$name/Cargo.toml"
        echo "ok      docs/$name"
    done
}

for check in "$@"; do "check_$check"; done
