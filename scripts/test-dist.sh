#!/usr/bin/env bash
# Unpacks each archive in target/dist, and installs the wheel, outside the checkout. Each then writes under a schema and
# serves the playground, from a working directory whose libraries must not be loaded.
# shellcheck source=scripts/tools.sh
source "$(dirname "$0")/tools.sh"

need curl curl curl curl
root=$PWD folder=$(mktemp -d) server=
trap '[[ ! $server ]] || kill "$server"; rm -rf "$folder"' EXIT
cd "$folder"
cp "$root/examples/poem.schema.json" .
echo '#include <stdlib.h>
__attribute__((constructor)) static void loaded(void) { abort(); }' | cc -shared -fPIC -x c -o planted.so -
for name in libggml-{cpu,cpu-x64,cpu-haswell,cpu-skylakex,cuda,vulkan}.so lib{llama,ggml,ggml-base}.so.0 libcuda.so.1; do
    cp planted.so "$name"
done

try() {
    local address
    "$1" generate --schema poem.schema.json --max-tokens 120 'Write a poem about rain.' | tee poem.json
    "$1" check --schema poem.schema.json poem.json
    "$1" serve --port 0 >server.log 2>&1 &
    server=$!
    until address=$(sed -n 's/.*Playground: \(http[^ ]*\).*/\1/p' server.log) && [[ $address ]]; do
        kill -0 "$server" || fail "the server ended: $(cat server.log)"
        sleep 0.2
    done
    curl --fail --silent --show-error --output /dev/null "${address}page_bg.wasm"
    kill "$server"
    wait "$server" || true
    server=
}

for archive in "$root"/target/dist/*.tar.gz; do
    [[ -f $archive ]] || fail "target/dist has no archive; run make dist"
    say "$(basename "$archive")"
    tar -xf "$archive"
    try "$(basename "$archive" .tar.gz)/railmask"
done
for wheel in "$root"/target/dist/*.whl; do
    [[ -f $wheel ]] || continue
    say "$(basename "$wheel")"
    python3 -m venv --clear env
    env/bin/pip install --quiet --disable-pip-version-check --no-index "$wheel"
    try env/bin/railmask
done
