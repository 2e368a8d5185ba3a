#!/usr/bin/env bash
# The run.sh of the kit that `make gpu-kit` packs. It needs an NVIDIA card, the CUDA toolkit, CMake, a C++ compiler and
# 11 GB of disk. It builds the CUDA back end for this card, unless libggml-cuda.so is in the kit already.
#
#   run.sh [PART...]    tests, doctor, 1b, 8b or stand-in; the default is all of them
#
# It goes on after a part that fails, and then exits with 1. A benchmark that misses its target says so, but does not
# fail. With GPU=cpu it builds nothing, to try the kit on a machine without a card.
set -euo pipefail
cd "$(dirname "$0")"
export RAILMASK_BINARY=$PWD/railmask RAILMASK_DATA=$PWD ROUNDS=${ROUNDS:-5} HF_HUB_OFFLINE=1
GPU=${GPU:-cuda}

say() { printf '\n==> %s (at %s s)\n' "$*" "$SECONDS"; }

# Prints the file of the random model of this size, which it writes the first time.
model() {
    [[ -f $1.gguf ]] || { ./bench random-model "$1" "$1.partial" && mv "$1.partial" "$1.gguf"; }
    echo "$PWD/$1.gguf"
}

run_part() {
    case $1 in
    tests) ./tests gpu:: libraries:: --ignored --test-threads 1 --nocapture ;;
    doctor) ./railmask doctor --device "$GPU" --model "$(model 1b)" ;;
    1b | 8b) MODEL=$(model "$1") ./bench batches ;;
    stand-in) ./bench stand-in ;;
    *) echo "there is no part $1" >&2 && false ;;
    esac
}

if [[ $GPU == cuda ]]; then
    PATH=$PATH:${CUDA_PATH:-/usr/local/cuda}/bin
    nvidia-smi --query-gpu=name,driver_version,memory.total --format=csv,noheader
    nvcc --version | grep release
    toolkit=$(dirname "$(dirname "$(readlink -f "$(command -v nvcc)")")")
    export LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$toolkit/lib64:$toolkit/lib
    if [[ ! -f libggml-cuda.so ]]; then
        capability=$(nvidia-smi --query-gpu=compute_cap --format=csv,noheader | sed -n '1s/\.//p')
        export CUDAARCHS=${CUDAARCHS:-$capability-real}
        say "building the CUDA back end for $CUDAARCHS"
        bash backend-libraries.sh llama.cpp build . cuda >build.log 2>&1 || { tail -n 40 build.log && exit 1; }
    fi
fi

[[ $# != 0 ]] || set -- tests doctor 8b 1b stand-in
failed=
for part in "$@"; do
    say "$part"
    run_part "$part" || failed+=" $part"
done
say "${failed:+failed:}${failed:-all parts ran}"
[[ ! $failed ]]
