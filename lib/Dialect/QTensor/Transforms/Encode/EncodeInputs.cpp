//===- EncodeInputs.cpp - Take codes in place of floats -------------------===//
//
// If a float matters only through the code that one quantizer gives it, then
// any value with that code can stand for it. So the argument becomes codes,
// and the body stays as it is.
//
//===----------------------------------------------------------------------===//

#include "../Integerize/Rescaler.h"
#include "../MonotonicOp.h"
#include "Normalization.h"
#include "qtensor/Dialect/QTensor/Transforms/FunctionScope.h"
#include "qtensor/Dialect/QTensor/Transforms/Passes.h"
#include "qtensor/Support/States.h"

namespace mlir::qtensor {
#define GEN_PASS_DEF_ENCODEINPUTSPASS
#include "qtensor/Dialect/QTensor/Transforms/Passes.h.inc"
} // namespace mlir::qtensor

using namespace mlir;
using namespace mlir::qtensor;

namespace {
/// The function `x * scale + shift`, whose scale is positive.
struct Line {
  double scale = 1;
  double shift = 0;

  Line then(Line next) const {
    return {scale * next.scale, shift * next.scale + next.shift};
  }
  Line invert() const { return {1 / scale, -shift / scale}; }
  bool operator==(const Line &) const = default;
};

/// How a float gets its code: `quantizer` rounds what `line` gives.
struct Encoding {
  QuantizerAttr quantizer;
  Line line;

  bool operator==(const Encoding &) const = default;
};

/// The arguments that read a state, and the results that give its next value.
struct StateUses {
  SmallVector<BlockArgument> reads;
  SmallVector<OpOperand *> writes;

  Value getAny() const {
    return reads.empty() ? writes.front()->get() : Value(reads.front());
  }
};
using States = llvm::MapVector<StringAttr, StateUses>;

/// Looks for the one encoding that loses nothing of a tensor.
class EncodingFinder {
public:
  explicit EncodingFinder(const States &states) : states(states) {}

  /// Whether all ways from `value` end in one quantizer.
  bool followReaders(Value value, Line line = {});
  /// Whether all elements of `value` come from one quantizer, or from `state`.
  bool followWriters(Value value, StringAttr state, Line line = {});

  std::optional<Encoding> found;
  /// The op at which a search among readers has failed.
  Operation *obstacle = nullptr;

private:
  bool agreesWith(Encoding encoding);
  bool followReader(OpOperand &use, Line line);

  const States &states;
  DenseMap<Value, Line> visited;
};
} // namespace

/// Returns what `op` does to its one variable operand, if that is a line.
static std::optional<Line> matchLine(Operation *op) {
  if (isa<DropEpsOp>(op))
    return Line();
  std::optional<MonotonicOp> link = MonotonicOp::match(op);
  std::optional<double> number =
      link && link->constant && hasAnyTrait<IsArithmetic>(op)
          ? link->constant->getSplatValue()
          : std::nullopt;
  if (!number || (*number == 0 && !isa<AddOp>(op)))
    return std::nullopt;
  if (isa<AddOp>(op))
    return Line{1, *number};
  return Line{isa<MulOp>(op) ? *number : 1 / *number};
}

bool EncodingFinder::agreesWith(Encoding encoding) {
  found = found.value_or(encoding);
  return !encoding.quantizer.getAxis() &&
         encoding.quantizer.getRounding() != Rounding::Trunc &&
         *found == encoding;
}

bool EncodingFinder::followReader(OpOperand &use, Line line) {
  Operation *op = use.getOwner();
  if (auto quantize = dyn_cast<QuantizeOp>(op))
    return agreesWith({quantize.getQuantizer(), line});
  if (auto end = dyn_cast<func::ReturnOp>(op)) {
    StringAttr state =
        getStateWritten(end.getParentOp(), use.getOperandNumber());
    return states.contains(state) &&
           llvm::all_of(states.find(state)->second.reads,
                        [&](Value read) { return followReaders(read, line); });
  }
  if (std::optional<Line> own = matchLine(op))
    return followReaders(op->getResult(0), line.then(*own));
  return (isCopied(use) || isa<ClampOp>(op)) &&
         followReaders(op->getResult(0), line);
}

bool EncodingFinder::followReaders(Value value, Line line) {
  if (auto [earlier, isNew] = visited.try_emplace(value, line); !isNew)
    return earlier->second == line;
  return llvm::all_of(value.getUses(), [&](OpOperand &use) {
    if (followReader(use, line))
      return true;
    obstacle = obstacle ? obstacle : use.getOwner();
    return false;
  });
}

bool EncodingFinder::followWriters(Value value, StringAttr state, Line line) {
  if (auto [earlier, isNew] = visited.try_emplace(value, line); !isNew)
    return earlier->second == line;
  Operation *op = value.getDefiningOp();
  if (!op)
    return line == Line() &&
           llvm::is_contained(states.find(state)->second.reads, value);
  if (auto quantize = dyn_cast<QuantizeOp>(op)) {
    // Its values lie on its grid, so the nearest code is their own.
    QuantizerAttr own = quantize.getQuantizer();
    return agreesWith(
        {QuantizerAttr::get(op->getContext(), own.getFormula(), own.getAxis(),
                            own.getScales(), own.getZeroPoints(),
                            own.getMinCode(), own.getMaxCode(),
                            Rounding::NearestEven),
         line.invert()});
  }
  if (std::optional<Line> own = matchLine(op))
    return followWriters(MonotonicOp::match(op)->getInput(), state,
                         own->then(line));
  MutableArrayRef<OpOperand> copied = getCopiedOperands(op);
  return !copied.empty() && llvm::all_of(copied, [&](OpOperand &use) {
    return followWriters(use.get(), state, line);
  });
}

//===----------------------------------------------------------------------===//
// Retyping
//===----------------------------------------------------------------------===//

static Storage getStorage(Encoding encoding) {
  return Storage::forCaller(encoding.quantizer.getContext(),
                            encoding.quantizer.getGrid());
}

/// Returns the grid of the values that stand for each code, and what is left of
/// their offset once the zero point has taken its share.
static std::pair<Grid, double> getStandIns(Encoding encoding) {
  QuantizerAttr quantizer = encoding.quantizer;
  Grid own = quantizer.getGrid();
  double step = *own.eps.getPerTensorStep();
  // Each is in the middle of the values that have its code, but for a hair. So
  // a whole number of steps is no tie for a caller who looks for the nearest.
  constexpr double kNearlyHalf = 0.5 - 0x1p-20;
  double steps = -encoding.line.shift / step;
  steps += quantizer.getRounding() == Rounding::Floor ? kNearlyHalf : 0;
  steps -= quantizer.getRounding() == Rounding::Ceil ? kNearlyHalf : 0;
  Interval withZero = own.range.hull({});
  int64_t whole = std::llrint(
      std::clamp<double>(std::nearbyint(steps), -withZero.high, -withZero.low));
  double rest = steps - static_cast<double>(whole);
  step /= encoding.line.scale;
  return {Grid::get(EpsAttr::getPerTensor(quantizer.getContext(), step),
                    own.range.shiftBy(whole),
                    getStorage(encoding).zeroPoint - whole),
          std::abs(rest) < kRoundingTolerance ? 0 : rest * step};
}

static Value emitLine(ImplicitLocOpBuilder &builder, Value value, Line line) {
  auto type =
      QTensorType::get(getTensorType(value).getAxes(), builder.getF32Type());
  auto emitNumber = [&](double number) -> Value {
    return ConstantOp::create(builder, NDArray::scalar(type.getRank(), number),
                              builder.getF32Type(), Grid::none());
  };
  if (line.scale != 1)
    value = MulOp::create(builder, type, value, emitNumber(line.scale));
  if (line.shift != 0)
    value = AddOp::create(builder, type, value, emitNumber(line.shift));
  return value;
}

static void encodeArgument(BlockArgument argument, Type storage, Grid grid,
                           double offset) {
  ArrayRef<Axis> axes = getTensorType(argument).getAxes();
  SmallVector<OpOperand *> uses(llvm::make_pointer_range(argument.getUses()));
  argument.setType(QTensorType::get(axes, storage, grid));
  Operation *first = &argument.getOwner()->front();
  ImplicitLocOpBuilder builder(argument.getLoc(), first);
  Value reals = DequantizeOp::create(
      builder, QTensorType::get(axes, builder.getF32Type()), argument);
  reals = emitLine(builder, reals, {1, offset});
  for (OpOperand *use : uses)
    use->set(reals);
}

/// Returns the offset of the values that stand for its codes.
static double encodeArgument(BlockArgument argument, Encoding encoding) {
  auto [grid, offset] = getStandIns(encoding);
  encodeArgument(argument, getStorage(encoding).elementType, grid, offset);
  return offset;
}

static void encodeResult(OpOperand &result, Encoding encoding) {
  ImplicitLocOpBuilder builder(result.get().getLoc(), result.getOwner());
  ArrayRef<Axis> axes = getTensorType(result.get()).getAxes();
  Storage storage = getStorage(encoding);
  Value codes = QuantizeOp::create(
      builder, storage.getType(axes, encoding.quantizer.getGrid()),
      emitLine(builder, result.get(), encoding.line), encoding.quantizer);
  result.set(builder.createOrFold<ReinterpretOp>(
      QTensorType::get(axes, storage.elementType, getStandIns(encoding).first),
      codes));
}

static bool isFloatTensor(Value value) {
  auto type = dyn_cast<QTensorType>(value.getType());
  return type && type.getElementType().isF32();
}

static LogicalResult refuseFloat(const Twine &what, Location loc,
                                 Operation *obstacle) {
  return emitError(obstacle ? obstacle->getLoc() : loc)
         << what
         << " must be integer codes, but is used here as a float; put a "
            "quantizer on it. All of its quantizers must have one scale and "
            "zero point, and only moves and arithmetic with constants may come "
            "first";
}

//===----------------------------------------------------------------------===//
// States
//===----------------------------------------------------------------------===//

static func::FuncOp getEntry(Value value) {
  return cast<func::FuncOp>(value.getParentBlock()->getParentOp());
}

static NDArray getInitialValue(const StateUses &state) {
  ElementsAttr given;
  auto keepFirst = [&](ElementsAttr own) { given = given ? given : own; };
  for (BlockArgument read : state.reads)
    keepFirst(getEntry(read).getArgAttrOfType<ElementsAttr>(
        read.getArgNumber(), kInitialValueAttrName));
  for (OpOperand *write : state.writes)
    keepFirst(getEntry(write->get())
                  .getResultAttrOfType<ElementsAttr>(write->getOperandNumber(),
                                                     kInitialValueAttrName));
  return given ? NDArray::fromAttr(given)
               : NDArray(getTensorType(state.getAny()).getShape());
}

static NDArray applyLine(const NDArray &values, Line line) {
  return values.map([&](double x) { return x * line.scale + line.shift; });
}

/// Whether a code stands for each of `values`, and not just for one near it.
static bool isOnGrid(const NDArray &values, Encoding encoding) {
  NDArray seen = applyLine(values, encoding.line);
  NDArray steps =
      seen / encoding.quantizer.getGrid().eps.getSteps(seen.getRank());
  return (steps - encoding.quantizer.quantize(seen)).getMagnitude() <
         kRoundingTolerance;
}

static FailureOr<Encoding> findEncoding(StringAttr name, const States &states) {
  const StateUses &state = states.find(name)->second;
  std::string what = "the state '" + name.str() + "'";
  Value any = state.getAny();
  if (!getTensorType(any).getNumElements().isStatic())
    return emitError(any.getLoc())
           << what << " has a dynamic size, and so cannot be held as codes";
  EncodingFinder writers(states), readers(states);
  if (llvm::all_of(state.writes,
                   [&](OpOperand *write) {
                     return writers.followWriters(write->get(), name);
                   }) &&
      writers.found && isOnGrid(getInitialValue(state), *writers.found))
    return *writers.found;
  if (llvm::all_of(state.reads,
                   [&](Value read) { return readers.followReaders(read); }) &&
      readers.found)
    return *readers.found;
  return refuseFloat(what, any.getLoc(), readers.obstacle);
}

static void encodeState(const StateUses &state, Encoding encoding) {
  Storage storage = getStorage(encoding);
  ElementsAttr initial = applyLine(encoding.quantizer.quantize(applyLine(
                                       getInitialValue(state), encoding.line)),
                                   {1, static_cast<double>(storage.zeroPoint)})
                             .toAttr(storage.elementType);
  for (OpOperand *write : state.writes) {
    encodeResult(*write, encoding);
    getEntry(write->get())
        .setResultAttr(write->getOperandNumber(), kInitialValueAttrName,
                       initial);
  }
  for (BlockArgument read : state.reads) {
    encodeArgument(read, encoding);
    getEntry(read).setArgAttr(read.getArgNumber(), kInitialValueAttrName,
                              initial);
  }
}

static States findFloatStates(ArrayRef<func::FuncOp> entries) {
  States states;
  for (func::FuncOp entry : entries) {
    for (BlockArgument argument : entry.getArguments())
      if (StringAttr name = getStateRead(entry, argument.getArgNumber());
          name && isFloatTensor(argument))
        states[name].reads.push_back(argument);
    for (OpOperand &result : entry.front().getTerminator()->getOpOperands())
      if (StringAttr name = getStateWritten(entry, result.getOperandNumber());
          name && isFloatTensor(result.get()))
        states[name].writes.push_back(&result);
  }
  return states;
}

//===----------------------------------------------------------------------===//
// Inputs
//===----------------------------------------------------------------------===//

/// Records the caller's float in terms of a code's value, if those differ.
static void declareDecoding(BlockArgument input, const Normalization &taken,
                            double offset) {
  int64_t rank = taken.scales.getRank();
  NDArray scales = NDArray::scalar(rank, 1) / taken.scales;
  NDArray offsets = (NDArray::scalar(rank, offset) - taken.shifts) * scales;
  Builder b(input.getContext());
  auto declare = [&](StringRef name, const NDArray &values, double idle) {
    if (values.getSplatValue() != idle)
      getEntry(input).setArgAttr(input.getArgNumber(), name,
                                 values.toAttr(b.getF64Type()));
  };
  declare(QTensorDialect::kScalesAttrName, scales, 1);
  declare(QTensorDialect::kOffsetsAttrName, offsets, 0);
}

using Change = std::function<void()>;

static FailureOr<Change> planInput(BlockArgument input, const States &states) {
  auto keepGrid = [input](Grid grid) -> Change {
    Storage storage = Storage::forCaller(input.getContext(), grid);
    grid.zeroPoint = storage.zeroPoint;
    return [=] { encodeArgument(input, storage.elementType, grid, 0); };
  };
  if (Grid grid = getGrid(input); grid && grid.eps.getPerTensorStep())
    return keepGrid(grid);
  Normalization taken = Normalization::takeFrom(input);
  EncodingFinder finder(states);
  if (!finder.followReaders(input))
    return refuseFloat("input " + Twine(input.getArgNumber()), input.getLoc(),
                       finder.obstacle);
  // Any grid will do for an input that leads nowhere.
  if (!finder.found)
    return keepGrid(Grid::get(EpsAttr::getPerTensor(input.getContext(), 1),
                              {0, UINT8_MAX}));
  return Change([input, taken, encoding = *finder.found] {
    declareDecoding(input, taken, encodeArgument(input, encoding));
  });
}

static LogicalResult encodeInputs(ArrayRef<func::FuncOp> entries) {
  States states = findFloatStates(entries);
  // All searches come first, since one may lead through another's tensors.
  SmallVector<Change> changes;
  for (const auto &[name, state] : states) {
    FailureOr<Encoding> encoding = findEncoding(name, states);
    if (failed(encoding))
      return failure();
    changes.emplace_back([&state, encoding] { encodeState(state, *encoding); });
  }
  for (func::FuncOp entry : entries) {
    for (BlockArgument input : entry.getArguments()) {
      if (!isFloatTensor(input) || getStateRead(entry, input.getArgNumber()))
        continue;
      FailureOr<Change> change = planInput(input, states);
      if (failed(change))
        return failure();
      changes.push_back(std::move(*change));
    }
  }
  for (const Change &change : changes)
    change();
  llvm::for_each(entries, refreshSignature);
  return success();
}

namespace {
struct EncodeInputs final : qtensor::impl::EncodeInputsPassBase<EncodeInputs> {
  void runOnOperation() override {
    FailureOr<SmallVector<func::FuncOp>> entries =
        getFunctions(getOperation(), Precondition::Positional);
    if (failed(entries))
      return signalPassFailure();
    FunctionUses uses(getOperation());
    llvm::erase_if(*entries,
                   [&](func::FuncOp own) { return !uses.mayRetype(own); });
    llvm::for_each(*entries, eraseDeadOps);
    if (failed(encodeInputs(*entries)))
      signalPassFailure();
  }
};
} // namespace
