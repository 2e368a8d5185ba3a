# shellcheck shell=bash
# Builds llama.cpp for the browser, from the source that the runner is built from. tools.sh sources this.

# Sets RAILMASK_LLAMA_WASM to the folder with the modules. They are kept for all clones, by what they are built from.
need_llama_wasm() {
    local key build manifest emscripten=(env MAKEFLAGS=--no-print-directory)
    key=$({ grep -A1 '^name = "llama-cpp-sys-2"' Cargo.lock && cat web/model/llama/*; } | cksum | cut -d' ' -f1)
    export RAILMASK_LLAMA_WASM=$CACHE/llama-wasm/$key
    [[ ! -f $RAILMASK_LLAMA_WASM/llama-threads.wasm ]] || return 0
    if ! at_least 4 emcc --version && [[ ! -x $CACHE/emscripten/bin/emcc ]] && ! conda_install emscripten emscripten=4.0.9; then
        say "Emscripten 4 is missing and could not be installed, so this page will not run a model by itself"
        unset RAILMASK_LLAMA_WASM
        return 0
    fi
    manifest=$(cargo metadata --locked --format-version 1 | grep -o '"manifest_path":"[^"]*llama-cpp-sys-2[^"]*"' | cut -d'"' -f4)
    build=$PWD/target/llama-wasm
    say "building llama.cpp for the browser, which takes some minutes"
    at_least 4 emcc --version || emscripten+=("PATH=$CACHE/emscripten/bin:$PATH" "CONDA_PREFIX=$CACHE/emscripten")
    mkdir -p "$build"
    # Emscripten leaves the outputs of its checks in the working directory.
    (cd "$build" && "${emscripten[@]}" emcmake cmake -S ../../web/model/llama -B . --log-level=WARNING \
        -DCMAKE_BUILD_TYPE=Release -DCMAKE_RULE_MESSAGES=OFF -DLLAMA_SOURCE="$(dirname "$manifest")/llama.cpp") >&2
    "${emscripten[@]}" cmake --build "$build" --parallel "$(getconf _NPROCESSORS_ONLN)" >&2
    mkdir -p "$RAILMASK_LLAMA_WASM"
    cp "$(dirname "$manifest")/llama.cpp/LICENSE" "$build"/llama-{single,threads}.{js,wasm} "$RAILMASK_LLAMA_WASM"
}
