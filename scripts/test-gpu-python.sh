#!/usr/bin/env bash
# Tests and times the Python package's masks on CUDA tensors: test-gpu-python.sh WHEEL TOKENIZER_JSON
#
# It is for a machine with a card, PyTorch, transformers and pytest. It needs no network and no Rust.
set -euo pipefail
root=$(dirname "$0")/..
site=$(mktemp -d)
trap 'rm -rf "$site"' EXIT
python3 -c 'import sys, torch; sys.exit(None if torch.cuda.is_available() else "error: PyTorch finds no CUDA card")'
python3 -m pip install --quiet --no-index --no-deps --target "$site" "$1"
export PYTHONPATH=$site PYTHONDONTWRITEBYTECODE=1 PYTHONUNBUFFERED=1
python3 -m pytest --quiet --noconftest "$root/bindings/python/tests/test_devices.py"
python3 "$root/tests/bench/python/cuda.py" "$2"
