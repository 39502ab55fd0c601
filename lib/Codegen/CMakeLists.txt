add_qtensor_library(QTensorCodegen
  Combiner.cpp
  Contraction.cpp
  EmitLLVM.cpp
  Schedule/FormKernels.cpp
  Schedule/FuseElementwise.cpp
  Schedule/FuseRows.cpp
  Schedule/KernelBuilder.cpp
  Schedule/KernelContents.cpp
  Schedule/Layouts.cpp
  Schedule/LegalizeStorage.cpp
  Schedule/NormalizeLoops.cpp
  Schedule/PairFactors.cpp
  Schedule/PlanArena.cpp
  SerialLoop.cpp
  Subset/CheckSubset.cpp
  Subset/Generics.cpp
  Subset/Loops.cpp
  Subset/Scalars.cpp
  Subset/TensorOps.cpp
  SymbolicShapes.cpp
  Target.cpp
  Tiles/KernelRewriter.cpp
  Tiles/LoopNest.cpp
  Tiles/PackedTables.cpp
  Tiles/Packing.cpp
  Tiles/RowGroup.cpp
  Tiles/RowReduction.cpp
  Tiles/SerialKernel.cpp
  Tiles/TileDots.cpp
  Tiles/TileEmitter.cpp
  Tiles/TileMemory.cpp
  Tiles/TileRows.cpp
  Tiles/TileValues.cpp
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
