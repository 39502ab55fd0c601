//===- Interpreter.cpp - The reference interpreter ------------------------===//

#include "qtensor/Interpreter/Interpreter.h"

#include "Ops.h"
#include "qtensor/Dialect/QTensor/IR/QTensorOps.h"
#include "qtensor/Support/FloatEnvironment.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::qtensor;

using SymbolValues = DenseMap<SymbolAttr, int64_t>;

/// Checks the shape of input number `position`, and learns its symbols from it.
static llvm::Error bindShape(size_t position, QTensorType type,
                             ArrayRef<int64_t> shape, SymbolValues &symbols) {
  auto fits = [&](Size size, int64_t actual) {
    SymbolAttr symbol = size.asSymbol();
    if (!symbol)
      return size == actual;
    return actual <= symbol.getBound() &&
           symbols.try_emplace(symbol, actual).first->second == actual;
  };
  if (llvm::equal(type.getSizes(), shape, fits))
    return llvm::Error::success();
  return llvm::createStringError(llvm::formatv(
      "input {0} has shape {1}, but the model was compiled for {2}", position,
      formatAxes(getUnnamedAxes(shape)), formatAxes(type.getAxes())));
}

llvm::Expected<SmallVector<NDArray>>
qtensor::interpret(func::FuncOp function, ArrayRef<NDArray> inputs) {
  if (inputs.size() != function.getNumArguments())
    return llvm::createStringError(
        llvm::formatv("the model takes {0} inputs, but got {1}",
                      function.getNumArguments(), inputs.size()));

  DefaultFloatEnvironment environment;
  SymbolValues symbols;
  DenseMap<Value, NDArray> values;
  for (auto [position, argument, input] :
       llvm::enumerate(function.getArguments(), inputs)) {
    if (llvm::Error error = bindShape(position, getTensorType(argument),
                                      input.getShape(), symbols))
      return error;
    values[argument] = input;
  }

  Block &body = function.front();
  DenseMap<Value, Operation *> lastUsers;
  for (Operation &op : body)
    for (Value operand : op.getOperands())
      lastUsers[operand] = &op;

  for (Operation &op : body.without_terminator()) {
    SmallVector<const NDArray *> operands = llvm::map_to_vector(
        op.getOperands(), [&](Value operand) { return &values.at(operand); });
    SmallVector<int64_t> shape;
    for (Size size : getTensorType(op.getResult(0)).getSizes())
      shape.push_back(size.evaluate(
          [&](SymbolAttr symbol) { return symbols.lookup(symbol); }));
    NDArray result = evaluateOp(&op, operands, shape);
    for (Value operand : op.getOperands())
      if (lastUsers.lookup(operand) == &op)
        values.erase(operand);
    values[op.getResult(0)] = std::move(result);
  }

  SmallVector<NDArray> results;
  for (Value result : body.getTerminator()->getOperands())
    results.push_back(values.at(result));
  return results;
}
