add_custom_command(OUTPUT Program_generated.h
  COMMAND flatbuffers::flatc --cpp --scoped-enums --cpp-std c++17 --gen-object-api
    ${CMAKE_CURRENT_SOURCE_DIR}/Program.fbs
  DEPENDS Program.fbs)
add_custom_target(qtensor-format-header DEPENDS Program_generated.h)

# The file format is all that the compiler and the runtime share.
add_library(QTensorFormat INTERFACE)
add_dependencies(QTensorFormat qtensor-format-header)
target_include_directories(QTensorFormat SYSTEM INTERFACE ${XXHASH_INCLUDE_DIR}
  $<TARGET_PROPERTY:flatbuffers::flatbuffers_shared,INTERFACE_INCLUDE_DIRECTORIES>)
