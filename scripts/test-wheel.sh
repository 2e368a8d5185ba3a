#!/usr/bin/env bash
# Installs the Python package from a wheel, and from the last commit through git, each into a new environment outside
# the checkout. Both then write poems with the default model.
# shellcheck source=scripts/tools.sh
source "$(dirname "$0")/tools.sh"
source scripts/python.sh

need_native_tools
need_python_hosts
build_wheel release
RAILMASK_BIN=${RAILMASK_BIN:-$(cargo test --locked --workspace --no-run --quiet && echo "$PWD/target/debug/railmask")}
gguf=$("$RAILMASK_BIN" pull)
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
cp bindings/python/tests/{poems,support}.py "$folder"
for source in "$WHEEL" "git+file://$PWD#subdirectory=bindings/python"; do
    say "installing $source"
    "$PYTHON" -m venv --clear "$folder/env"
    env -u CARGO_TARGET_DIR "$folder/env/bin/python" -m pip install --quiet --disable-pip-version-check "$source"
    # The hosts are large, so they are borrowed and not installed again.
    "$PYTHON" -c 'import site; print(*site.getsitepackages(), sep="\n")' >"$(echo "$folder"/env/lib/*/site-packages | cut -d' ' -f1)/hosts.pth"
    (cd "$folder" && env/bin/python poems.py "$gguf")
done
