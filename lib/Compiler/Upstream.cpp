//===- Upstream.cpp - All of MLIR, for tools that run any pass ------------===//

#include "qtensor/Compiler/Upstream.h"

#include "qtensor/Compiler/Pipelines.h"

#include "mlir/InitAllDialects.h"
#include "mlir/InitAllExtensions.h"
#include "mlir/InitAllPasses.h"
#include "mlir/Target/LLVMIR/Dialect/All.h"

using namespace mlir;

void qtensor::registerEveryDialect(DialectRegistry &registry) {
  registerAllDialects(registry);
  registerAllExtensions(registry);
  registerAllGPUToLLVMIRTranslations(registry);
  registerDialects(registry);
}

void qtensor::registerEveryPass() {
  registerAllPasses();
  registerPassesAndPipelines();
}
