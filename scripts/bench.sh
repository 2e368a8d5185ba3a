#!/usr/bin/env bash
# Builds the benchmarks and the peers, and runs the parts that are named: masks, python, serving, limits, prompts.
# It wants a quiet machine.
#
# EVERY=n runs only every nth MaskBench case, and PEERS names the peers.
# shellcheck source=scripts/tools.sh
source "$(dirname "$0")/tools.sh"
source scripts/python.sh

export RAILMASK_PAGE=none

masks() {
    local peers=() name folder
    for name in ${PEERS-llguidance GLRMask}; do
        folder=$(tr '[:upper:]' '[:lower:]' <<<"$name")
        say "building $name"
        cargo build --locked --release --manifest-path "tests/bench/$folder/Cargo.toml" --target-dir target/bench
        peers+=("$name=target/bench/release/bench-$folder")
    done
    need_chromium
    need_npm_packages tests/browser
    in_web cargo build --locked --profile web -p bench-wasm
    in_web wasm-bindgen --target web --out-dir ../target/bench/wasm ../target/web/wasm32-unknown-unknown/web/bench_wasm.wasm
    peers+=("WebAssembly=node tests/browser/support/contestant.js target/bench/wasm")
    cargo build --locked --release -p railmask-bench
    target/release/railmask-bench target/bench/results "${EVERY:-1}" "${peers[@]}"
}

python() {
    local name contestants=(Rust=target/release/bench-contestant)
    need_python_hosts tests/bench/python/requirements.txt
    install_wheel release
    # Naming the binding too gives the Rust contestant the very build of the engine that the wheel has.
    cargo build --locked --release -p bench-contestant -p railmask-python --features bench-contestant/railmask --bins
    # Only the contestants are timed, so the tests' build will do for the rest.
    cargo build --locked --workspace --bins --tests
    for name in railmask llguidance xgrammar; do
        contestants+=("$name=$PYTHON tests/bench/python/contestant.py $name")
    done
    OMP_NUM_THREADS=1 target/debug/railmask-bench --python "${EVERY:-24}" "${contestants[@]}"
    "$PYTHON" tests/bench/python/generation.py "$(target/debug/railmask pull)"
}

serving() {
    cargo bench --locked -p railmask --bench serving
}

limits() {
    cargo bench --locked -p railmask-engine --bench limits
}

prompts() {
    need python3 python3 python python
    cargo build --locked --release -p railmask
    python3 -B tests/bench/prompts.py target/release/railmask -m "${MODEL:-HuggingFaceTB/SmolLM2-360M-Instruct}"
}

need_native_tools
for part in "$@"; do
    say "$part"
    "$part"
done
