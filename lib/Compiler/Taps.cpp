//===- Taps.cpp - Make a model return its inner values --------------------===//

#include "qtensor/Compiler/Taps.h"

#include "qtensor/Dialect/QTensor/IR/QTensorOps.h"
#include "qtensor/Dialect/QTensor/Transforms/FunctionScope.h"

using namespace mlir;
using namespace mlir::qtensor;

static SmallVector<Value> getValues(func::FuncOp function) {
  SmallVector<Value> values;
  llvm::append_range(values, function.getArguments());
  for (Operation &op : function.front())
    llvm::append_range(values, op.getResults());
  return values;
}

static ValueInfo describe(Operation *op,
                          const DenseMap<Value, size_t> &numbers) {
  ValueInfo info;
  info.op = op->getName().stripDialect().str();
  if (auto name = op->getLoc()->findInstanceOf<NameLoc>())
    info.module = name.getName().str();
  for (Value operand : op->getOperands())
    info.operands.push_back(numbers.lookup(operand));
  if (auto quantize = dyn_cast<QuantizeOp>(op))
    if (Grid grid = quantize.getQuantizer().getGrid()) {
      info.step = grid.eps.getPerTensorStep();
      info.low = grid.range.low;
      info.high = grid.range.high;
    }
  return info;
}

std::vector<ValueInfo> qtensor::listValues(func::FuncOp function) {
  std::vector<ValueInfo> infos;
  DenseMap<Value, size_t> numbers;
  for (Value value : getValues(function)) {
    numbers[value] = infos.size();
    if (Operation *op = value.getDefiningOp())
      infos.push_back(describe(op, numbers));
    else
      infos.emplace_back().op = "input";
  }
  infos.push_back(describe(function.front().getTerminator(), numbers));
  return infos;
}

LogicalResult qtensor::addTaps(func::FuncOp function,
                               ArrayRef<size_t> numbers) {
  SmallVector<Value> values = getValues(function);
  auto terminator = cast<func::ReturnOp>(function.front().getTerminator());
  auto none = DictionaryAttr::get(function.getContext());
  SmallVector<DictionaryAttr> attrs;
  function.getAllResultAttrs(attrs);
  for (size_t number : numbers) {
    if (number >= values.size())
      return emitError(function.getLoc()) << "there is no value " << number;
    terminator.getOperandsMutable().append(values[number]);
    attrs.push_back(none);
  }
  refreshSignature(function);
  function.setAllResultAttrs(attrs);
  function->removeDiscardableAttr(kResultTreeAttrName);
  return success();
}
