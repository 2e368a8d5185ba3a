# shellcheck shell=bash
# Builds the Python package, and makes environments with its hosts. Source tools.sh first.

export PYTHONDONTWRITEBYTECODE=1 HF_HUB_DISABLE_TELEMETRY=1

# need_python_hosts [REQUIREMENTS]: sets PYTHON to an interpreter with the hosts that `make test` covers, and the tools.
need_python_hosts() {
    local ready=$CACHE/python-hosts base=()
    # conda-forge has CPU builds of these. Without it, pip fetches PyTorch with CUDA and compiles llama-cpp-python.
    if [[ -f $ready/conda-meta/complete ]] ||
        conda_install python-hosts python=3.12 pip pytorch-cpu llama-cpp-python 'llama.cpp=*=cpu*'; then
        touch "$ready/conda-meta/complete"
        base=("$ready/bin/python")
    fi
    need_python_packages "${1:-bindings/python/tests/requirements.txt}" ${base[@]+"${base[@]}"}
}

# build_wheel PROFILE: sets WHEEL. It needs maturin in PYTHON.
build_wheel() {
    local folder=$PWD/target/wheels/$1
    need_rust
    rm -rf "$folder"
    "$PYTHON" -m maturin build --quiet --manifest-path bindings/python/Cargo.toml --profile "$1" --out "$folder"
    WHEEL=$(echo "$folder"/*.whl)
}

# install_wheel PROFILE: builds the wheel and lets PYTHON import it. The environment, which clones share, is not changed.
install_wheel() {
    build_wheel "$1"
    export PYTHONPATH=$PWD/target/wheels/$1/site
    "$PYTHON" -m pip install --quiet --disable-pip-version-check --no-deps --target "$PYTHONPATH" "$WHEEL"
}
