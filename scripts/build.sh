#!/usr/bin/env bash
# Builds target/release/railmask for this machine's GPU, with the playground inside it.
# shellcheck source=scripts/tools.sh
source "$(dirname "$0")/tools.sh"
source scripts/backend.sh
source scripts/loadable.sh

need_native_tools
choose_backend cpu
# The variable may name a page that is built already, or be `none`.
[[ ${RAILMASK_PAGE:-} ]] || build_page
say "building target/release/railmask; the first time, llama.cpp takes some minutes"
if [[ $BACKEND == cuda && $OSTYPE == linux* ]]; then
    # A binary that is linked with CUDA does not start without the driver. This one loads it as a library.
    build_loadable target/release
    add_cuda_runtime target/release --symbolic-link
else
    RAILMASK_PAGE=${RAILMASK_PAGE:-web/dist} cargo build --release --locked --package railmask --features "$FEATURES"
fi
