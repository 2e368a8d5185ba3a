# shellcheck shell=bash
# Lends the llama.cpp that the runner's dev build has compiled to programs in C.

# Builds the runner, the tiny models' writer and the C library, as `cargo test --workspace` does. Sets MODEL_FILE, and
# the arrays LLAMA_CFLAGS and LLAMA_LIBS.
# shellcheck disable=SC2034 # The caller reads them.
need_llama() {
    local built
    need_native_tools
    built=$(cargo build --locked --workspace --bin railmask --example tiny-model --test header \
        --message-format json-render-diagnostics | sed -n 's/.*llama-cpp-sys-2.*"out_dir":"\([^"]*\)".*/\1/p')
    MODEL_FILE=$(target/debug/railmask pull)
    LLAMA_CFLAGS=(-isystem "$built/include")
    LLAMA_LIBS=(-L"$built/lib" -L"$built/lib64" -lllama -lggml -lggml-cpu -lggml-base)
    if [[ $OSTYPE == darwin* ]]; then
        [[ ! -f $built/lib/libggml-metal.a ]] || LLAMA_LIBS+=(-lggml-metal)
        LLAMA_LIBS+=(-lc++ -framework Accelerate -framework Foundation -framework Metal -framework MetalKit)
    else
        LLAMA_LIBS+=(-lstdc++ -lgomp -lpthread -ldl -lm)
    fi
}
