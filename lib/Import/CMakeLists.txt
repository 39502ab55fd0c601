add_qtensor_library(QTensorImport
  ATen/Arithmetic.cpp
  ATen/Contractions.cpp
  ATen/Converter.cpp
  ATen/Emitter.cpp
  ATen/Importer.cpp
  ATen/Pooling.cpp
  ATen/Quantization.cpp
  ATen/Shapes.cpp
  Signature.cpp
  LINK QTensorDialect QTensorTransforms)

# LibTorch's headers are slow to compile, so few files include them.
add_qtensor_library(QTensorTorchScript
  TorchScript/Archive.cpp
  TorchScript/Reader.cpp
  TorchScript/SourceLines.cpp
  TorchScript/Values.cpp
  LINK QTensorImport)
target_link_libraries(QTensorTorchScript PRIVATE torch)
