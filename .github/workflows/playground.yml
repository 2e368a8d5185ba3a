name: Playground

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

concurrency: pages

jobs:
  build:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - run: make build GPU=cpu
      # A second real vocabulary to compare with. GPT-2's is under the MIT licence.
      - run: >
          curl --fail --location --silent --show-error --retry 3 --output GPT-2.tokenizer.json
          https://huggingface.co/openai-community/gpt2/resolve/main/tokenizer.json
      - run: target/release/railmask export-site site --model --vocab GPT-2.tokenizer.json
      - uses: actions/upload-pages-artifact@v3
        with:
          path: site

  deploy:
    needs: build
    runs-on: ubuntu-latest
    permissions:
      id-token: write
      pages: write
    environment:
      name: github-pages
      url: ${{ steps.deployment.outputs.page_url }}
    steps:
      - id: deployment
        uses: actions/deploy-pages@v4
