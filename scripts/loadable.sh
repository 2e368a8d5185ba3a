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
    cp "$LOADABLE/release/railmask" "$1"
    # Of a library's three names, the binary asks for the one with the major version.
    cp -L "$out"/lib*/lib{llama,ggml,ggml-base}.so.? "$1"
    say "building the back ends: ${*:2}"
    bash scripts/backend-libraries.sh "$(llama_cpp_source)" "$LOADABLE/backends" "$@" >&2
}
