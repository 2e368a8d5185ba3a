#!/usr/bin/env bash
# Runs the fuzz targets that are named, or all, one after another and each for DURATION seconds.
#
# A finding does not end a run. Its input is left in tests/fuzz/artifacts, and the script then fails.
# shellcheck source=scripts/tools.sh
source "$(dirname "$0")/tools.sh"

need_native_tools
need_cargo_fuzz

# The engine has no unsafe code, so it needs no sanitizer, and stable Rust will do.
build=(--fuzz-dir tests/fuzz --target-dir target/fuzz --sanitizer none --release --debug-assertions --codegen-units 16)
targets=${*:-$(cargo fuzz list --fuzz-dir tests/fuzz)}
for target in $targets; do
    say "$target"
    mkdir -p "tests/fuzz/corpus/$target"
    inputs=("tests/fuzz/corpus/$target")
    [[ $target == guide ]] || inputs+=("tests/fuzz/seeds/$target" "-dict=tests/fuzz/dictionaries/$target.dict")
    cargo fuzz build "${build[@]}" "$target"
    cargo fuzz run "${build[@]}" "$target" -- "${inputs[@]}" "-max_total_time=${DURATION:-600}" -max_len=1200 \
        -timeout=20 -rss_limit_mb=2048 -entropic_scale_per_exec_time=1 \
        -fork=1 -ignore_crashes=1 -ignore_timeouts=1 -ignore_ooms=1 || true
done
findings=$(find tests/fuzz/artifacts -type f ! -name 'slow-unit-*')
[[ ! $findings ]] || fail "there are findings:"$'\n'"$findings"
