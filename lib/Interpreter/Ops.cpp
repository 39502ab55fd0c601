//===- Ops.cpp - The meaning of each qtensor op ---------------------------===//
//
// Plain loops, which share no indexing code with the lowerings that they check.
// Elements are doubles. On codes, double arithmetic is exact. On reals, every
// step is rounded to f32.
//
//===----------------------------------------------------------------------===//

#include "Ops.h"

#include "qtensor/Dialect/QTensor/IR/Functions.h"
#include "qtensor/Dialect/QTensor/IR/QTensorOps.h"

#include "llvm/ADT/TypeSwitch.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qtensor;

using Index = ArrayRef<int64_t>;
using Shape = ArrayRef<int64_t>;
using Operands = ArrayRef<const NDArray *>;

static float toF32(double value) { return static_cast<float>(value); }

/// Returns the array of `shape` whose elements `fn` gives.
static NDArray tabulate(Shape shape, function_ref<double(Index)> fn) {
  NDArray result(shape);
  forEachIndex(shape, [&](Index index) { result.at(index) = fn(index); });
  return result;
}

namespace {
/// The arithmetic of an op: exact if its result has codes, and f32 otherwise.
class Arithmetic {
public:
  explicit Arithmetic(Value result) : exact(getTensorType(result).hasCodes()) {}

  double add(double a, double b) const {
    return exact ? a + b : toF32(a) + toF32(b);
  }
  double multiply(double a, double b) const {
    // Adding zero drops the sign of a zero, which an integer does not have.
    return exact ? a * b + 0.0 : toF32(a) * toF32(b);
  }
  double multiplyAdd(double a, double b, double c) const {
    return exact ? a * b + c : std::fma(toF32(a), toF32(b), toF32(c));
  }

private:
  bool exact;
};
} // namespace

//===----------------------------------------------------------------------===//
// Constants and quantizers
//===----------------------------------------------------------------------===//

/// Returns the f32 values of `counts` steps of `eps`.
static NDArray dequantize(const NDArray &counts, EpsAttr eps) {
  return (counts * eps.getSteps(counts.getRank())).map(toF32);
}

static NDArray evaluate(ConstantOp op, Operands, Shape) {
  NDArray stored = NDArray::fromAttr(op.getValue());
  if (!op.getType().hasCodes())
    return stored;
  auto zeroPoint = static_cast<double>(getGrid(op).zeroPoint);
  return stored.map([&](double code) { return code - zeroPoint; });
}

static NDArray evaluate(IotaOp, Operands, Shape shape, int64_t start) {
  return tabulate(shape, [&](Index index) {
    return static_cast<double>(start + index.front());
  });
}

static NDArray evaluate(QuantizeOp op, Operands operands, Shape) {
  NDArray counts = op.getQuantizer().quantize(*operands[0]);
  return op.getType().hasCodes()
             ? counts
             : dequantize(counts, op.getQuantizer().getGrid().eps);
}

static NDArray evaluate(DequantizeOp op, Operands operands, Shape) {
  return dequantize(*operands[0], getGrid(op.getInput()).eps);
}

/// Clamps `value` to `bounds`, with NaN going to the low one.
static double clampTo(double value, Interval bounds) {
  auto low = static_cast<double>(bounds.low);
  return value > low ? std::min(value, static_cast<double>(bounds.high)) : low;
}

static NDArray evaluate(EncodeOp op, Operands operands, Shape shape) {
  Grid grid = getGrid(op);
  return (*operands[0] / grid.eps.getSteps(std::ssize(shape)))
      .map([&](double count) {
        return static_cast<double>(std::llrint(clampTo(count, grid.range)));
      });
}

static NDArray evaluate(ReinterpretOp op, Operands operands, Shape) {
  auto shift = static_cast<double>(getGrid(op.getInput()).zeroPoint -
                                   getGrid(op).zeroPoint);
  return operands[0]->map([&](double n) { return n + shift; });
}

static NDArray evaluate(DropEpsOp, Operands operands, Shape) {
  return *operands[0];
}

/// Rounds `sum / 2^bits`.
static __int128 roundFixedPoint(__int128 sum, int bits, Rounding rounding) {
  __int128 floor = sum >> bits, twiceFraction = 2 * (sum - (floor << bits));
  __int128 one = __int128{1} << bits;
  switch (rounding) {
  case Rounding::NearestEven:
    return floor + (twiceFraction > one || (twiceFraction == one && floor % 2));
  case Rounding::Floor:
    return floor;
  case Rounding::Ceil:
    return floor + (twiceFraction != 0);
  case Rounding::Trunc:
    return floor + (twiceFraction != 0 && sum < 0);
  }
  llvm_unreachable("unknown rounding");
}

static NDArray evaluateFixedPoint(RescaleOp op, Operands operands,
                                  Shape shape) {
  size_t numTerms = op.getInputs().size();
  int bits = op.getFractionBits(op.getMultipliers().front());
  int offsetBits = op.getFractionBits(op.getOffset());
  Interval range = getGrid(op).range;
  Rounding rounding = op.getRounding();
  int64_t shift = op.getShift();

  return tabulate(shape, [&](Index index) {
    auto read = [&](size_t operand) -> __int128 {
      return static_cast<int64_t>(operands[operand]->at(index));
    };
    __int128 sum = read(2 * numTerms) << (bits - offsetBits);
    for (size_t term = 0; term < numTerms; ++term)
      sum += read(term) * read(numTerms + term);
    return static_cast<double>(static_cast<int64_t>(std::clamp<__int128>(
        roundFixedPoint(sum, bits, rounding) - shift, range.low, range.high)));
  });
}

static NDArray evaluate(RescaleOp op, Operands operands, Shape shape) {
  if (op.isFixedPoint())
    return evaluateFixedPoint(op, operands, shape);
  size_t numTerms = op.getInputs().size();
  bool isF32 = op.getSumType().isF32();
  bool hasCodes = op.getType().hasCodes();
  Interval bounds = getGrid(op).range.shiftBy(op.getShift());
  Rounding rounding = op.getRounding();
  int64_t shift = op.getShift();

  return tabulate(shape, [&](Index index) -> double {
    double sum = operands.back()->at(index);
    for (size_t term = 0; term < numTerms; ++term) {
      double n = operands[term]->at(index);
      double multiplier = operands[numTerms + term]->at(index);
      sum = isF32 ? std::fma(toF32(n), toF32(multiplier), toF32(sum))
                  : n * multiplier + sum;
    }
    if (!hasCodes)
      return toF32(sum);
    double rounded = roundAs(rounding, clampTo(sum, bounds));
    return static_cast<double>(static_cast<int64_t>(rounded) - shift);
  });
}

//===----------------------------------------------------------------------===//
// Elementwise arithmetic
//===----------------------------------------------------------------------===//

static NDArray evaluate(AddOp, Operands operands, Shape) {
  return NDArray::zip(*operands[0], *operands[1],
                      [](double a, double b) { return toF32(a) + toF32(b); });
}

static NDArray evaluate(MulOp op, Operands operands, Shape) {
  Arithmetic arithmetic(op);
  return NDArray::zip(*operands[0], *operands[1], [&](double a, double b) {
    return arithmetic.multiply(a, b);
  });
}

static NDArray evaluate(ScaleOp, Operands operands, Shape) {
  return NDArray::zip(*operands[0], *operands[1],
                      [](double a, double b) { return toF32(a) * toF32(b); });
}

static NDArray evaluate(DivOp, Operands operands, Shape) {
  return NDArray::zip(*operands[0], *operands[1],
                      [](double a, double b) { return toF32(a) / toF32(b); });
}

static NDArray evaluate(MaximumOp, Operands operands, Shape) {
  return NDArray::zip(*operands[0], *operands[1], getMaximum);
}

static NDArray evaluate(MinimumOp, Operands operands, Shape) {
  return NDArray::zip(*operands[0], *operands[1], getMinimum);
}

static NDArray evaluate(CompareOp op, Operands operands, Shape) {
  return NDArray::zip(*operands[0], *operands[1], [&](double a, double b) {
    return holds(op.getRelation(), a, b);
  });
}

static NDArray evaluate(SelectOp, Operands operands, Shape) {
  return NDArray::select(*operands[0], *operands[1], *operands[2]);
}

static NDArray evaluate(RoundOp op, Operands operands, Shape) {
  return operands[0]->map(
      [&](double x) { return roundAs(op.getRounding(), x); });
}

static NDArray evaluate(ApplyOp op, Operands operands, Shape) {
  Function function = op.getFunction();
  return operands[0]->map([&](double x) {
    return applyInF32(function, functions::Scalar(toF32(x))).value();
  });
}

static NDArray evaluate(PowOp, Operands operands, Shape) {
  return NDArray::zip(*operands[0], *operands[1], [](double x, double y) {
    return functions::pow(functions::Scalar(toF32(x)),
                          functions::Scalar(toF32(y)))
        .value();
  });
}

static NDArray evaluate(ClampOp op, Operands operands, Shape) {
  auto [min, max] = op.getBounds();
  return operands[0]->map([&](double x) { return std::clamp(x, min, max); });
}

//===----------------------------------------------------------------------===//
// Windows and contractions
//===----------------------------------------------------------------------===//

/// Returns what one tap of `op`'s window sees at each of `positions`: `input`
/// where the tap falls inside it, and `padding` elsewhere.
template <typename OpTy>
static NDArray readTap(OpTy op, const NDArray &input, Shape positions,
                       Index tap, double padding) {
  size_t firstAxis = input.getRank() - tap.size();
  ArrayRef<int64_t> strides = op.getStrides(), dilations = op.getDilations(),
                    padLow = op.getPadLow();
  SmallVector<int64_t> shape(input.getShape().take_front(firstAxis));
  llvm::append_range(shape, positions);
  SmallVector<int64_t> source;
  return tabulate(shape, [&](Index index) {
    source.assign(index.begin(), index.end());
    for (size_t i = 0; i < tap.size(); ++i) {
      int64_t &position = source[firstAxis + i];
      position = position * strides[i] + tap[i] * dilations[i] - padLow[i];
      if (position < 0 || position >= input.getShape()[firstAxis + i])
        return padding;
    }
    return input.at(source);
  });
}

static NDArray evaluate(ConvOp op, Operands operands, Shape shape) {
  const NDArray &input = *operands[0], &weight = *operands[1];
  Arithmetic arithmetic(op);
  int64_t batches = shape[0], outputs = shape[1];
  int64_t channels = input.getShape()[1], groupChannels = weight.getShape()[1];
  int64_t groupOutputs = outputs / op.getGroups();
  Shape positions = shape.drop_front(2);
  int64_t planeSize = ShapedType::getNumElements(positions);

  NDArray result(shape);
  forEachIndex(weight.getShape().drop_front(2), [&](Index tap) {
    NDArray seen = readTap(op, input, positions, tap, /*padding=*/0);
    SmallVector<int64_t> weightIndex{0, 0};
    llvm::append_range(weightIndex, tap);
    forEachIndex({batches, outputs, groupChannels}, [&](Index index) {
      int64_t batch = index[0], output = index[1];
      int64_t channel = output / groupOutputs * groupChannels + index[2];
      llvm::copy(index.drop_front(), weightIndex.begin());
      double w = weight.at(weightIndex);
      const double *x =
          &seen.getValues()[(batch * channels + channel) * planeSize];
      double *y = &result.getValues()[(batch * outputs + output) * planeSize];
      for (int64_t position = 0; position < planeSize; ++position)
        y[position] = arithmetic.multiplyAdd(x[position], w, y[position]);
    });
  });
  return result;
}

static NDArray evaluate(PoolOp op, Operands operands, Shape shape) {
  Arithmetic arithmetic(op);
  bool isMax = op.getKind() == PoolKind::Max;
  double neutral = 0;
  if (isMax)
    neutral = op.getType().hasCodes()
                  ? static_cast<double>(getGrid(op).range.low)
                  : -HUGE_VAL;

  NDArray result(shape, neutral);
  forEachIndex(op.getWindow(), [&](Index tap) {
    NDArray seen =
        readTap(op, *operands[0], shape.take_back(tap.size()), tap, neutral);
    result = NDArray::zip(result, seen, [&](double soFar, double x) {
      return isMax ? getMaximum(soFar, x) : arithmetic.add(soFar, x);
    });
  });
  return result;
}

static NDArray evaluate(ReduceOp op, Operands operands, Shape shape) {
  const NDArray &input = *operands[0];
  Arithmetic arithmetic(op);
  bool isMax = op.getKind() == PoolKind::Max;
  int64_t width = op.hasPartialSums() ? ReduceOp::kPartialSums : 1;
  SmallVector<int64_t> wide(shape), place;
  wide.push_back(width);
  NDArray parts(wide, isMax ? -HUGE_VAL : 0);
  forEachIndex(input.getShape(), [&](Index index) {
    place.assign(index.begin(), index.end());
    place.push_back(width == 1 ? 0 : index.back() % width);
    double &soFar = parts.at(place);
    soFar = isMax ? getMaximum(soFar, input.at(index))
                  : arithmetic.add(soFar, input.at(index));
  });
  NDArray result(shape);
  for (auto [row, total] : llvm::enumerate(result.getValues())) {
    MutableArrayRef<double> own = parts.getValues().slice(row * width, width);
    for (int64_t half = width / 2; half != 0; half /= 2)
      for (int64_t part : llvm::seq(half))
        own[part] = arithmetic.add(own[part], own[part + half]);
    total = own.front();
  }
  return result;
}

static NDArray evaluate(ContractOp op, Operands operands, Shape shape) {
  const NDArray &lhs = *operands[0], &rhs = *operands[1];
  Arithmetic arithmetic(op);
  auto [operandLetters, resultLetters] = op.getEquation().split("->");
  auto [lhsLetters, rhsLetters] = operandLetters.split(',');

  // One loop for each letter: the result's, then those that are summed over.
  std::string letters = resultLetters.str();
  SmallVector<int64_t> loops(shape);
  for (auto [letter, size] : llvm::zip_equal(lhsLetters, lhs.getShape())) {
    if (!resultLetters.contains(letter)) {
      letters += letter;
      loops.push_back(size);
    }
  }

  NDArray result(shape);
  SmallVector<int64_t> scratch;
  forEachIndex(loops, [&](Index index) {
    auto read = [&](const NDArray &operand, StringRef itsLetters) {
      scratch.clear();
      for (char letter : itsLetters)
        scratch.push_back(index[letters.find(letter)]);
      return operand.at(scratch);
    };
    double &sum = result.at(index.take_front(shape.size()));
    sum = arithmetic.multiplyAdd(read(lhs, lhsLetters), read(rhs, rhsLetters),
                                 sum);
  });
  return result;
}

//===----------------------------------------------------------------------===//
// Movement
//===----------------------------------------------------------------------===//

static NDArray evaluate(ReshapeOp, Operands operands, Shape shape) {
  return operands[0]->reshape(shape);
}

static NDArray evaluate(TransposeOp op, Operands operands, Shape) {
  return operands[0]->transpose(op.getPermutation());
}

static NDArray evaluate(BroadcastOp, Operands operands, Shape shape) {
  return operands[0]->broadcastTo(shape);
}

static NDArray evaluate(GatherOp op, Operands operands, Shape) {
  return operands[0]->take(op.getAxis(), *operands[1]);
}

static NDArray evaluate(SliceOp op, Operands operands, Shape shape,
                        int64_t start) {
  return tabulate(shape, [&](Index index) {
    SmallVector<int64_t> source(index);
    source[op.getAxis()] = start + index[op.getAxis()] * op.getStep();
    return operands[0]->at(source);
  });
}

static NDArray evaluate(ConcatOp op, Operands operands, Shape shape) {
  int64_t axis = op.getAxis(), start = 0;
  NDArray result(shape);
  for (const NDArray *part : operands) {
    forEachIndex(part->getShape(), [&](Index index) {
      SmallVector<int64_t> target(index);
      target[axis] += start;
      result.at(target) = part->at(index);
    });
    start += part->getShape()[axis];
  }
  return result;
}

template <typename OpTy>
  requires llvm::is_one_of<OpTy, FailIfOp, WhileOp, YieldOp>::value
static NDArray evaluate(OpTy, Operands, Shape) {
  llvm_unreachable("the interpreter runs checks and loops itself");
}

template <typename OpTy>
  requires(OpTy::template hasTrait<UsesNames>() ||
           OpTy::template hasTrait<UsesDims>())
static NDArray evaluate(OpTy, Operands, Shape) {
  llvm_unreachable("names and dims are lowered before eps is inferred");
}

NDArray qtensor::evaluateOp(Operation *op, Operands operands, Shape shape,
                            int64_t start) {
  // Listing the dialect's own ops makes a missing definition a build error.
  return TypeSwitch<Operation *, NDArray>(op)
      .Case<
#define GET_OP_LIST
#include "qtensor/Dialect/QTensor/IR/QTensorOps.cpp.inc"
          >([&](auto concrete) {
        if constexpr (requires { concrete.getStart(); })
          return evaluate(concrete, operands, shape, start);
        else
          return evaluate(concrete, operands, shape);
      });
}
