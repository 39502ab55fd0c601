//===- Instructions.cpp - Patterns that select instructions ---------------===//

#include "Instructions.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

using namespace mlir;
using namespace mlir::qtensor;

Value qtensor::callIntrinsic(ImplicitLocOpBuilder &b, StringRef name, Type type,
                             ValueRange operands) {
  return LLVM::CallIntrinsicOp::create(b, type, b.getStringAttr(name), operands)
      .getResult(0);
}
