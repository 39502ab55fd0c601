target_sources(QTensorCodegen PRIVATE
  ArmTargets.cpp
  MatrixKernel.cpp)
