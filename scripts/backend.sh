# shellcheck shell=bash
# Chooses llama.cpp's back end, and installs what building it needs. Source tools.sh first.

have_nvidia_gpu() { nvidia-smi --list-gpus 2>/dev/null | grep '^GPU' >/dev/null; }

# A display adapter of Intel, AMD or NVIDIA. Virtual machines have render nodes too, with nothing fast behind them.
have_graphics_card() {
    have_nvidia_gpu || grep -Eqs '0x(8086|1002|10de)' /sys/class/drm/renderD*/device/vendor
}

# Sets BACKEND, and FEATURES for cargo. GPU overrides what the machine has; $1 is for a machine with no GPU.
choose_backend() {
    local why
    PATH=$PATH:${CUDA_PATH:-/usr/local/cuda}/bin:${ROCM_PATH:-/opt/rocm}/bin
    if [[ ${GPU:-auto} != auto ]]; then
        BACKEND=$GPU why="GPU=$GPU"
    elif [[ $(uname -sm) == "Darwin arm64" ]]; then
        BACKEND=metal why="this is Apple silicon"
    elif have_nvidia_gpu && { have nvcc || have micromamba; }; then
        BACKEND=cuda why="there is an NVIDIA GPU, and the CUDA toolkit can be had"
    elif [[ -e /dev/kfd ]] && have hipconfig; then
        BACKEND=rocm why="there is an AMD GPU and ROCm"
    elif have_graphics_card; then
        BACKEND=vulkan why="there is a GPU, and neither the CUDA toolkit nor ROCm"
    else
        BACKEND=$1 why="no GPU was found"
    fi
    case $BACKEND in
    rocm) have hipconfig || fail "GPU=rocm needs ROCm's hipconfig on PATH; GPU=vulkan needs no toolkit" ;;
    metal) [[ $(uname -sm) == "Darwin arm64" ]] || fail "Metal needs Apple silicon" ;;
    cuda | vulkan | cpu) ;;
    *) fail "GPU=$BACKEND is not one of cuda, vulkan, rocm, metal and cpu" ;;
    esac
    say "back end: $BACKEND ($why). GPU=cuda, vulkan, rocm or cpu chooses another"
    [[ $BACKEND != vulkan ]] || need_vulkan
    [[ $BACKEND != cuda ]] || need_cuda
    # shellcheck disable=SC2034 # The scripts that source this one read it.
    case $BACKEND in cpu | metal) FEATURES= ;; *) FEATURES=$BACKEND ;; esac
}

# Sets CUDA_HOME to the toolkit's folder, and CUDAARCHS. Building needs neither a card nor a driver.
need_cuda() {
    if ! have nvcc; then
        [[ -x $CACHE/cuda/bin/nvcc ]] ||
            conda_install cuda cuda-version=12.8 cuda-nvcc cuda-cudart-dev cuda-cudart-static cuda-driver-dev libcublas-dev ||
            fail "the CUDA toolkit is missing and could not be installed; put its nvcc on PATH, or pass GPU=vulkan"
        PATH=$PATH:$CACHE/cuda/bin
    fi
    CUDA_HOME=$(dirname "$(dirname "$(readlink -f "$(command -v nvcc)")")")
    # conda-forge's nvcc would take the C++ compiler that came with it, whose library may be newer than the system's.
    export CUDA_HOME CUDAHOSTCXX=${CUDAHOSTCXX:-$(command -v c++)}
    if [[ ! ${CUDAARCHS:-} && ! ${FOR_OTHER_MACHINES:-} ]] && have_nvidia_gpu; then
        CUDAARCHS=native
    fi
    # Each architecture takes as long as the first. The driver compiles this one for any card from Ampere on.
    export CUDAARCHS=${CUDAARCHS:-80-virtual}
    say "building for the cards of CUDAARCHS=$CUDAARCHS"
}

need_vulkan() {
    [[ ! ${VULKAN_SDK:-} ]] || return 0
    # conda-forge's glslc fails on one of the shaders.
    have glslc || system_install "glslc libvulkan-dev" shaderc || fail "Vulkan needs glslc; install it, or pass GPU=cpu"
    # Debian 12's headers are too old for llama.cpp, so newer ones come first.
    if [[ -d $CACHE/vulkan/include/spirv ]] || conda_install vulkan libvulkan-headers libvulkan-loader spirv-headers; then
        export VULKAN_SDK=$CACHE/vulkan CMAKE_PREFIX_PATH=$CACHE/vulkan
    elif [[ ! -f /usr/include/vulkan/vulkan.hpp || ! -d /usr/include/spirv ]]; then
        system_install "libvulkan-dev spirv-headers" "vulkan-headers vulkan-loader spirv-headers" ||
            fail "Vulkan needs its headers and SPIR-V's; set VULKAN_SDK, or pass GPU=cpu"
    fi
}
