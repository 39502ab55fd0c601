add_qtensor_library(QTensorCodegen
  Contraction.cpp
  FormKernels.cpp
  FuseElementwise.cpp
  KernelBuilder.cpp
  Layouts.cpp
  LoopNest.cpp
  PairFactors.cpp
  PlanArena.cpp
  SymbolicShapes.cpp
  Target.cpp
  LINK QTensorExecDialect)

add_qtensor_library(QTensorCodegenCPU
  CPU/AddEntryPoints.cpp
  CPU/GenerateKernels.cpp
  CPU/MachineCode.cpp
  CPU/Packing.cpp
  CPU/SelectInstructions.cpp
  CPU/TileEmitter.cpp
  CPU/Tiling.cpp
  LINK QTensorCodegen)
target_link_libraries(QTensorCodegenCPU PRIVATE lldELF lldCommon)
