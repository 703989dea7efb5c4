# planner.wasm: src/partition, apart from the engines, so that only those who plan download it.
file(GLOB planner_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/bindings/planner/*.cpp)
weft_add_layer(partition partition)
set_source_files_properties(src/partition/lattice.cpp src/partition/search.cpp PROPERTIES COMPILE_OPTIONS -O2)

add_executable(planner ${planner_sources} bindings/convert.cpp bindings/guard.cpp src/core/error.cpp)
set_target_properties(planner PROPERTIES RUNTIME_OUTPUT_DIRECTORY node)
target_link_libraries(planner PRIVATE partition embind)
# The script is given its module and its memory, and asks nothing else of its host. So the web's serves Node too.
target_link_options(planner PRIVATE
  ${embind_link_options} "-sENVIRONMENT=web,worker" "-sINCOMING_MODULE_JS_API=instantiateWasm,wasmMemory"
  -sINITIAL_MEMORY=1MB -sMAXIMUM_MEMORY=2GB -sSTACK_SIZE=256KB)
