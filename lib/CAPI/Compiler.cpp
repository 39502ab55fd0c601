//===- Compiler.cpp - qtensor's pipelines, for MLIR's C API ---------------===//

#include "qtensor-c/Compiler.h"

#include "qtensor/Compiler/Compiler.h"

#include "mlir/CAPI/IR.h"
#include "mlir/CAPI/Support.h"
#include "mlir/IR/Verifier.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace mlir::qtensor;

void qtensorRegisterDialects(MlirDialectRegistry registry) {
  registerDialects(*unwrap(registry));
}

void qtensorRegisterPasses() { registerPassesAndPipelines(); }

MlirLogicalResult qtensorCompile(MlirModule module,
                                 QTensorCompileOptions options,
                                 MlirStringCallback write, void *userData) {
  CompileOptions own;
  own.frontEnd = {options.strict, options.integerRequantize
                                      ? Requantize::Integer
                                      : Requantize::Float};
  if (options.targets.length != 0) {
    own.targets.clear();
    for (StringRef target : llvm::split(unwrap(options.targets), ','))
      own.targets.push_back(target.trim().str());
  }

  OwningOpRef<ModuleOp> copy = unwrap(module).clone();
  DialectRegistry registry;
  registerDialects(registry);
  copy->getContext()->appendDialectRegistry(registry);
  if (failed(verify(*copy)))
    return mlirLogicalResultFailure();
  FailureOr<std::string> file = compile(*copy, own);
  if (succeeded(file))
    write(wrap(*file), userData);
  return wrap(LogicalResult(file));
}
