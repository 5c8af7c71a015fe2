#!/usr/bin/env bash
# Builds a libamdhip64.so.5 that runs HIP calls on an NVIDIA GPU, into PREFIX, for use as HIP_PATH.
#
# It shows that the HIP backend's calls and kernels work on a real device. It shows nothing of AMD's
# own runtime. It needs Debian's libamdhip64-dev, and in CUDA12_PATH a CUDA 12 toolkit (AMD's headers
# do not compile against 13), such as:
#
#   micromamba create -p "$CUDA12_PATH" -c conda-forge cuda-version=12.4 cuda-cudart-dev \
#       cuda-cudart-static cuda-crt cuda-driver-dev cuda-nvrtc-dev cuda-profiler-api
#
# To run, it needs the NVIDIA driver, and NVRTC 12 or 13 on the library path.
set -euo pipefail

prefix=${1:?usage: tests/hip-on-nvidia/build.sh PREFIX}
cuda=${CUDA12_PATH:?set CUDA12_PATH to a CUDA 12 toolkit; the top of this script says how to get one}
cuda=$cuda/targets/x86_64-linux
here=$(dirname "$0")

mkdir -p "$prefix/lib" "$prefix/include"
ln -sfn /usr/include/hip "$prefix/include/hip"
cc -O2 -Wall -Werror -Wno-deprecated-declarations -shared -fPIC -isystem "$cuda/include" \
    "$here/runtime.c" "$here/graph.c" "$here/hiprtc.c" -o "$prefix/lib/libamdhip64.so.5" \
    -Wl,-soname,libamdhip64.so.5,--exclude-libs,ALL,--no-undefined \
    -L"$cuda/lib" -L"$cuda/lib/stubs" -lcudart_static -lcuda -ldl -lpthread -lrt
ln -sf libamdhip64.so.5 "$prefix/lib/libamdhip64.so"
