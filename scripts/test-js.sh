#!/usr/bin/env bash
# Checks the npm package's types and style, and tests it in Node and Chromium. scripts/test-packages.sh adds
# transformers.js and a model.
# shellcheck source=scripts/tools.sh
source "$(dirname "$0")/tools.sh"

need_node
need_chromium
bash scripts/npm.sh quick
npm run --silent --prefix bindings/js lint
npm test --silent --prefix bindings/js
