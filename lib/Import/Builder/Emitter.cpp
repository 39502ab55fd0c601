//===- Emitter.cpp - Build qtensor ops for a front end --------------------===//

#include "qtensor/Import/Builder/Emitter.h"

#include "qtensor/Dialect/QTensor/IR/IntegerMarks.h"
#include "qtensor/Import/Builder/SizeEquations.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qtensor;

std::optional<int64_t> Emitter::wrapAxis(int64_t axis, int64_t rank) {
  if (-rank <= axis && axis < rank)
    return axis < 0 ? axis + rank : axis;
  emitError() << "axis " << axis << " is out of range for " << rank << " axes";
  return std::nullopt;
}

std::optional<StaticAxis> Emitter::getStaticAxis(Value input, int64_t dim,
                                                 StringRef verb) {
  std::optional<int64_t> axis =
      input ? wrapAxis(dim, getTensorType(input).getRank()) : std::nullopt;
  if (!axis)
    return std::nullopt;
  Size size = getTensorType(input).getSize(*axis);
  if (size.isStatic())
    return StaticAxis{*axis, size.getStatic()};
  emitError() << "cannot " << verb << " the run-time size " << size;
  return std::nullopt;
}

Ints Emitter::perAxis(const Ints &values, size_t count) {
  return values.size() == 1 ? Ints(count, values.front()) : values;
}

//===----------------------------------------------------------------------===//
// Constants and arithmetic
//===----------------------------------------------------------------------===//

/// Whether `value` is an integer that a grid holds, and f32 does not.
static bool needsCodes(double value) {
  return value == std::trunc(value) && std::abs(value) <= Interval::kLimit &&
         static_cast<float>(value) != value;
}

Value Emitter::constant(const TypedArray &values) {
  Type type = values.getElementType();
  if (!type.isF32() && getByteWidth(type) > 2 &&
      !values.allOf(std::not_fn(needsCodes)) &&
      values.allOf([](double value) { return value == std::trunc(value); }) &&
      values.getMagnitude() <= Interval::kLimit)
    return quantizedConstant(values, EpsAttr::getPerTensor(getContext(), 1));
  if (!getType(getUnnamedAxes(values.getShape())))
    return {};
  return ConstantOp::create(builder, values.convert(builder.getF32Type()));
}

Value Emitter::integers(const TypedArray &array) {
  constexpr auto kHuge = static_cast<double>(kHugeInteger);
  if (array.getMagnitude() < kHuge)
    return constant(array);
  NDArray values = NDArray::widen(array);
  for (double value : values.getValues()) {
    if (std::abs(value) < kHuge)
      continue;
    // Two of one sign would compare equal.
    float &known = hugeIntegers[value > 0];
    if (known != 0 && known != static_cast<float>(value))
      return fail("of the integers that need more than 48 bits, a model may "
                  "have one of each sign");
    known = static_cast<float>(value);
  }
  return constant(values.map(
      [&](double value) { return std::clamp(value, -kHuge, kHuge); }));
}

Value Emitter::number(Size size) {
  auto factor = static_cast<double>(size.getFactor());
  Value product = size.isStatic() || factor != 1 ? scalar(factor) : Value();
  for (Symbol symbol : size.getSymbols()) {
    Value own = symbol.isDerived() ? scalar(0)
                                   : reshape(iota(1, 0, 1, Size(symbol)), {});
    for (Size term : symbol.getTerms())
      own = add(number(term), own);
    if (symbol.getDivisor() != 1)
      own = round(Rounding::Floor, div(own, number(symbol.getDivisor())));
    product = product ? mul(own, product) : own;
  }
  return product;
}

Value Emitter::whereTaken(Value flags) {
  for (Value condition : conditions)
    flags = mul(flags, condition);
  return flags;
}

FailIfOp Emitter::failIf(Value flags, const Twine &message) {
  Value taken = whereTaken(flags);
  return taken
             ? FailIfOp::create(builder, taken, builder.getStringAttr(message))
             : nullptr;
}

Value Emitter::encode(Value input, Type elementType, Interval range) {
  Grid grid = Grid::get(EpsAttr::getPerTensor(getContext(), 1), range);
  return EncodeOp::create(
      builder,
      QTensorType::get(getTensorType(input).getAxes(), elementType, grid),
      input);
}

Value Emitter::dropEps(Value input) {
  return !input || input.getDefiningOp<ConstantOp>() ? input
                                                     : create<DropEpsOp>(input);
}

Value Emitter::cast(Value input, Type type) {
  Value result = round(Rounding::Trunc, input);
  if (result)
    result.getDefiningOp()->setDiscardableAttr(QTensorDialect::kCastAttrName,
                                               TypeAttr::get(type));
  skipMarks();
  return result;
}

void Emitter::markExact() {
  Block *block = builder.getBlock();
  Block::iterator first =
      lastMarked ? ++lastMarked->getIterator() : block->begin();
  // A formula that has left the integers is one of floats.
  if (std::none_of(first, builder.getInsertionPoint(),
                   llvm::IsaPred<DropEpsOp, ApplyOp, PowOp>))
    qtensor::markExact(block, lastMarked, builder.getInsertionPoint());
  skipMarks();
}

void Emitter::skipMarks() {
  Block::iterator position = builder.getInsertionPoint();
  lastMarked = position == builder.getBlock()->begin() ? nullptr : &*--position;
}

Value Emitter::neg(Value input) {
  if (auto known = input ? getConstantArray(input) : std::nullopt)
    return constant(known->map(known->getElementType(), known->size(),
                               [](int64_t, MutableArrayRef<double> values) {
                                 llvm::transform(values, values.begin(),
                                                 std::negate<>());
                               }));
  return mul(input, scalar(-1));
}

Value Emitter::compare(Relation relation, Value lhs, Value rhs) {
  std::array operands{lhs, rhs};
  return alignOperands(operands)
             ? create<CompareOp>(relation, operands[0], operands[1])
             : Value();
}

Value Emitter::select(Value condition, Value ifTrue, Value ifFalse) {
  std::array operands{condition, ifTrue, ifFalse};
  return alignOperands(operands)
             ? create<SelectOp>(operands[0], operands[1], operands[2])
             : Value();
}

Value Emitter::round(Rounding rounding, Value input) {
  return input ? create<RoundOp>(rounding, input) : Value();
}

Value Emitter::apply(Function function, Value input) {
  return input ? create<ApplyOp>(function, input) : Value();
}

Value Emitter::quantize(Value input, QuantizerAttr quantizer) {
  return input && quantizer ? create<QuantizeOp>(input, quantizer) : Value();
}

Value Emitter::clamp(Value input, std::optional<double> min,
                     std::optional<double> max) {
  // PyTorch applies the upper bound last, so it wins if the two cross.
  if (min && max)
    min = std::min(*min, *max);
  if (needsCodes(min.value_or(0)))
    return clamp(maximum(input, scalar(*min)), std::nullopt, max);
  if (needsCodes(max.value_or(0)))
    return minimum(clamp(input, min, std::nullopt), scalar(*max));
  auto toAttr = [&](std::optional<double> bound) {
    return bound ? builder.getF32FloatAttr(static_cast<float>(*bound))
                 : FloatAttr();
  };
  return input ? create<ClampOp>(input, toAttr(min), toAttr(max)) : Value();
}

//===----------------------------------------------------------------------===//
// Run-time sizes
//===----------------------------------------------------------------------===//

Value Emitter::gatherClamped(Value input, Value positions, int64_t axis) {
  if (!input)
    return {};
  int64_t bound = getTensorType(input).getSize(axis).getUpperBound();
  return gather(input, clamp(positions, 0, static_cast<double>(bound - 1)),
                axis);
}

Value Emitter::matchSize(Value input, int64_t axis, Size size) {
  if (!input)
    return {};
  QTensorType type = getTensorType(input);
  if (type.getSize(axis) == size || !sizeEquations ||
      !SizeEquations::canHold(type.getSize(axis), size))
    return input;
  sizeEquations->require(*this, type.getSize(axis), size);
  // Unlike a slice, this is safe at the sizes that the check refuses.
  return gatherClamped(input, iota(type.getRank(), axis, size), axis);
}

void Emitter::matchSizes(MutableArrayRef<Value> operands,
                         std::optional<int64_t> skipped) {
  auto getRank = [](Value value) {
    return value ? getTensorType(value).getRank() : -1;
  };
  if (!llvm::all_equal(llvm::map_range(operands, getRank)) || !operands.front())
    return;
  for (int64_t axis : llvm::seq(getRank(operands.front()))) {
    SmallVector<Size> sizes;
    for (Value operand : operands)
      if (operand && !getTensorType(operand).getSize(axis).isStatic())
        sizes.push_back(getTensorType(operand).getSize(axis));
    if (axis == skipped || llvm::all_equal(sizes))
      continue;
    Size simplest = *std::ranges::min_element(
        sizes, {}, [](Size size) { return size.str().size(); });
    for (Value &operand : operands)
      operand = matchSize(operand, axis, simplest);
  }
}

bool Emitter::alignOperands(MutableArrayRef<Value> operands) {
  if (!TensorBuilder::alignOperands(operands))
    return false;
  matchSizes(operands);
  return !llvm::is_contained(operands, Value());
}

//===----------------------------------------------------------------------===//
// Dims
//===----------------------------------------------------------------------===//

Value Emitter::dim(StringRef name, Size size) {
  if (!getType(Axis{size}))
    return {};
  return DimOp::create(builder, builder.getType<DimType>(), name,
                       builder.getAttr<SizeAttr>(size));
}

Size qtensor::getDimSize(Value dim) {
  return dim.getDefiningOp<DimOp>().getSizeAttr().getValue();
}

Value Emitter::bind(Value input, ValueRange dims, ArrayRef<int64_t> groups) {
  return input ? create<BindOp>(input, dims, groups) : Value();
}

bool qtensor::dependsOn(Value tensor, Value dim) {
  SetVector<Operation *> reached;
  reached.insert(tensor.getDefiningOp());
  for (size_t index = 0; index < reached.size(); ++index) {
    Operation *op = reached[index];
    if (!op)
      continue;
    if (!llvm::is_contained(op->getOperands(), dim))
      for (Value operand : op->getOperands())
        reached.insert(operand.getDefiningOp());
    else if (!isa<OrderOp>(op))
      return true;
  }
  return false;
}

Value Emitter::order(Value input, ValueRange dims, ArrayRef<int64_t> groups) {
  // The result of an op such as `zeros_like` has dims that it does not read.
  for (Value dim : dims) {
    if (!input || dependsOn(input, dim))
      continue;
    SmallVector<Size> sizes = getTensorType(input).getSizes();
    sizes.insert(sizes.begin(), getDimSize(dim));
    Ints first(sizes.size(), 0);
    first.front() = 1;
    input = bind(broadcastTo(input, sizes), dim, first);
  }
  if (!input)
    return {};
  SmallVector<Axis> axes;
  ValueRange rest = dims;
  for (int64_t count : groups) {
    ValueRange group = rest.take_front(count);
    axes.push_back({getProduct(llvm::map_to_vector(group, getDimSize))});
    rest = rest.drop_front(group.size());
  }
  return createFromHint<OrderOp>(axes, input, dims, groups);
}

//===----------------------------------------------------------------------===//
// Loops
//===----------------------------------------------------------------------===//

Emitter Emitter::forBlock(Block *block) const {
  Emitter nested(getLoc(), block, block->end());
  nested.conditions = conditions;
  nested.hugeIntegers = hugeIntegers;
  nested.sizeEquations = sizeEquations;
  return nested;
}

WhileOp Emitter::startLoop(Value condition, ValueRange initial) {
  auto op = WhileOp::create(builder, initial.getTypes(), condition, initial);
  op.getRegion().emplaceBlock().addArguments(
      initial.getTypes(), SmallVector<Location>(initial.size(), getLoc()));
  return op;
}

void Emitter::endLoop(Value condition, ValueRange next) {
  YieldOp::create(builder, condition, next);
}
