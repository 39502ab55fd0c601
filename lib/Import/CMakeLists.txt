add_subdirectory(Builder)

add_qtensor_library(QTensorImport
  ATen/Aliases.cpp
  ATen/Arithmetic.cpp
  ATen/Attention.cpp
  ATen/Checks.cpp
  ATen/Complex.cpp
  ATen/ControlFlow.cpp
  ATen/ConvertedLayers.cpp
  ATen/Converter.cpp
  ATen/Convolutions.cpp
  ATen/Decomposed.cpp
  ATen/Dtypes.cpp
  ATen/DynamicQuantization.cpp
  ATen/Embeddings.cpp
  ATen/Functions.cpp
  ATen/Importer.cpp
  ATen/Indexing.cpp
  ATen/Labels.cpp
  ATen/Logic.cpp
  ATen/Lookups.cpp
  ATen/Matmuls.cpp
  ATen/Node.cpp
  ATen/Normalization.cpp
  ATen/Padding.cpp
  ATen/Pooling.cpp
  ATen/Quantization.cpp
  ATen/Recurrent.cpp
  ATen/Reductions.cpp
  ATen/Resizing.cpp
  ATen/Scans.cpp
  ATen/Scatters.cpp
  ATen/Shapes.cpp
  ATen/SizeRecovery.cpp
  ATen/Sizes.cpp
  ATen/Sorting.cpp
  ATen/Writes.cpp
  FileKinds.cpp
  Signature.cpp
  LINK QTensorImportBuilder QTensorTransforms)

# LibTorch's headers are slow to compile, so few files include them.
add_qtensor_library(QTensorTorchScript INTERNAL
  TorchScript/Archive.cpp
  TorchScript/Constants.cpp
  TorchScript/ControlFlow.cpp
  TorchScript/Decompositions.cpp
  TorchScript/Forward.cpp
  TorchScript/Reader.cpp
  TorchScript/Rehearsal.cpp
  TorchScript/SourceLines.cpp
  TorchScript/Values.cpp
  LINK QTensorImport
  PRECOMPILE <torch/csrc/jit/api/module.h>)
target_link_libraries(QTensorTorchScript PRIVATE torch)
