#!/usr/bin/env bash
# Runs the parts that are named: lint, rust, clients, c, js, python, browser.
#
# All native steps use the dev profile and the whole workspace, so that they share one build of llama.cpp and of every
# other dependency.
# shellcheck source=scripts/tools.sh
source "$(dirname "$0")/tools.sh"
source scripts/python.sh

export RAILMASK_BIN=$PWD/target/debug/railmask
unset RAILMASK_PAGE

lint() {
    local folder
    need_rust_linters
    need shellcheck shellcheck shellcheck shellcheck
    cargo fmt --all --check
    shellcheck --external-sources scripts/*.sh .ci/run
    cargo clippy --locked --workspace --all-targets -- -D warnings
    # Each of these is a workspace of its own.
    for folder in tests/fuzz tests/bench/llguidance tests/bench/glrmask; do
        cargo fmt --manifest-path $folder/Cargo.toml --check
        cargo clippy --locked --manifest-path $folder/Cargo.toml -- -D warnings
    done
    in_web cargo clippy --locked --profile web -p railmask-web -p railmask-web-runner -p railmask-js \
        --features railmask-web/browser,railmask-web-runner/browser -- -D warnings
    in_web npm run --silent lint
    need_npm_packages tests/browser
    npm run --silent --prefix tests/browser lint
    need_npm_packages tests/clients
    npm run --silent --prefix tests/clients lint
    need_python_hosts
    "$PYTHON" -m ruff check --quiet .
    "$PYTHON" -m ruff format --check --quiet bindings packaging tests
    (cd bindings/python && "$PYTHON" -m mypy)
    "$PYTHON" -m mypy --strict --cache-dir target/mypy-packaging packaging/wheel
}

build_runner() {
    cargo test --locked --workspace --no-run --quiet
    "$RAILMASK_BIN" pull >/dev/null
}

rust() {
    build_page
    build_runner
    cargo test --locked --workspace --no-fail-fast
}

clients() {
    need curl curl curl curl
    need_npm_packages tests/clients
    need_python_packages tests/clients/requirements.txt
    build_runner
    "$PYTHON" -B -m pytest tests/clients
}

c() { bash scripts/test-c.sh; }

js() { bash scripts/test-js.sh; }

# It takes one thread and the lowest priority, since it may run beside another part.
python() {
    need_python_hosts
    build_page
    build_runner
    install_wheel dev
    OMP_NUM_THREADS=1 nice -n 19 "$PYTHON" -m pytest --quiet bindings/python/tests
}

browser() {
    need_chromium
    need_firefox
    need_npm_packages tests/browser
    build_page
    build_runner
    # The Python that the page writes is run with the official client.
    need_python_packages tests/clients/requirements.txt
    PYTHON=$PYTHON npm test --prefix tests/browser
}

run() {
    say "$1"
    SECONDS=0
    "$1"
    say "$1: passed in $SECONDS s"
}

# Every part but lint. Most leave a core idle for much of their time, so the others run beside the browser tests, and
# print when those are done.
all_tests() {
    local others python failed=
    # What two parts need is installed and built first, so that neither does it while the other does.
    need_chromium
    need_firefox
    need curl curl curl curl
    need_npm_packages tests/browser
    need_python_packages tests/clients/requirements.txt
    need_python_hosts
    build_page
    build_runner
    build_wheel dev
    RAILMASK_THREADS=1 bash scripts/test.sh rust clients c js >target/other-tests.log 2>&1 &
    others=$!
    bash scripts/test.sh python >target/python-tests.log 2>&1 &
    python=$!
    bash scripts/test.sh browser || failed+=" browser"
    wait $others || failed+=" one of rust, clients, c and js"
    wait $python || failed+=" python"
    cat target/other-tests.log target/python-tests.log
    [[ ! $failed ]] || fail "these tests failed:$failed"
}

need_native_tools
for part in "$@"; do
    run "$part"
done
