name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - uses: actions/cache@v4
        with:
          path: |
            ~/.cache/ccache
            ~/.cache/huggingface
            ~/.cache/railmask
            ~/.cargo/registry
          key: test-${{ hashFiles('Cargo.lock', 'scripts/tools.sh') }}
          restore-keys: test-
      # Emscripten comes from conda-forge.
      - uses: mamba-org/setup-micromamba@v2
      # The public test data is not in the repository. Under CI=true its absence would fail the run.
      - run: env -u CI bash .ci/run

  gpu:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - run: make test-gpu
