//===- qt-opt.cpp - Run qtensor's passes on MLIR --------------------------===//

#include "qtensor/Compiler/Pipelines.h"

#include "mlir/Tools/mlir-opt/MlirOptMain.h"

int main(int argc, char **argv) {
  mlir::DialectRegistry registry;
  mlir::qtensor::registerDialects(registry);
  mlir::qtensor::registerPassesAndPipelines();
  return mlir::asMainReturnCode(
      mlir::MlirOptMain(argc, argv, "qtensor optimizer\n", registry));
}
