#!/usr/bin/env bash
# Tests the C library from C: its functions, the manual's example, and the sampler in llama.cpp with the default model.
# shellcheck source=scripts/tools.sh
source "$(dirname "$0")/tools.sh"
source scripts/llama.sh

need_llama
need_python_packages tests/clients/requirements.txt
out=target/c-tests
mkdir -p $out
libraries=$PWD/target/debug/deps
warnings=(-Wall -Wextra -Wpedantic -Wconversion -Wshadow -Werror -Ibindings/c/include)
shared=(-L"$libraries" "-Wl,-rpath,$libraries" -lrailmask_c)
compile() { cc -std=c11 "${warnings[@]}" "${LLAMA_CFLAGS[@]}" "$@"; }

c++ -std=c++11 "${warnings[@]}" "${LLAMA_CFLAGS[@]}" -fsyntax-only -x c++ bindings/c/examples/llama_sampler.h

# The sanitiser also finds what the library itself leaks or frees twice.
compile -fsanitize=address bindings/c/tests/api.c "${shared[@]}" -o $out/api
$out/api

# shellcheck disable=SC2016 # These are Markdown's fences.
sed -n '/^```c$/,/^```$/{/^```/d;p;}' docs/c.md >$out/manual.c
compile $out/manual.c "$libraries/librailmask_c.a" -lpthread -ldl -lm -o $out/manual
$out/manual "$MODEL_FILE" | "$PYTHON" tests/packages/judge.py examples/score.schema.json 1

compile -fsanitize=address bindings/c/{tests/sampler.c,examples/llama_sampler.c} "${shared[@]}" "${LLAMA_LIBS[@]}" \
    -o $out/sampler
$out/sampler "$MODEL_FILE"

compile bindings/c/examples/*.c "${shared[@]}" "${LLAMA_LIBS[@]}" -o $out/generate
schema=examples/poem.schema.json
$out/generate "$MODEL_FILE" "$(<$schema)" "Write a poem about the sea." 45 2 1 | "$PYTHON" tests/packages/judge.py $schema 2

target/debug/examples/tiny-model $out/nan.gguf nan
if $out/generate $out/nan.gguf '{"type": "string"}' "Hello." 30 1 1 2>$out/nan.log; then
    fail "a model with NaN weights gave an output"
fi
grep "NaN logits.*the model or its device is at fault" $out/nan.log >/dev/null || fail "$(<$out/nan.log)"
