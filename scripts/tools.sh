# shellcheck shell=bash
# Finds the tools that the other scripts need, and installs those that are missing.
#
# What is on PATH comes first, then the ecosystem's usual way, then conda-forge. Whatever does not come from the system's
# package manager goes into one folder for the user, shared by all clones. No shell profile is touched.
# These scripts keep to Bash 3.2, which is what macOS has.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

CACHE=${RAILMASK_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/railmask}
RUST_VERSION=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
# The command line must be of exactly the crate's version.
WASM_BINDGEN_VERSION=$(sed -n '/^name = "wasm-bindgen"$/{n;s/version = "\(.*\)"/\1/p;}' Cargo.lock)
TRUNK_VERSION=0.21.14

# The Makefile and the tests look for binaries under target/.
export CARGO_TARGET_DIR=$PWD/target
export PATH=$PATH:${CARGO_HOME:-$HOME/.cargo}/bin:$CACHE/programs/bin

say() { printf '==> %s\n' "$*" >&2; }
have() { command -v "$1" >/dev/null; }

fail() {
    printf 'error: %s\n' "$*" >&2
    exit 1
}

# at_least VERSION COMMAND...: whether the first version number that the command prints is that or a later one.
at_least() {
    local found
    found=$("${@:2}" 2>/dev/null | grep -Eo '[0-9]+(\.[0-9]+)*' | sed -n 1p) || return 1
    [[ $(printf '%s\n' "$1" "$found" | sort -t. -k1,1n -k2,2n -k3,3n | sed -n 1p) == "$1" ]]
}

as_root() {
    if [[ $EUID == 0 ]]; then "$@"; else have sudo && sudo "$@"; fi
}

# system_install APT BREW: each is a list of packages, or empty where that manager has none.
system_install() {
    local packages
    if have apt-get && [[ $1 ]]; then
        read -ra packages <<<"$1"
        say "installing with apt: $1"
        # One unreachable source fails the update, though the others may have the packages.
        as_root apt-get -qq update || true
        as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq -y --no-install-recommends install "${packages[@]}" >&2
    elif have brew && [[ $2 ]]; then
        read -ra packages <<<"$2"
        say "installing with Homebrew: $2"
        brew install "${packages[@]}"
    else
        return 1
    fi
}

# conda_install FOLDER PACKAGE...
conda_install() {
    local folder=$CACHE/$1 verb=create
    have micromamba || return 1
    say "installing from conda-forge into $folder: ${*:2}"
    [[ ! -d $folder/conda-meta ]] || verb=install
    micromamba "$verb" --quiet --yes --prefix "$folder" --override-channels --channel conda-forge "${@:2}" >&2
}

# cargo_install CRATE VERSION. The tools do little work, so an unoptimised build is the quickest way to a result.
cargo_install() {
    say "installing with cargo into $CACHE/cargo-tools: $1 $2"
    env -u CARGO_TARGET_DIR cargo install "$1" --version "$2" --root "$CACHE/cargo-tools" \
        --locked --debug --config profile.dev.debug=false
}

# need PROGRAM APT BREW CONDA
need() {
    have "$1" || system_install "$2" "$3" || { [[ $4 ]] && conda_install programs "$4"; } || true
    have "$1" || fail "$1 is missing and could not be installed; install it and run this again"
}

# The wasm32 library must match its compiler exactly, so conda-forge's comes with a Rust of its own.
conda_toolchain() {
    conda_install toolchain rust=1.96.0 rust-std-wasm32-unknown-unknown=1.96.0 "trunk=$TRUNK_VERSION" binaryen=121
}

need_rust() {
    at_least "$RUST_VERSION" rustc --version && return
    # The same on every run, whichever way Rust came: cargo builds everything again when its home moves.
    have rustup || export RUSTUP_HOME=$CACHE/rustup CARGO_HOME=$CACHE/cargo
    if [[ ! -x $CACHE/toolchain/bin/rustc ]] && rust_by_rustup; then return; fi
    [[ -x $CACHE/toolchain/bin/rustc ]] || conda_toolchain ||
        fail "Rust $RUST_VERSION or later is missing and could not be installed; see https://rustup.rs"
    PATH=$CACHE/toolchain/bin:$PATH
}

rust_by_rustup() {
    if ! have rustup; then
        PATH=$CARGO_HOME/bin:$PATH
        if ! have rustup; then
            say "installing rustup into $CACHE"
            have curl || system_install "curl ca-certificates" curl || return 1
            curl --proto '=https' --fail --silent --show-error https://sh.rustup.rs |
                sh -s -- -y --no-modify-path --default-toolchain none || return 1
        fi
    fi
    if ! at_least "$RUST_VERSION" rustup run "$RUST_VERSION" rustc --version; then
        say "installing Rust $RUST_VERSION with rustup"
        rustup toolchain install "$RUST_VERSION" --no-self-update --profile minimal -c clippy,rustfmt || return 1
    fi
    export RUSTUP_TOOLCHAIN=$RUST_VERSION
    PATH=$(dirname "$(command -v rustup)"):$PATH
}

need_rust_linters() {
    cargo clippy --version &>/dev/null && cargo fmt --version &>/dev/null && return
    say "installing clippy and rustfmt with rustup"
    rustup component add clippy rustfmt || fail "clippy or rustfmt is missing and could not be installed"
}

need_cargo_fuzz() {
    PATH=$PATH:$CACHE/cargo-tools/bin
    have cargo-fuzz || cargo_install cargo-fuzz 0.13.2
}

have_libclang() {
    [[ ${LIBCLANG_PATH:-} || $(uname) == Darwin ]] ||
        [[ $(find /usr/lib /usr/lib64 /usr/local/lib -maxdepth 3 -name 'libclang[.-]*' ! -name '*-cpp*' 2>/dev/null) ]]
}

# What llama.cpp and its bindings are built with.
need_native_tools() {
    # On Windows they come from Visual Studio and LLVM's installer, and the build finds them by itself.
    if [[ $OSTYPE == msys || $OSTYPE == cygwin ]]; then
        need_rust
        return
    fi
    if ! { have c++ && have cmake && have_libclang; }; then
        # With ccache, llama.cpp is compiled once for all profiles and clones.
        system_install "build-essential ccache cmake clang libclang-dev" "ccache cmake" || true
    fi
    have c++ || fail "a C++ compiler is missing; install your system's (build-essential, or Xcode's command line tools)"
    need cmake "" "" cmake
    if ! have_libclang; then
        [[ -x $CACHE/clang/bin/clang ]] || conda_install clang clang libclang ||
            fail "libclang is missing and could not be installed; install it, or set LIBCLANG_PATH"
        export LIBCLANG_PATH=$CACHE/clang/lib CLANG_PATH=$CACHE/clang/bin/clang
    fi
    need_rust
}

need_node() {
    have npm && at_least 20 node --version && return
    if [[ ! -x $CACHE/node/bin/npm ]]; then
        have node || system_install "nodejs npm" node || true
        have npm && at_least 20 node --version && return
        conda_install node nodejs=22 || fail "Node.js 20 or later is missing and could not be installed; see https://nodejs.org"
    fi
    PATH=$CACHE/node/bin:$PATH
}

# need_npm_packages FOLDER
need_npm_packages() {
    need_node
    [[ $1/node_modules/.package-lock.json -nt $1/package-lock.json ]] && return
    say "installing the npm packages of $1"
    npm ci --prefix "$1" --ignore-scripts --no-audit --no-fund --loglevel error
}

# need_python_packages REQUIREMENTS [BASE]: sets PYTHON to an interpreter that has them, and those of the interpreter BASE.
need_python_packages() {
    local folder
    folder=$CACHE/python/$(cksum <"$1" | cut -d' ' -f1)
    PYTHON=$folder/bin/python
    [[ $OSTYPE != msys && $OSTYPE != cygwin ]] || PYTHON=$folder/Scripts/python
    [[ -f $folder/complete ]] && return
    say "installing the Python packages of $1 into $folder"
    if [[ ${2:-} ]]; then
        "$2" -m venv --clear --system-site-packages "$folder"
    else
        need python3 python3 python python
        python3 -c 'import ensurepip' 2>/dev/null || system_install python3-venv ""
        python3 -m venv --clear "$folder"
    fi
    "$PYTHON" -m pip install --quiet --disable-pip-version-check --requirement "$1"
    touch "$folder/complete"
}

# Sets CHROMIUM, which the browser tests read.
need_chromium() {
    CHROMIUM=${CHROMIUM:-$(find_chromium)}
    [[ $CHROMIUM ]] || { system_install chromium "--cask google-chrome" && CHROMIUM=$(find_chromium); } || true
    [[ $CHROMIUM ]] || fail "Chromium is missing and could not be installed; install it, or set CHROMIUM to its path"
    export CHROMIUM
}

# The browser tests find it on PATH, or in FIREFOX.
need_firefox() {
    [[ ${FIREFOX:-} ]] || have firefox-esr || have firefox || system_install firefox-esr "--cask firefox" ||
        conda_install programs firefox || fail "Firefox is missing and could not be installed; install it, or set FIREFOX to its path"
}

find_chromium() {
    local name
    for name in chromium chromium-browser google-chrome "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome"; do
        command -v "$name" && return
    done
    return 0
}

# shellcheck source=scripts/llama-wasm.sh
source scripts/llama-wasm.sh

have_wasm_target() { [[ -d $(rustc --print target-libdir --target wasm32-unknown-unknown) ]]; }

# in_web COMMAND...: runs it in web/ with a Rust that builds for the browser. The native build keeps its own.
in_web() (
    need_native_tools
    need_npm_packages web
    PATH=$CACHE/cargo-tools/bin:$PATH
    if ! have_wasm_target && [[ ! -x $CACHE/toolchain/bin/rustc ]]; then
        { have rustup && say "installing the wasm32 target with rustup" && rustup target add wasm32-unknown-unknown; } ||
            conda_toolchain || fail "Rust's wasm32-unknown-unknown target is missing and could not be installed"
    fi
    if have_wasm_target; then PATH=$PATH:$CACHE/toolchain/bin; else PATH=$CACHE/toolchain/bin:$PATH; fi
    # These two are slow to compile, so a ready build comes first.
    at_least 0.21 trunk --version || conda_install programs "trunk=$TRUNK_VERSION" || cargo_install trunk "$TRUNK_VERSION"
    # Older versions, such as Debian 12's, misread what today's Rust writes.
    at_least 116 wasm-opt --version || conda_install programs binaryen=121 || cargo_install wasm-opt 0.116.1
    [[ $(wasm-bindgen --version 2>/dev/null) == "wasm-bindgen $WASM_BINDGEN_VERSION" ]] ||
        cargo_install wasm-bindgen-cli "$WASM_BINDGEN_VERSION"
    # web/.cargo/config.toml sets these for the browser.
    unset CARGO_TARGET_DIR RUSTFLAGS NO_COLOR
    cd web
    "$@"
)

# Builds web/dist, unless it is newer than its sources: a new page would make cargo link the runner again.
build_page() {
    local page=web/dist/index.html
    if [[ -f $page && ! $(find Cargo.* crates engine web \( -name node_modules -o -name dist \) -prune -o -type f -newer $page -print) ]]; then
        return
    fi
    need_llama_wasm
    say "building the playground"
    in_web trunk build --release --locked
}
