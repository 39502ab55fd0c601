//===- Plugin.cpp - qtensor's dialects and passes, for mlir-opt -----------===//

#include "qtensor/Compiler/Pipelines.h"

#include "mlir/Tools/Plugins/DialectPlugin.h"
#include "mlir/Tools/Plugins/PassPlugin.h"
#include "llvm/Config/llvm-config.h"

using namespace mlir;

extern "C" LLVM_ATTRIBUTE_VISIBILITY_DEFAULT DialectPluginLibraryInfo
mlirGetDialectPluginInfo() {
  return {
      MLIR_PLUGIN_API_VERSION, "qtensor", LLVM_VERSION_STRING,
      [](DialectRegistry *registry) { qtensor::registerDialects(*registry); }};
}

extern "C" LLVM_ATTRIBUTE_VISIBILITY_DEFAULT PassPluginLibraryInfo
mlirGetPassPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "qtensor", LLVM_VERSION_STRING,
          qtensor::registerPassesAndPipelines};
}
