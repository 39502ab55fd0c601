add_library(QTensorCAPI SHARED Compiler.cpp Dialect.cpp)
qtensor_use_mlir(QTensorCAPI)
# libMLIR lacks upstream's C API, so this library carries its core. It takes the
# archive alone, and not the static components that its target would bring.
target_link_libraries(QTensorCAPI PRIVATE QTensorCompiler
  $<LINK_LIBRARY:WHOLE_ARCHIVE,$<TARGET_FILE:MLIRCAPIIR>>)
set_target_properties(QTensorCAPI PROPERTIES OUTPUT_NAME qtensor_capi)
qtensor_install(QTensorCAPI Compiler)
