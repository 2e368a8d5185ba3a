# llama.cpp for the browser, as two modules: one for any page, and one with threads. scripts/llama-wasm.sh builds them.
cmake_minimum_required(VERSION 3.18)
project(railmask-llama C CXX)

# Objects that are compiled for threads link without them too, so both modules share one compile.
add_compile_options(-msimd128 -pthread -fwasm-exceptions)
foreach(option BUILD_SHARED_LIBS GGML_NATIVE GGML_OPENMP GGML_LLAMAFILE LLAMA_WASM_MEM64 LLAMA_BUILD_COMMON LLAMA_BUILD_APP)
  set(${option} OFF CACHE BOOL "" FORCE)
endforeach()
# Emscripten calls its processor x86, for which ggml would take kernels without SIMD.
set(CMAKE_SYSTEM_PROCESSOR wasm32)
add_subdirectory(${LLAMA_SOURCE} llama.cpp EXCLUDE_FROM_ALL)
# The time of a token goes into ggml's kernels. The rest is built small, which is quicker too.
target_compile_options(llama PRIVATE -Os)
foreach(library ggml ggml-base ggml-cpu llama)
  get_target_property(needs ${library} LINK_LIBRARIES)
  list(REMOVE_ITEM needs Threads::Threads)
  set_target_properties(${library} PROPERTIES LINK_LIBRARIES "${needs}" INTERFACE_LINK_LIBRARIES "${needs}")
endforeach()

foreach(module llama-single llama-threads)
  add_executable(${module} bridge.cpp)
  target_link_libraries(${module} PRIVATE llama)
  target_compile_features(${module} PRIVATE cxx_std_17)
  # Above -O1 the link needs the very Binaryen that Emscripten was released with, which conda-forge does not pair it with.
  target_link_options(${module} PRIVATE -O1 -Wno-version-check -msimd128 -fwasm-exceptions --no-entry -lworkerfs.js -sEXPORT_ES6 -sENVIRONMENT=worker
    -sDYNAMIC_EXECUTION=0 -sALLOW_MEMORY_GROWTH -sMAXIMUM_MEMORY=4GB -sSTACK_SIZE=4MB -sFORCE_FILESYSTEM
    -sEXPORTED_FUNCTIONS=_malloc,_free -sEXPORTED_RUNTIME_METHODS=FS,HEAPU8)
endforeach()
target_link_options(llama-threads PRIVATE -pthread -Wno-pthreads-mem-growth -sPTHREAD_POOL_SIZE=Module.spareThreads
  -sDEFAULT_PTHREAD_STACK_SIZE=1MB)
