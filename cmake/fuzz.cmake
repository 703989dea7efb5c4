# The fuzzers. scripts/fuzz.mjs builds their programs; the C++ tests replay the same targets without coverage.
option(WEFT_FUZZ "Instrument the native build for libFuzzer" OFF)

file(GLOB fuzz_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/tests/fuzz/*.cpp)
if(NOT EMSCRIPTEN AND NOT WEFT_FUZZ)
  target_sources(weft_tests PRIVATE ${fuzz_sources})
  # Compiled here too, so that the linter sees them.
  add_library(fuzz_programs OBJECT tests/fuzz/programs/corpus.cpp tests/fuzz/programs/fuzzer.cpp)
  return()
endif()

add_library(fuzz_targets OBJECT EXCLUDE_FROM_ALL ${fuzz_sources}
  tests/cpp/comparison.cpp tests/cpp/mutations.cpp tests/cpp/node_cases.cpp tests/cpp/support.cpp)
target_link_options(fuzz_targets INTERFACE -Wl,--wrap=malloc)
# Of the planner, only the parser.
add_library(profile_text OBJECT EXCLUDE_FROM_ALL src/partition/profile_text.cpp)
add_executable(weft_corpus EXCLUDE_FROM_ALL tests/fuzz/programs/corpus.cpp)

if(EMSCRIPTEN)
  # The very objects that are shipped, in which size_t has 32 bits.
  target_link_libraries(weft_corpus PRIVATE fuzz_targets profile_text ${common} kernels_plain pool_single)
  set_target_properties(weft_corpus PROPERTIES SUFFIX .cjs)
  target_link_options(weft_corpus PRIVATE
    -O1 -msimd128 -fwasm-exceptions --profiling-funcs -sNODERAWFS -sALLOW_MEMORY_GROWTH -sSTACK_SIZE=1MB)
  return()
endif()

set(layers ${WEFT_LAYERS})
list(TRANSFORM layers REPLACE partition profile_text)
foreach(layer IN LISTS layers)
  # A run goes on after undefined behaviour, which is reported once for each place.
  target_compile_options(${layer} PRIVATE -O1 -fsanitize=fuzzer-no-link -fsanitize-recover=undefined)
  # Traced comparisons help to guess the bytes of a file. Elsewhere they only cost time.
  if(NOT layer MATCHES "formats|profile_text")
    target_compile_options(${layer} PRIVATE -fno-sanitize-coverage=trace-cmp)
  endif()
endforeach()
# The linker keeps the first copy of each template, so unoptimised ones from here would slow the engine too.
target_compile_options(fuzz_targets PRIVATE -O1)
add_executable(weft_fuzz tests/fuzz/programs/fuzzer.cpp)
target_compile_options(weft_fuzz PRIVATE -O1)
target_link_libraries(weft_fuzz PRIVATE fuzz_targets ${layers})
target_link_libraries(weft_corpus PRIVATE fuzz_targets ${layers})
target_link_options(weft_fuzz PRIVATE -fsanitize=fuzzer)
