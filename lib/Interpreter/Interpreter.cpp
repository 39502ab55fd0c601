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

namespace {
struct Interpreter {
  /// Returns the operands of the block's terminator.
  SmallVector<NDArray> run(Block &block, SmallVector<NDArray> arguments);
  SmallVector<NDArray> run(WhileOp loop);
  NDArray run(Operation *op);

  SmallVector<NDArray> read(ValueRange tensors) const {
    return llvm::map_to_vector(tensors,
                               [&](Value tensor) { return values.at(tensor); });
  }

  SymbolValues symbols;
  DenseMap<Value, NDArray> values;
};
} // namespace

NDArray Interpreter::run(Operation *op) {
  SmallVector<const NDArray *> operands = llvm::map_to_vector(
      op->getOperands(), [&](Value operand) { return &values.at(operand); });
  SmallVector<int64_t> shape;
  for (Size size : getTensorType(op->getResult(0)).getSizes())
    shape.push_back(size.evaluate(
        [&](SymbolAttr symbol) { return symbols.lookup(symbol); }));
  return evaluateOp(op, operands, shape);
}

SmallVector<NDArray> Interpreter::run(WhileOp loop) {
  // The first is the condition.
  SmallVector<NDArray> state = read(loop.getOperands());
  while (true) {
    bool goesOn = state.front().getValues().front() != 0;
    state.erase(state.begin());
    if (!goesOn)
      return state;
    state = run(*loop.getBody(), std::move(state));
  }
}

SmallVector<NDArray> Interpreter::run(Block &block,
                                      SmallVector<NDArray> arguments) {
  // A tensor of this block is freed after the last op that reads it.
  DenseMap<Value, Operation *> lastUsers;
  for (Operation &op : block)
    op.walk([&](Operation *user) {
      for (Value operand : user->getOperands())
        if (operand.getParentBlock() == &block)
          lastUsers[operand] = &op;
    });

  for (auto [argument, value] :
       llvm::zip_equal(block.getArguments(), arguments))
    values[argument] = std::move(value);
  for (Operation &op : block.without_terminator()) {
    SmallVector<NDArray> results;
    if (auto loop = dyn_cast<WhileOp>(op))
      results = run(loop);
    else
      results.push_back(run(&op));
    for (Value operand : op.getOperands())
      if (lastUsers.lookup(operand) == &op)
        values.erase(operand);
    for (auto [result, value] : llvm::zip_equal(op.getResults(), results))
      values[result] = std::move(value);
  }
  return read(block.getTerminator()->getOperands());
}

llvm::Expected<SmallVector<NDArray>>
qtensor::interpret(func::FuncOp function, ArrayRef<NDArray> inputs) {
  if (inputs.size() != function.getNumArguments())
    return llvm::createStringError(
        llvm::formatv("the model takes {0} inputs, but got {1}",
                      function.getNumArguments(), inputs.size()));

  DefaultFloatEnvironment environment;
  Interpreter interpreter;
  for (auto [position, argument, input] :
       llvm::enumerate(function.getArguments(), inputs))
    if (llvm::Error error = bindShape(position, getTensorType(argument),
                                      input.getShape(), interpreter.symbols))
      return error;
  return interpreter.run(function.front(), SmallVector<NDArray>(inputs));
}
