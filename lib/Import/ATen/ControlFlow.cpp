//===- ControlFlow.cpp - Import branches and loops on tensor values -------===//

#include "Aliases.h"
#include "Converter.h"
#include "qtensor/Dialect/QTensor/IR/IntegerMarks.h"
#include "qtensor/Import/Importer.h"

using namespace mlir;
using namespace mlir::qtensor;
using namespace mlir::qtensor::aten;

Value Importer::getCondition(const Argument &condition, Location loc) {
  Argument flag = convert({"aten::Bool", {condition}, loc});
  const auto *tensor = flag.getIf<TensorRef>();
  // After an error any condition will do.
  return tensor ? (*tensor)->value : getEmitter(loc).scalar(0);
}

/// Whether `argument` can be held in a tensor.
static bool isNumeric(const Argument &argument) {
  return argument.getIf<TensorRef>() || argument.getIf<Constant>() ||
         argument.getIf<bool>() || argument.getIf<int64_t>() ||
         argument.getIf<double>();
}

/// Notes that `result` may be any of `candidates`, and not a copy.
static void mayBeOneOf(const Argument &result, ArrayRef<Argument> candidates) {
  result.forEachTensor([&](const TensorRef &tensor) {
    tensor->memory->isRowMajor = false;
    for (const Argument &candidate : candidates)
      candidate.forEachTensor(
          [&](const TensorRef &other) { Aliases::mayShare(*tensor, *other); });
  });
}

/// Checks that one variable can hold `first` and `second`, and gives its dtype.
static std::optional<Dtype> unify(Emitter &e, Typed first, Typed second,
                                  StringRef where) {
  QTensorType lhs = getTensorType(first.value),
              rhs = getTensorType(second.value);
  if (lhs.getSizes() != rhs.getSizes()) {
    e.emitError() << "a tensor must have one shape " << where << ", but has "
                  << lhs.getAxes() << " and " << rhs.getAxes();
    return std::nullopt;
  }
  if (first.dtype == second.dtype && !isQuantized(first.dtype))
    return first.dtype;
  e.emitError() << "a tensor must have one dtype, and not a quantized one, "
                << where << "; convert or dequantize it";
  return std::nullopt;
}

//===----------------------------------------------------------------------===//
// Branches
//===----------------------------------------------------------------------===//

void Importer::enterBranch(const Argument &condition, bool side, Location loc) {
  Value flag = getCondition(condition, loc);
  Emitter emitter = getEmitter(loc);
  aliases->enterScope(side ? flag : (1 - Real{&emitter, flag}).value);
}

void Importer::leaveBranch() { aliases->leaveScope(); }

static bool isSame(const Argument &lhs, const Argument &rhs) {
  return lhs.index() == rhs.index() &&
         std::visit(
             [&]<typename T>(const T &value) {
               if constexpr (std::equality_comparable<T>)
                 return value == std::get<T>(rhs);
               return std::is_same_v<T, Opaque>;
             },
             static_cast<const Argument::variant &>(lhs));
}

Argument Importer::join(const Argument &condition, const Argument &ifTrue,
                        const Argument &ifFalse, Location loc) {
  if (failed(prepareToRead(ifTrue, loc)) || failed(prepareToRead(ifFalse, loc)))
    return Poison();
  if (isSame(ifTrue, ifFalse))
    return ifTrue;

  const auto *first = ifTrue.getIf<Sequence>(),
             *second = ifFalse.getIf<Sequence>();
  if (first && second && first->keys == second->keys &&
      first->elements.size() == second->elements.size()) {
    Sequence joined = *first;
    for (auto [own, other] : llvm::zip_equal(joined.elements, second->elements))
      own = join(condition, own, other, loc);
    return joined;
  }

  Emitter emitter = getEmitter(loc);
  Typed lhs, rhs;
  if (!isNumeric(ifTrue) || !isNumeric(ifFalse) ||
      !unpack(emitter, ifTrue, lhs) || !unpack(emitter, ifFalse, rhs)) {
    emitError(loc) << "a branch on a tensor's values cannot choose between "
                   << ifTrue.describe() << " and " << ifFalse.describe();
    return Poison();
  }
  std::optional<Dtype> dtype = unify(
      emitter, lhs, rhs, "on both sides of a branch on a tensor's values");
  if (!dtype)
    return record(Poison());
  Value flag = getCondition(condition, loc);
  Argument result =
      record(pack(Typed{emitter.select(flag, lhs.value, rhs.value), *dtype}));
  mayBeOneOf(result, {ifTrue, ifFalse});
  return result;
}

//===----------------------------------------------------------------------===//
// Loops
//===----------------------------------------------------------------------===//

std::vector<Argument> Importer::enterLoop(const Argument &condition,
                                          ArrayRef<Argument> carried,
                                          Location loc) {
  Emitter emitter = getEmitter(loc);
  // A loop on the side that is not taken might never end.
  Value flag = emitter.whereTaken(getCondition(condition, loc));
  SmallVector<Typed> initial;
  for (const Argument &argument : carried) {
    Typed &tensor = initial.emplace_back();
    if (succeeded(prepareToRead(argument, loc)) &&
        !(isNumeric(argument) && unpack(emitter, argument, tensor)))
      emitError(loc)
          << "a loop on a tensor's values can only change tensors and "
             "numbers, but this one changes "
          << argument.describe();
  }
  WhileOp op =
      emitter.startLoop(flag, llvm::map_to_vector(initial, [&](Typed tensor) {
                          return tensor.value ? tensor.value : flag;
                        }));

  aliases->enterScope(/*condition=*/{});
  Loop &loop = loops.emplace_back(op, carried.vec());
  for (auto [tensor, first, argument] :
       llvm::zip_equal(initial, carried, op.getBody()->getArguments())) {
    loop.carried.push_back(
        tensor.value ? record(pack(Typed{argument, tensor.dtype})) : Poison());
    mayBeOneOf(loop.carried.back(), first);
  }
  return loop.carried;
}

std::vector<Argument> Importer::leaveLoop(const Argument &condition,
                                          ArrayRef<Argument> carried,
                                          Location loc) {
  Emitter emitter = getEmitter(loc);
  Value flag = getCondition(condition, loc);
  auto op = cast<WhileOp>(loops.back().op);
  SmallVector<Value> next(op.getBody()->getArguments());
  SmallVector<std::optional<Dtype>> dtypes;
  for (auto [argument, before, value] :
       llvm::zip_equal(carried, loops.back().carried, next)) {
    std::optional<Dtype> &dtype = dtypes.emplace_back();
    if (before.getIf<Poison>() || failed(prepareToRead(argument, loc)))
      continue;
    Typed tensor;
    if (!isNumeric(argument) || !unpack(emitter, argument, tensor))
      emitter.fail("a loop on a tensor's values cannot carry " +
                   argument.describe());
    else
      dtype = unify(emitter, {value, (*before.getIf<TensorRef>())->dtype},
                    tensor, "in every round of a loop on a tensor's values");
    numErrors += !dtype;
    value = dtype ? tensor.value : value;
  }
  // A variable that the body writes to must have its memory to itself next
  // time.
  for (auto [before, argument] :
       llvm::zip_equal(loops.back().carried, carried)) {
    const auto *own = before.getIf<TensorRef>(),
               *after = argument.getIf<TensorRef>();
    if (!own || !after || !(*own)->memory->lastWrite)
      continue;
    auto sharesMemory = [&](const Argument &other) {
      return other.getIf<TensorRef>() &&
             (*other.getIf<TensorRef>())->memory == (*after)->memory;
    };
    if (aliases->isFromOutside(**after) ||
        llvm::count_if(carried, sharesMemory) > 1)
      emitError(loc)
          << "this loop writes to a tensor that it then shares with another "
             "variable; use the out-of-place op";
  }
  emitter.endLoop(flag, next);
  Ints ends;
  for (std::optional<Dtype> dtype : dtypes) {
    Interval range = dtype ? getRange(*dtype).value_or(Interval()) : Interval();
    ends.append({range.low, range.high});
  }
  op->setDiscardableAttr(QTensorDialect::kCarriedRangesAttrName,
                         DenseI64ArrayAttr::get(op.getContext(), ends));
  aliases->leaveScope();

  std::vector<Argument> results;
  for (auto [result, dtype, first, last] : llvm::zip_equal(
           op.getResults(), dtypes, loops.back().initial, carried)) {
    results.push_back(dtype ? record(pack(Typed{result, *dtype})) : Poison());
    mayBeOneOf(results.back(), {first, last});
  }
  loops.pop_back();
  return results;
}
