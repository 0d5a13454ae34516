#!/usr/bin/env bash
# Installs llama-cpp-python, which has no wheel, into the given Python, and shows how far it is.
# pip keeps what it builds, so this compiles once per machine. CMAKE_ARGS is passed on.
set -euo pipefail

python=$1
"$python" -c 'import llama_cpp' 2>/dev/null && exit 0

scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT
# A copy, because CMAKE_ARGS cannot hold a path with a space in it.
cp "$(dirname "$0")/llama-core-only.cmake" "$scratch"
# Without OpenMP, idle threads sleep rather than spin beside the control loop.
export CMAKE_ARGS="-DLLAVA_BUILD=OFF -DGGML_OPENMP=OFF \
-DCMAKE_PROJECT_llama.cpp_INCLUDE=$scratch/llama-core-only.cmake ${CMAKE_ARGS:-}"

show_progress() {
    while IFS= read -r line; do
        if [[ $line =~ ^\ *(\[[\ 0-9/%]+\]) ]]; then
            printf '\r  compiling %s' "${BASH_REMATCH[1]}"
        fi
    done
    echo
}

echo "Installing llama.cpp; the first time, this takes a few minutes."
if ! "$python" -m pip install --verbose 'llama-cpp-python==0.3.38' 2>&1 \
    | tee "$scratch/log" | show_progress; then
    tail -n 20 "$scratch/log"
    echo "llama.cpp could not be built. It needs a C++ compiler."
    exit 1
fi
