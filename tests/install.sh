#!/usr/bin/env bash
# Uses gputick from outside the checkout, as its users do.
set -euo pipefail

usage() {
    cat <<'TEXT'
usage: tests/install.sh [git | packages | docs]...

With no argument it does all three. It needs Rust and git, and no SDK.
  git       installs the binary and runs a new project, from a git URL, with and without `cuda`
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
published=(gputick gputick-{cli,core,cuda,export,hip,mock})
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export CARGO_INCREMENTAL=0 CARGO_PROFILE_DEV_DEBUG=line-tables-only
unset GPUTICK_BACKEND DOCS_RS

# run_for BACKEND COMMAND... runs in the scratch folder. Only `cuda` gets an SDK, the simulated one.
# Both share that script's target folder, where most dependencies are built already.
run_for() {
    if [[ $1 == cuda ]]; then
        CARGO_TARGET_DIR=$target "$checkout/tests/simulated.sh" --exec env -C "$scratch" "${@:2}"
    else
        CARGO_TARGET_DIR=$target/simulated env -C "$scratch" "${@:2}"
    fi
}

# expect TEXT OUTPUT
expect() {
    [[ $2 == *"$1"* ]] || { printf 'expected "%s" in:\n%s\n' "$1" "$2" >&2 && exit 1; }
}

# use_from NAME DEPENDENCY INSTALL_ARGUMENT...
use_from() {
    local name=$1 dependency=$2 backend features binary_features output
    for backend in mock cuda; do
        binary_features=${backend#mock} features="\"$backend\", \"perfetto\""
        run_for $backend cargo install --quiet --debug --force --root installed \
            --features "$binary_features" "${@:3}"
        output=$(run_for $backend installed/bin/gputick devices --backend $backend)
        expect "$backend:0" "$output"
        output=$(run_for $backend installed/bin/gputick demo --backend mock)
        expect simulated "$output"

        rm -rf "$scratch/project"
        run_for mock cargo new --quiet --vcs none project
        echo "gputick = { $dependency, features = [$features] }" >>"$scratch/project/Cargo.toml"
        cp "$checkout/tests/install/project.rs" "$scratch/project/src/main.rs"
        output=$(run_for $backend cargo run --quiet --manifest-path project/Cargo.toml -- $backend)
        expect "timed 1 span on $backend:0" "$output"
        echo "ok      $name/$backend"
    done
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
        run_for mock env DOCS_RS=1 RUSTDOCFLAGS='-D warnings' CARGO_TARGET_DIR="$target/install/docs" \
            cargo doc --quiet --no-deps --features "$features" --manifest-path "packages/$name/Cargo.toml"
        echo "ok      docs/$name"
    done
}

for check in "$@"; do "check_$check"; done
