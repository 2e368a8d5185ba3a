#!/usr/bin/env bash
# Runs the device tests with every layer offloaded: on the GPU, or without one on Mesa's software Vulkan driver.
# shellcheck source=scripts/tools.sh
source "$(dirname "$0")/tools.sh"
source scripts/backend.sh
source scripts/loadable.sh

need_native_tools
choose_backend vulkan
[[ $BACKEND != cpu ]] || fail "these tests need a back end other than the CPU"
if [[ $BACKEND == vulkan ]] && ! have_graphics_card; then
    compgen -G '/usr/share/vulkan/icd.d/lvp_icd*' >/dev/null || system_install mesa-vulkan-drivers "" ||
        fail "there is no GPU, and Mesa's software Vulkan driver could not be installed"
    say "using Mesa's software driver"
    # llama.cpp skips a software device unless it is named.
    export GGML_VK_VISIBLE_DEVICES=${GGML_VK_VISIBLE_DEVICES:-0}
fi
if [[ $BACKEND == cuda && $OSTYPE == linux* ]]; then
    have_nvidia_gpu || fail "these tests need an NVIDIA card; GPU=vulkan runs them without one"
    folder=$PWD/target/cuda
    build_loadable_tests "$folder" cuda
    add_cuda_runtime "$folder" --symbolic-link
    RAILMASK_BINARY=$folder/railmask exec "$folder/tests" gpu:: libraries:: --ignored --test-threads 1 --nocapture
fi
CARGO_TARGET_DIR=$PWD/target/$BACKEND cargo test --locked --package railmask --features "$FEATURES" \
    --test tools -- gpu:: --ignored --test-threads 1 --nocapture
