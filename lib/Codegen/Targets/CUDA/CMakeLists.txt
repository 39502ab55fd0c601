target_sources(QTensorCodegen PRIVATE
  BlockMatmul.cpp
  BlockTile.cpp
  CUDATarget.cpp
  ConvertToNVVM.cpp
  FormGPUModule.cpp
  GenerateKernels.cpp
  Matmul.cpp
  SelectInstructions.cpp
  SharedPanel.cpp
  TensorCores.cpp
  Threads.cpp
  WarpMatmul.cpp
  WarpProduct.cpp)
