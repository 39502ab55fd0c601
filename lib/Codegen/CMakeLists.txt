add_qtensor_library(QTensorCodegen
  Combiner.cpp
  Contraction.cpp
  EmitLLVM.cpp
  FormKernels.cpp
  FuseElementwise.cpp
  FuseRows.cpp
  KernelBuilder.cpp
  KernelContents.cpp
  KernelRewriter.cpp
  Layouts.cpp
  LoopNest.cpp
  Packing.cpp
  PairFactors.cpp
  PlanArena.cpp
  RowGroup.cpp
  RowReduction.cpp
  SymbolicShapes.cpp
  Target.cpp
  TileEmitter.cpp
  TileMemory.cpp
  TileRows.cpp
  LINK QTensorExecDialect)

add_qtensor_library(QTensorCodegenCPU
  CPU/AddEntryPoints.cpp
  CPU/ChooseTiling.cpp
  CPU/CountWork.cpp
  CPU/GenerateKernels.cpp
  CPU/Instructions.cpp
  CPU/LowerDots.cpp
  CPU/LowerLookups.cpp
  CPU/LowerRounding.cpp
  CPU/MachineCode.cpp
  CPU/PlanDot.cpp
  CPU/SelectInstructions.cpp
  CPU/SumInFloats.cpp
  CPU/Winograd.cpp
  CPU/WinogradPlan.cpp
  LINK QTensorCodegen)
target_link_libraries(QTensorCodegenCPU PRIVATE lldELF lldCommon)

add_qtensor_library(QTensorCodegenCUDA
  CUDA/BlockTile.cpp
  CUDA/ConvertToNVVM.cpp
  CUDA/GenerateKernels.cpp
  CUDA/Matmul.cpp
  CUDA/MatmulPlan.cpp
  CUDA/PTX.cpp
  CUDA/SelectInstructions.cpp
  CUDA/SharedPanel.cpp
  CUDA/TensorCores.cpp
  CUDA/Threads.cpp
  LINK QTensorCodegen)
