target_sources(QTensorCodegen PRIVATE
  AMX.cpp
  Interleaving.cpp
  Lookups.cpp
  PairDots.cpp
  Rounding.cpp
  TileUnit.cpp
  Winograd.cpp
  WinogradPlan.cpp
  X86Targets.cpp)
