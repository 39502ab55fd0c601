//===- ModelLimits.cpp - Refuse a model that is too large -----------------===//

#include "ModelLimits.h"

#include "qtensor/Support/Limits.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

/// Drops the rest of a string literal, after its opening quote.
static StringRef skipString(StringRef text) {
  while (true) {
    text = text.substr(text.find_first_of("\"\\"));
    if (!text.consume_front("\\"))
      return text.substr(1);
    text = text.substr(1);
  }
}

LogicalResult qtensor::verifyBrackets(StringRef text, StringRef name,
                                      MLIRContext &context) {
  int64_t depth = 0;
  for (StringRef rest = text; !rest.empty();) {
    if (rest.consume_front("\"")) {
      rest = skipString(rest);
    } else if (rest.consume_front("//")) {
      rest = rest.substr(rest.find('\n'));
    } else if (!rest.consume_front("->")) {
      depth += StringRef("([{<").contains(rest.front());
      depth -= depth > 0 && StringRef(")]}>").contains(rest.front());
      rest = rest.drop_front();
    }
    if (depth > qtlimits::kMaxBrackets) {
      unsigned line = text.drop_back(rest.size()).count('\n') + 1;
      return emitError(FileLineColLoc::get(&context, name, line, 0))
             << "brackets may nest at most " << qtlimits::kMaxBrackets
             << " deep";
    }
  }
  return success();
}

static int64_t countEnclosingRegions(Operation *op) {
  Operation *parent = op->getParentOp();
  return !parent || isa<func::FuncOp>(parent)
             ? 0
             : countEnclosingRegions(parent) + 1;
}

/// A splat is short in a file, but the compiler holds each element in memory.
static LogicalResult verifyConstantSize(Operation *op) {
  constexpr int64_t kMaxConstantElements = int64_t{1} << 30;
  ElementsAttr value;
  if (!matchPattern(op, m_Constant(&value)))
    return success();
  uint64_t count = 1;
  for (uint64_t size : value.getShapedType().getShape())
    count = llvm::SaturatingMultiply(count, size);
  if (count > kMaxConstantElements)
    return emitError(op->getLoc()) << "a constant may have at most "
                                   << kMaxConstantElements << " elements";
  return success();
}

LogicalResult qtensor::verifyOpLimits(ModuleOp module) {
  int64_t numOps = 0;
  WalkResult walked =
      module.walk<WalkOrder::PreOrder>([&](Operation *op) -> WalkResult {
        if (++numOps > qtlimits::kMaxOps)
          return emitError(op->getLoc())
                 << "a model may have at most " << qtlimits::kMaxOps << " ops";
        if (countEnclosingRegions(op) > qtlimits::kMaxNesting)
          return emitError(op->getParentOp()->getLoc())
                 << "loops may nest at most " << qtlimits::kMaxNesting
                 << " deep";
        if (failed(verifyConstantSize(op)))
          return WalkResult::interrupt();
        // Their bodies are scalar code.
        return isa<linalg::LinalgOp, tensor::PadOp>(op) ? WalkResult::skip()
                                                        : WalkResult::advance();
      });
  return failure(walked.wasInterrupted());
}
