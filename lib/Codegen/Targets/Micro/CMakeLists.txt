target_sources(QTensorCodegen PRIVATE
  CTarget.cpp
  ConvertToEmitC.cpp
  ConvertToLLVM.cpp
  CoreTargets.cpp
  GenerateKernels.cpp
  MicroTarget.cpp
  MicroTile.cpp
  NestEmitter.cpp
  ObjectTarget.cpp
  Overlap.cpp
  PlanStaticArena.cpp
  ScheduleToFunc.cpp
  Stream.cpp)
