#!/usr/bin/env bash
# Builds back ends of llama.cpp as the libraries that a loadable build finds beside its binary. It needs CMake and the
# back end's own toolkit, but nothing of this repository, so it also runs on a borrowed machine.
#
#   backend-libraries.sh LLAMA_CPP_SOURCE BUILD_FOLDER DESTINATION NAME...
#
# A name is cuda, hip, vulkan, cpu, or one of llama.cpp's variants for x86-64, such as cpu-haswell. CUDAARCHS names the
# cards to build for, as in 90-real; the default is llama.cpp's list.
set -euo pipefail
source=$1 build=$2 destination=$3
shift 3

# A library looks for those that it needs beside itself. CMake's own search path would lead into the build folder.
# shellcheck disable=SC2016 # $ORIGIN is for the dynamic linker.
options=(-DCMAKE_BUILD_TYPE=Release -DBUILD_SHARED_LIBS=ON -DGGML_BACKEND_DL=ON -DGGML_NATIVE=OFF
    -DCMAKE_BUILD_WITH_INSTALL_RPATH=ON '-DCMAKE_INSTALL_RPATH=$ORIGIN'
    -DLLAMA_BUILD_{APP,COMMON,EXAMPLES,SERVER,TESTS,TOOLS}"=OFF"
    -DGGML_{CUDA,CUDA_NCCL,HIP,VULKAN,CPU_ALL_VARIANTS}"=OFF")
for name in "$@"; do
    case $name in
    cuda) options+=(-DGGML_CUDA=ON ${CUDAARCHS:+"-DCMAKE_CUDA_ARCHITECTURES=$CUDAARCHS"}) ;;
    hip) options+=(-DGGML_HIP=ON) ;;
    vulkan) options+=(-DGGML_VULKAN=ON) ;;
    cpu-*) options+=(-DGGML_CPU_ALL_VARIANTS=ON) ;;
    esac
done
cmake -S "$source" -B "$build" --log-level=WARNING "${options[@]}" -DCMAKE_RULE_MESSAGES=OFF
MAKEFLAGS=--no-print-directory cmake --build "$build" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" --target "${@/#/ggml-}"
for name in "$@"; do
    cp -L "$build/bin/libggml-$name.so" "$destination"
done
