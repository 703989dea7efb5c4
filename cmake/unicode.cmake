# Writes the Unicode classes of regular expressions into a header for the `ops` layer.
set(script ${PROJECT_SOURCE_DIR}/scripts/unicode-classes.mjs)
set(classes ${PROJECT_BINARY_DIR}/generated/unicode_classes.h)
add_custom_command(
  OUTPUT ${classes}
  COMMAND ${WEFT_PREFIX}/bin/node ${script} ${classes}
  DEPENDS ${script}
  VERBATIM)
target_sources(ops PRIVATE ${classes})
set_source_files_properties(src/ops/text/character_set.cpp PROPERTIES INCLUDE_DIRECTORIES ${PROJECT_BINARY_DIR}/generated)
