#!/usr/bin/env bash
# Builds the benchmarks and the peers, and runs the parts that are named: masks, words, python, serving, limits,
# prompts, answers. It wants a quiet machine.
#
# For masks, PARTS lists what to run as WORKLOAD[@MODEL][/STRIDE], and EVERY=n multiplies each stride through MaskBench.
# PEERS names the peers, and ARGS goes to railmask-bench. ARGS=--dump runs nothing, and writes the lines that a
# contestant reads: `perf record target/release/bench-contestant < FILE` then profiles the engine on them.
# shellcheck source=scripts/tools.sh
source "$(dirname "$0")/tools.sh"
source scripts/python.sh

export RAILMASK_PAGE=none

ALL_PARTS="maskbench maskbench@gemma4/4 maskbench@mistral/8 styled automata automata@gemma4 regexes grammars languages
    tools xml-tools wasm/4 scale scale@gemma4 budget/3"

masks() {
    local parts arguments name profile ours=target/release/bench-contestant
    read -rd '' -a parts <<<"${PARTS:-$ALL_PARTS}" || true
    read -ra arguments <<<"--every ${EVERY:-1} ${ARGS:-}"
    cargo build --locked --release -p railmask-bench -p bench-contestant
    if [[ ${ARGS:-} != *--dump* ]]; then
        arguments+=(--with "railmask=$ours" --with "warmed=$ours --warm")
        for name in $(tr '[:upper:]' '[:lower:]' <<<"${PEERS-llguidance GLRMask XGrammar}"); do
            if [[ $name == xgrammar ]]; then
                need_python_hosts tests/bench/python/requirements.txt
                arguments+=(--with "$name=$PYTHON tests/bench/python/contestant.py $name")
                continue
            fi
            say "building $name"
            cargo build --locked --release --manifest-path "tests/bench/$name/Cargo.toml" --target-dir target/bench
            arguments+=(--with "$name=target/bench/release/bench-$name")
        done
        if [[ ${parts[*]} == *wasm* ]]; then
            need_chromium
            need_npm_packages tests/browser
            for name in playground npm; do
                profile=${name/playground/web}
                in_web cargo build --locked --profile "$profile" -p bench-wasm
                in_web wasm-bindgen --target web --out-dir "../target/bench/$name" \
                    "../target/web/wasm32-unknown-unknown/$profile/bench_wasm.wasm"
                arguments+=(--with "$name=node tests/browser/support/contestant.js target/bench/$name")
            done
        fi
    fi
    target/release/railmask-bench "${arguments[@]}" "${parts[@]}"
}

python() {
    local name every=${EVERY:-24} contestants=(--with railmask=target/release/bench-contestant)
    need_python_hosts tests/bench/python/requirements.txt
    install_wheel release
    # Naming the binding too gives the Rust contestant the very build of the engine that the wheel has.
    cargo build --locked --release -p bench-contestant -p railmask-python --features bench-contestant/railmask --bins
    # Only the contestants are timed, so the tests' build will do for the rest.
    cargo build --locked --workspace --bins --tests
    for name in railmask llguidance xgrammar; do
        contestants+=(--with "${name/railmask/python}=$PYTHON tests/bench/python/contestant.py $name")
    done
    target/debug/railmask-bench --out target/bench/python "${contestants[@]}" "binding/$(((every + 5) / 6))" "packages/$every"
    "$PYTHON" tests/bench/python/generation.py "$(target/debug/railmask pull)"
}

serving() {
    cargo bench --locked -p railmask --bench serving
}

words() {
    cargo bench --locked -p railmask-engine --bench words
}

limits() {
    cargo bench --locked -p railmask-engine --bench limits
}

prompts() {
    need python3 python3 python python
    cargo build --locked --release -p railmask
    python3 -B tests/bench/prompts.py target/release/railmask -m "${MODEL:-HuggingFaceTB/SmolLM2-360M-Instruct}"
}

# evaluate TASK FLAG...
evaluate() {
    say "$1"
    target/release/railmask eval -m "${MODEL:-HuggingFaceTB/SmolLM2-360M-Instruct}" --no-traces --max-tokens 256 \
        "target/bench/answers/$1.jsonl" "${@:2}"
}

answers() {
    local task plain='--temperature 0.8 --no-score-options'
    need python3 python3 python python
    cargo build --locked --release -p railmask
    rm -rf target/bench/answers
    mkdir -p target/bench/answers
    python3 -B tests/bench/answers.py target/bench/answers
    evaluate extraction --compare "$plain" --compare --confidence
    evaluate classification --compare "$plain" --compare --no-score-options --compare --confidence --compare --draft-first \
        --compare '--particles 4'
    evaluate arithmetic --compare "$plain" --compare --confidence --compare --draft-first --compare '--particles 4'
    evaluate arithmetic_with_steps --compare --mid-word-cuts
    evaluate seams --raw --no-baseline --compare --no-token-healing
    for task in ratings ratings_in_json ratings_after_rating ratings_after_answer classification_after_answer; do
        evaluate $task --no-baseline
    done
}

need_native_tools
for part in "$@"; do
    say "$part"
    "$part"
done
