#!/usr/bin/env bash
# Packs target/gpu-kit.tar.xz, with which a machine that has an NVIDIA card but no Rust and no network runs the device
# tests and the benchmarks. gpu-kit-run.sh is the other half.
# shellcheck source=scripts/tools.sh
source "$(dirname "$0")/tools.sh"
source scripts/loadable.sh

kit=target/gpu-kit data=${RAILMASK_DATA:-../shared}
rm -rf "$kit"
mkdir -p "$kit/vocab"
cp "$data"/vocab/{llama3.tokenizer.json,gemma4.vocab.gguf} "$kit/vocab" ||
    fail "the benchmarks need the test data's vocabularies; set RAILMASK_DATA"

need_native_tools
need xz xz-utils xz xz
build_loadable_tests "$kit" "" --bench serving
cp "$(reported '"kind":\["bench"\]' executable)" "$kit/bench"
strip "$kit"/{tests,bench}
cp -R "$(llama_cpp_source)" scripts/backend-libraries.sh "$kit"
cp scripts/gpu-kit-run.sh "$kit/run.sh"
tar -c -C target gpu-kit | xz -1 -T0 >"$kit.tar.xz"
say "wrote $kit.tar.xz ($(du -h "$kit.tar.xz" | cut -f1)). There, run: tar -xf gpu-kit.tar.xz && bash gpu-kit/run.sh"
