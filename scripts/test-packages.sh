#!/usr/bin/env bash
# Uses the release builds of the C library and the npm package as a user would, in a new folder outside the checkout.
# With the default model, each must write 20 valid poems of 20, with room to spare and then under a tight token limit.
#
# It takes the parts to run: c, npm.
# shellcheck source=scripts/tools.sh
source "$(dirname "$0")/tools.sh"
source scripts/llama.sh

ROOT=$PWD
# The shortest ending that the guide finds for a poem has 43 tokens.
LIMITS=(120 45)
need_python_packages tests/packages/requirements.txt
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp examples/poem.schema.json "$work"
judge() { "$PYTHON" "$ROOT/tests/packages/judge.py" poem.schema.json 20; }

test_c() {
    local flags limit
    need pkg-config pkg-config pkgconf pkg-config
    need_llama
    bash scripts/c.sh
    cp -R target/c bindings/c/examples/* "$work"
    cd "$work"
    read -ra flags < <(PKG_CONFIG_PATH=c/lib/pkgconfig pkg-config --cflags --libs railmask)
    cc -O2 ./*.c "${LLAMA_CFLAGS[@]}" "${flags[@]}" "-Wl,-rpath,$work/c/lib" "${LLAMA_LIBS[@]}" -o shared
    cc -O2 ./*.c "${LLAMA_CFLAGS[@]}" -Ic/include c/lib/librailmask_c.a "${LLAMA_LIBS[@]}" -o static
    set -- shared static
    for limit in "${LIMITS[@]}"; do
        say "C, with the $1 library and at most $limit tokens"
        "./$1" "$MODEL_FILE" "$(<poem.schema.json)" "Write a poem about the sea." "$limit" 20 1 | judge
        shift
    done
}

test_npm() {
    local limit model=HuggingFaceTB/SmolLM2-135M-Instruct
    need_node
    bash scripts/npm.sh
    export MODELS=$work/models
    "$PYTHON" tests/packages/export_onnx.py $model "$MODELS/$model"
    cp tests/packages/{package.json,*.js,*.ts} "$work"
    # shellcheck disable=SC2016 # These are Markdown's fences.
    { echo 'import "./model.js";' && awk '/^```$/ && found {exit} found; /^```js$/ {found = 1}' docs/javascript.md; } >"$work/manual.js"
    cd "$work"
    npm install --ignore-scripts --no-audit --no-fund --loglevel error "$ROOT"/target/npm/railmask-*.tgz
    say "the types, and the manual's example"
    npx tsc --noEmit --strict --skipLibCheck --target es2022 --module nodenext types.ts
    npx tsc --noEmit --strict --target es2022 --module nodenext --typeRoots none node_modules/railmask/dist/{index,transformers}.d.ts
    node manual.js
    for limit in "${LIMITS[@]}"; do
        say "transformers.js, with at most $limit tokens"
        node poems.js "$limit" | judge
    done
}

for part in "$@"; do
    ("test_$part")
done
