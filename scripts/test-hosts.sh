#!/usr/bin/env bash
# Runs the parts that are named: vllm and sglang, which test the wheel inside each host, and bench.
#
# Each host has an environment of its own, of several gigabytes, and is run on the CPU. That needs Linux.
# WHEEL names a wheel to use in place of a new one, and ARGS goes to pytest or to the benchmark.
# shellcheck source=scripts/tools.sh
source "$(dirname "$0")/tools.sh"
source scripts/python.sh

REQUIREMENTS=tests/hosts/requirements
read -ra arguments <<<"${ARGS:-}"

# The hosts take a minute to import without their bytecode. It is kept out of the checkout.
unset PYTHONDONTWRITEBYTECODE
export PYTHONPYCACHEPREFIX=$CACHE/hosts/bytecode

uv() { "$INSTALLER" -m uv --quiet --system-certs "$@"; }

# need_host NAME: sets PYTHON to an interpreter that has the host and the wheel.
need_host() {
    local folder
    folder=$CACHE/hosts/$1-$(cat "$REQUIREMENTS/$1"*.txt | cksum | cut -d' ' -f1)
    PYTHON=$folder/bin/python
    if [[ ! -f $folder/complete ]]; then
        say "installing $1 into $folder"
        uv venv --clear --python "$INSTALLER" "$folder"
        uv pip install --python "$PYTHON" --requirement "$REQUIREMENTS/$1.txt" \
            --excludes "$REQUIREMENTS/$1-left-out.txt"
        touch "$folder/complete"
    fi
    uv pip install --python "$PYTHON" --reinstall --no-deps "$WHEEL"
}

[[ $(uname) == Linux ]] || fail "vLLM and SGLang have wheels only for Linux"
if [[ ! ${WHEEL:-} ]]; then
    need_python_packages bindings/python/build-requirements.txt
    build_wheel release
fi
need_python_packages $REQUIREMENTS/uv.txt
INSTALLER=$PYTHON
for part in "$@"; do
    say "$part"
    if [[ $part == bench ]]; then
        need_host vllm
        "$PYTHON" tests/hosts/bench_vllm.py "${arguments[@]}"
    else
        need_host "$part"
        "$PYTHON" -m pytest tests/hosts "${arguments[@]}"
    fi
done
