# Compiles the schema of .weft files into a header for the `formats` layer.
set(schema ${PROJECT_SOURCE_DIR}/src/formats/weft/model.fbs)
set(generated ${PROJECT_BINARY_DIR}/generated)
add_custom_command(
  OUTPUT ${generated}/model_generated.h
  COMMAND ${WEFT_PREFIX}/bin/flatc --cpp --scoped-enums -o ${generated} ${schema}
  DEPENDS ${schema}
  VERBATIM)
target_sources(formats PRIVATE ${generated}/model_generated.h)
target_include_directories(formats SYSTEM PRIVATE ${generated})
