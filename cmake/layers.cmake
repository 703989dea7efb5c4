# The folders under src/, lowest first. Each includes only from itself and from those before it.
set(WEFT_LAYERS core kernels graph ops formats decoders exec passes gpu train partition session generate)

# Compiles one layer as the object library `target`. Objects, unlike an archive, keep the files of operators, which
# nothing names but their own registration.
function(weft_add_layer target layer)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/${layer}/*.cpp)
  list(FILTER sources EXCLUDE REGEX "/core/parallel\\.cpp$")
  add_library(${target} OBJECT ${sources})
  add_dependencies(${target} check_layers)
endfunction()

file(GLOB_RECURSE layered_files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/*.h ${PROJECT_SOURCE_DIR}/src/*.cpp)
add_custom_command(
  OUTPUT layers.checked
  COMMAND ${CMAKE_COMMAND} "-DLAYERS=${WEFT_LAYERS}" -DROOT=${PROJECT_SOURCE_DIR}/src
          -P ${CMAKE_CURRENT_LIST_DIR}/check_layers.cmake
  COMMAND ${CMAKE_COMMAND} -E touch layers.checked
  DEPENDS ${layered_files}
  COMMENT "Checking that includes point down"
  VERBATIM)
add_custom_target(check_layers DEPENDS layers.checked)
