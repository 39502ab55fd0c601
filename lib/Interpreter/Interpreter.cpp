//===- Interpreter.cpp - The reference interpreter ------------------------===//

#include "qtensor/Interpreter/Interpreter.h"

#include "qtensor/Dialect/QTensor/IR/LeastSizes.h"
#include "qtensor/Dialect/QTensor/IR/QTensorOps.h"
#include "qtensor/Support/FloatEnvironment.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::qtensor;

/// Checks the shape of input number `position`, and learns its symbols from it.
static llvm::Error bindShape(size_t position, QTensorType type,
                             ArrayRef<int64_t> shape, DictionaryAttr leastSizes,
                             SymbolValues &symbols) {
  std::string reason;
  auto fits = [&](Size size, int64_t actual) {
    Symbol symbol = size.asSymbol();
    if (!symbol)
      return size == actual;
    auto least = leastSizes.getAs<IntegerAttr>(symbol.getName());
    int64_t earlier = symbols.values.try_emplace(symbol, actual).first->second;
    auto refuse = [&](StringRef why, int64_t other) {
      reason = llvm::formatv("; axis '{0}' has size {1}, but {2} {3}",
                             symbol.getName().getValue(), actual, why, other);
      return false;
    };
    if (actual > symbol.getBound())
      return refuse("its bound is", symbol.getBound());
    if (least && actual < least.getInt())
      return refuse("the model needs at least", least.getInt());
    return earlier == actual ||
           refuse("an axis of that name before it has", earlier);
  };
  if (llvm::equal(type.getSizes(), shape, fits))
    return llvm::Error::success();
  return llvm::createStringError(llvm::formatv(
      "input {0} has shape {1}, but the model was compiled for {2}{3}",
      position, formatAxes(getUnnamedAxes(shape)), formatAxes(type.getAxes()),
      reason));
}

namespace {
struct Interpreter {
  /// Returns the operands of the block's terminator, or nothing once stopped.
  SmallVector<NDArray> run(Block &block, SmallVector<NDArray> arguments);
  SmallVector<NDArray> run(WhileOp loop);
  NDArray run(Operation *op);

  SmallVector<NDArray> read(ValueRange tensors) const {
    return llvm::map_to_vector(tensors,
                               [&](Value tensor) { return values.at(tensor); });
  }

  bool stops() { return isStopped = isStopped || (shouldStop && shouldStop()); }

  function_ref<bool()> shouldStop;
  bool isStopped = false;
  SymbolValues symbols;
  DenseMap<Value, NDArray> values;
  /// The message of the first check that has failed.
  std::optional<StringRef> failure;
};
} // namespace

NDArray Interpreter::run(Operation *op) {
  SmallVector<const NDArray *> operands = llvm::map_to_vector(
      op->getOperands(), [&](Value operand) { return &values.at(operand); });
  return cast<EvaluableOpInterface>(op).evaluate(operands, symbols);
}

SmallVector<NDArray> Interpreter::run(WhileOp loop) {
  // The first is the condition.
  SmallVector<NDArray> state = read(loop.getOperands());
  while (!stops()) {
    bool goesOn = state.front().getValues().front() != 0;
    state.erase(state.begin());
    if (!goesOn)
      return state;
    state = run(*loop.getBody(), std::move(state));
  }
  return {};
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
    else if (!isa<FailIfOp>(op))
      results.push_back(run(&op));
    else if (!failure && values.at(op.getOperand(0)).getMagnitude() != 0)
      failure = cast<FailIfOp>(op).getMessage();
    if (stops())
      return {};
    for (Value operand : op.getOperands())
      if (lastUsers.lookup(operand) == &op)
        values.erase(operand);
    for (auto [result, value] : llvm::zip_equal(op.getResults(), results))
      values[result] = std::move(value);
  }
  return read(block.getTerminator()->getOperands());
}

static llvm::Error verifyInterpretable(func::FuncOp function) {
  if (!function.getBody().hasOneBlock() ||
      !llvm::all_of(function.getArgumentTypes(), llvm::IsaPred<QTensorType>))
    return llvm::createStringError(
        "the interpreter needs a function of qtensor tensors, with one block");
  std::string message;
  function.getBody().walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (isa<EvaluableOpInterface, FailIfOp, WhileOp, YieldOp, func::ReturnOp>(
            op))
      return WalkResult::advance();
    message =
        FailIfOp::prefixLine(op->getLoc(), "the interpreter cannot run " +
                                               op->getName().getStringRef());
    return WalkResult::interrupt();
  });
  return message.empty() ? llvm::Error::success()
                         : llvm::createStringError(message);
}

llvm::Expected<SmallVector<NDArray>>
qtensor::interpret(func::FuncOp function, ArrayRef<NDArray> inputs,
                   function_ref<bool()> shouldStop) {
  if (llvm::Error error = verifyInterpretable(function))
    return error;
  if (inputs.size() != function.getNumArguments())
    return llvm::createStringError(
        llvm::formatv("the model takes {0} inputs, but got {1}",
                      function.getNumArguments(), inputs.size()));

  DefaultFloatEnvironment environment;
  Interpreter interpreter;
  interpreter.shouldStop = shouldStop;
  DictionaryAttr leastSizes = getLeastSizes(function);
  for (auto [position, argument, input] :
       llvm::enumerate(function.getArguments(), inputs))
    if (llvm::Error error =
            bindShape(position, getTensorType(argument), input.getShape(),
                      leastSizes, interpreter.symbols))
      return error;
  SmallVector<NDArray> results =
      interpreter.run(function.front(), SmallVector<NDArray>(inputs));
  if (interpreter.isStopped)
    return llvm::createStringError("the run was interrupted");
  if (interpreter.failure)
    return llvm::createStringError(*interpreter.failure);
  return results;
}
