# planner.wasm: src/partition, apart from the engines, so that only those who plan download it.
file(GLOB planner_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/bindings/planner/*.cpp)
weft_add_layer(partition partition)
set_source_files_properties(src/partition/lattice.cpp src/partition/search.cpp PROPERTIES COMPILE_OPTIONS -O2)

add_executable(planner ${planner_sources} src/core/error.cpp)
set_target_properties(planner PROPERTIES SUFFIX .wasm RUNTIME_OUTPUT_DIRECTORY node)
target_link_libraries(planner PRIVATE partition)
target_link_options(planner PRIVATE
  -O1 -msimd128 -fwasm-exceptions --no-entry --profiling-funcs
  -sSTANDALONE_WASM -sFILESYSTEM=0 -sASSERTIONS=0 -sALLOW_MEMORY_GROWTH -sINITIAL_MEMORY=1MB -sMAXIMUM_MEMORY=2GB
  -sSTACK_SIZE=256KB)
