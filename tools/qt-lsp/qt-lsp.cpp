//===- qt-lsp.cpp - A language server for qtensor's MLIR ------------------===//

#include "../common/Version.h"
#include "qtensor/Compiler/Upstream.h"

#include "mlir/Tools/mlir-lsp-server/MlirLspServerMain.h"

int main(int argc, char **argv) {
  mlir::DialectRegistry registry;
  mlir::qtensor::registerEveryDialect(registry);
  mlir::qtensor::registerVersionPrinter();
  return mlir::failed(mlir::MlirLspServerMain(argc, argv, registry));
}
