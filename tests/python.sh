#!/usr/bin/env bash
# Builds the Python package as its users get it, and tests it in a fresh environment.
set -euo pipefail

usage() {
    cat <<'TEXT'
usage: tests/python.sh

Builds the source package, and the wheel from that. Runs ruff, mypy and a check of the stubs, then
pytest on the mock and on both simulated drivers. Last, installs the latest commit from its git URL.
It needs Python 3.10 or later, and a package index.
  PYTHON                        the interpreter; tests that need PyTorch are skipped if it has none
  GPUTICK_PYTHON_PROFILE=release  builds as users do, which takes minutes longer
TEXT
}

case ${1:-} in
'') ;;
-h | --help) usage && exit ;;
*) usage >&2 && exit 2 ;;
esac

cd "$(dirname "$0")/.."
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
# These builds are of copies of the source, which cargo could mistake for the working tree.
target=$(realpath -m "${CARGO_TARGET_DIR:-target}/python")
pip_build() { CARGO_TARGET_DIR=$target CARGO_PROFILE_DEV_DEBUG=false pip "$@" --no-cache-dir; }
export MATURIN_PEP517_ARGS="--profile ${GPUTICK_PYTHON_PROFILE:-dev}"
export PYTHONDONTWRITEBYTECODE=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_QUIET=1
unset GPUTICK_BACKEND

"${PYTHON:-python3}" -m venv --system-site-packages "$scratch/env"
PATH=$scratch/env/bin:$PATH
pip install --no-compile maturin mypy pandas 'pytest>=9' ruff

maturin sdist --manifest-path python/Cargo.toml --out "$scratch" 2>"$scratch/log" ||
    { cat "$scratch/log" >&2 && exit 1; }
# With the package's fixed file times, cargo would take an earlier build for current.
tar --extract --touch --file "$scratch"/gputick-*.tar.gz --directory "$scratch"
pip_build wheel --no-build-isolation --wheel-dir "$scratch" "$scratch"/gputick-*/
pip install --no-index "$scratch"/gputick-*-abi3-*.whl

(
    cd python
    ruff check --no-cache
    ruff format --no-cache --check
    mypy --cache-dir "$scratch/mypy" gputick benches
)
# From elsewhere, so that it finds the installed package.
(config=$PWD/python/pyproject.toml && cd "$scratch" &&
    python -m mypy.stubtest --mypy-config-file "$config" gputick._native)

python -m pytest --quiet python/tests
for backend in cuda hip; do
    GPUTICK_BACKEND=$backend tests/simulated.sh --exec \
        python -m pytest --quiet python/tests --ignore python/tests/test_modules.py
done

pip_build install --force-reinstall "git+file://$PWD#subdirectory=python"
gputick --version
