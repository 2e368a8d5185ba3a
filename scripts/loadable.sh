# shellcheck shell=bash
# The build whose back ends are libraries beside the binary, for Linux. Source tools.sh first.

LOADABLE=$PWD/target/loadable

# cargo_loadable COMMAND ARGUMENT...: builds the runner and llama.cpp with no back end at all.
cargo_loadable() {
    [[ $OSTYPE == linux* ]] || fail "back ends are built as libraries only on Linux"
    mkdir -p "$LOADABLE"
    # shellcheck disable=SC2016 # $ORIGIN is for the dynamic linker.
    CARGO_TARGET_DIR=$LOADABLE GGML_BACKEND_DL=ON GGML_CPU=OFF CMAKE_INSTALL_RPATH='$ORIGIN' \
        cargo "$@" --release --locked --package railmask --features loadable-backends \
        --message-format json-render-diagnostics >"$LOADABLE/messages.json"
}

# reported PATTERN KEY: the path that cargo gave under that key, in its last message that matches.
reported() { sed -n "/$1/s/.*\"$2\":\"\([^\"]*\)\".*/\1/p" "$LOADABLE/messages.json" | tail -n 1; }

llama_cpp_source() { echo "$(dirname "$(reported '"name":"llama_cpp_sys_2"' manifest_path)")/llama.cpp"; }

# copy_loadable FOLDER BACK_END...: the binary and llama.cpp's libraries, with these back ends, which it builds.
copy_loadable() {
    local out
    out=$(reported 'build-script-executed.*llama-cpp-sys-2' out_dir)
    # A binary that is there may be a hard link into cargo's cache.
    cp --remove-destination "$LOADABLE/release/railmask" "$1"
    cp "$(llama_cpp_source)/LICENSE" "$1/LICENSE-llama.cpp"
    # Of a library's three names, the binary asks for the one with the major version.
    cp -L "$out"/lib*/lib{llama,ggml,ggml-base}.so.? "$1"
    say "building the back ends: ${*:2}"
    bash scripts/backend-libraries.sh "$(llama_cpp_source)" "$LOADABLE/backends" "$@" >&2
}

# build_loadable_tests FOLDER BACK_END [CARGO_ARGUMENT...]: the binary without the playground, the device tests as
# FOLDER/tests, one variant for the CPU, and BACK_END unless it is empty.
build_loadable_tests() {
    RAILMASK_PAGE=none cargo_loadable test --no-run --test tools "${@:3}"
    mkdir -p "$1"
    copy_loadable "$1" "$([[ $(uname -m) == x86_64 ]] && echo cpu-haswell || echo cpu)" ${2:+"$2"}
    cp "$(reported '"kind":\["test"\]' executable)" "$1/tests"
}

# build_loadable FOLDER: the binary with the playground, each variant for the CPU, and the back end that was chosen.
build_loadable() {
    local libraries=(cpu)
    # No vector instructions, AVX2, and AVX-512.
    [[ $(uname -m) != x86_64 ]] || libraries=(cpu-x64 cpu-haswell cpu-skylakex)
    [[ $BACKEND == cpu ]] || libraries+=("${BACKEND/rocm/hip}")
    RAILMASK_PAGE=${RAILMASK_PAGE:-web/dist} cargo_loadable build
    mkdir -p "$1"
    copy_loadable "$1" "${libraries[@]}"
}

# add_cuda_runtime FOLDER [CP_FLAG]: the toolkit's libraries that the CUDA back end needs. The rest comes with the driver.
add_cuda_runtime() {
    local name library
    for name in cudart cublas cublasLt; do
        library=$(find -L "$CUDA_HOME"/{lib64,lib,targets/*/lib,"lib/$(uname -m)-linux-gnu"} -maxdepth 1 \
            -name "lib$name.so.[0-9][0-9]" -print -quit 2>/dev/null || true)
        [[ $library ]] || fail "the CUDA toolkit in $CUDA_HOME has no lib$name"
        cp --remove-destination "${2:--L}" "$library" "$1"
    done
}
