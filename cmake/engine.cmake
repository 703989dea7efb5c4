# The WebAssembly engine. Only the kernels differ with relaxed SIMD and only the thread pool differs with threads, so
# everything else is compiled once and linked into all four binaries. A fifth, `webgpu`, is the plain one with the GPU.

# Emscripten must not see the prefix's other headers, which are for the build machine.
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/include)
foreach(library nlohmann flatbuffers xxhash.h)
  file(CREATE_LINK ${WEFT_PREFIX}/include/${library} ${PROJECT_BINARY_DIR}/include/${library} SYMBOLIC)
endforeach()
include_directories(SYSTEM ${PROJECT_BINARY_DIR}/include)

add_compile_options(-msimd128 -fwasm-exceptions -fno-threadsafe-statics -Oz)
add_compile_definitions(NDEBUG _LIBCPP_REMOVE_TRANSITIVE_INCLUDES)

set(common)
foreach(layer IN LISTS WEFT_LAYERS)
  if(NOT layer MATCHES "^(kernels|gpu|partition)$")
    weft_add_layer(${layer} ${layer})
    list(APPEND common ${layer})
  endif()
endforeach()

file(GLOB binding_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/bindings/*.cpp)
list(FILTER binding_sources EXCLUDE REGEX "/gpu\\.cpp$")
add_library(bindings OBJECT ${binding_sources})
add_library(gpu_bindings OBJECT bindings/gpu.cpp)
weft_add_layer(gpu gpu)

# Kernels vectorise and unroll by hand: LLVM's own attempts add size, and spill registers under V8.
set(kernel_options -O3 -fno-vectorize -fno-slp-vectorize -fno-unroll-loops)
weft_add_layer(kernels_plain kernels)
weft_add_layer(kernels_relaxed kernels)
target_compile_options(kernels_plain PRIVATE ${kernel_options})
target_compile_options(kernels_relaxed PRIVATE ${kernel_options} -mrelaxed-simd)

add_library(pool_single OBJECT src/core/parallel.cpp)
add_library(pool_threads OBJECT src/core/parallel.cpp)
target_compile_definitions(pool_threads PRIVATE WEFT_THREADS)

# The planner's too. At -O1 Emscripten leaves the module to scripts/build.mjs, which runs wasm-opt, and does not rename
# imports, so one script of each host serves both the relaxed and the plain binary.
set(embind_link_options
  -O1 -msimd128 -fwasm-exceptions --no-entry --profiling-funcs
  -sMODULARIZE -sEXPORT_ES6 -sEMBIND_AOT -sDYNAMIC_EXECUTION=0 -sFILESYSTEM=0 -sASSERTIONS=0
  -sIMPORTED_MEMORY -sALLOW_MEMORY_GROWTH)

# Links `host`/`name`.js and .wasm.
function(weft_add_engine host name)
  set(own ${common} kernels_plain)
  if(name MATCHES "relaxed")
    set(own ${common} kernels_relaxed)
  elseif(name STREQUAL "webgpu")
    set(own gpu_bindings ${own} gpu)
  endif()
  set(target ${host}-${name})
  add_executable(${target})
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} RUNTIME_OUTPUT_DIRECTORY ${host})
  # The bindings come first, so that they get the first slots of the function table. Embind looks each call up in an
  # array by that slot, and V8 makes a slow dictionary of an array whose first entry is past 1024.
  target_link_libraries(${target} PRIVATE bindings ${own} embind)
  target_link_options(${target} PRIVATE
    ${embind_link_options} -sINITIAL_MEMORY=4MB -sMAXIMUM_MEMORY=4GB -sSTACK_SIZE=1MB
    -Wl,--wrap=_ZSt9terminatev
    "-sINCOMING_MODULE_JS_API=instantiateWasm,wasmMemory,mainScriptUrlOrBlob,printErr")
  if(host STREQUAL "node")
    target_link_options(${target} PRIVATE -sENVIRONMENT=node)
  else()
    target_link_options(${target} PRIVATE "-sENVIRONMENT=web,worker")
  endif()
  if(name MATCHES "threads")
    target_link_libraries(${target} PRIVATE pool_threads)
    target_link_options(${target} PRIVATE -pthread -Wno-pthreads-mem-growth -sDEFAULT_PTHREAD_STACK_SIZE=256KB)
  else()
    target_link_libraries(${target} PRIVATE pool_single)
  endif()
endfunction()

foreach(name relaxed-threads relaxed plain-threads plain webgpu)
  weft_add_engine(node ${name})
endforeach()
weft_add_engine(web relaxed-threads)
weft_add_engine(web relaxed)
