# Configured by scripts/build.mjs: with Emscripten for the engine, and natively for the C++ tests.
cmake_minimum_required(VERSION 3.25)
project(weftnn CXX)

set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(WEFT_PREFIX "" CACHE PATH "The folder whose include/ and lib/ hold nlohmann/json, FlatBuffers and GoogleTest")

include(cmake/layers.cmake)

include_directories(src)
# Only a kernel that asks for it gets a fused multiply-add, so that results do not vary with the optimiser.
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -pthread -ffp-contract=off -fno-math-errno)

if(EMSCRIPTEN)
  include(cmake/engine.cmake)
  include(cmake/planner.cmake)
else()
  include(cmake/native.cmake)
endif()
include(cmake/schema.cmake)
include(cmake/unicode.cmake)
include(cmake/fuzz.cmake)
