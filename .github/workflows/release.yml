name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  # The page is the same on every platform, so it is built once.
  page:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - run: make page
      - uses: actions/upload-artifact@v4
        with:
          name: page
          path: web/dist

  archive:
    needs: page
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-22.04, ubuntu-22.04-arm, macos-latest, windows-latest]
        gpu: [cpu]
        include:
          - { os: ubuntu-22.04, gpu: cuda }
          - { os: ubuntu-22.04, gpu: vulkan }
    runs-on: ${{ matrix.os }}
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          name: page
          path: web/dist
      - if: matrix.gpu != 'cpu'
        uses: mamba-org/setup-micromamba@v2
      - run: bash scripts/dist.sh
        env:
          RAILMASK_PAGE: web/dist
          GPU: ${{ matrix.gpu }}
          # The driver compiles a virtual architecture for that card and every later one.
          CUDAARCHS: 75-virtual;80-virtual;86-real;89-real;90-virtual
      - if: matrix.os == 'ubuntu-22.04' && matrix.gpu != 'vulkan'
        run: |
          docker build --file packaging/Dockerfile --tag "railmask:$GPU" target/dist/railmask-*/
          docker run --rm "railmask:$GPU" sample --regex 'a+'
          docker save "railmask:$GPU" | gzip > "target/dist/railmask-image-$GPU.tar.gz"
        env:
          GPU: ${{ matrix.gpu }}
      - uses: actions/upload-artifact@v4
        with:
          name: archive-${{ matrix.os }}-${{ matrix.gpu }}
          path: |
            target/dist/*.tar.gz
            target/dist/*.whl

  # One wheel serves every Python from 3.11 on.
  wheel:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: ubuntu-latest, target: x86_64 }
          - { os: ubuntu-22.04-arm, target: aarch64 }
          - { os: macos-latest, target: universal2-apple-darwin }
          - { os: windows-latest, target: x64 }
    runs-on: ${{ matrix.os }}
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: PyO3/maturin-action@v1
        with:
          target: ${{ matrix.target }}
          manylinux: 2_28
          rust-toolchain: stable
          args: --release --manifest-path bindings/python/Cargo.toml --out wheels
      - run: |
          python -m pip install wheels/*.whl
          python -c "import railmask; assert railmask.Constraint.regex('a+').matches('aa')"
      - uses: actions/upload-artifact@v4
        with:
          name: archive-wheel-${{ matrix.os }}
          path: wheels/*.whl

  publish:
    if: github.ref_type == 'tag'
    needs: [archive, wheel]
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          pattern: archive-*
          merge-multiple: true
      - run: |
          sha256sum ./*.tar.gz ./*.whl > SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --draft --generate-notes ./*.tar.gz ./*.whl SHA256SUMS
        env:
          GH_REPO: ${{ github.repository }}
          GH_TOKEN: ${{ github.token }}
