//===- Resizing.cpp - Converters of interpolation -------------------------===//

#include "Aliases.h"
#include "Converter.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qtensor;
using namespace mlir::qtensor::aten;

namespace {
enum class Mode : uint8_t { Nearest, NearestExact, Linear, Cubic };

/// PyTorch's kernels, which differ in the input that they take as the nearest.
enum class Kernel : uint8_t { General, ChannelsLast, Quantized };

} // namespace

using Factors = std::optional<SmallVector<double>>;
using OutputSizes = std::optional<SmallVector<Size>>;

/// Returns `size` times `factor`, rounded down, if a formula can say that.
static std::optional<Size> scaleSize(Size size, double factor) {
  constexpr int64_t kDenominator = 1 << 10;
  if (!(factor > 0 && factor < kMaxElements))
    return std::nullopt;
  if (size.isStatic())
    return std::llrint(
        std::floor(static_cast<double>(size.getStatic()) * factor));
  double numerator = factor * kDenominator;
  if (numerator != std::floor(numerator))
    return std::nullopt;
  int64_t common = std::gcd(std::llrint(numerator), kDenominator);
  return (size * (std::llrint(numerator) / common))
      .floorDiv(kDenominator / common);
}

/// Some of PyTorch's kernels ignore a factor that leaves an axis as long as it
/// was, or twice as long. That happens only to a few small sizes.
static void refuseIgnoredFactor(Emitter &e, const Stretch &stretch) {
  double whole = std::floor(stretch.factor);
  if (stretch.isStatic() || stretch.alignsCorners || whole == stretch.factor ||
      whole < 1 || whole > 2)
    return;
  Real inputs{&e, e.number(stretch.inputs)};
  e.failIf((inputs * whole == inputs.with(e.number(stretch.outputs)))
               .min(inputs > 1)
               .value,
           "an axis of size " + stretch.inputs.str() +
               " is too short for its resize");
}

static std::optional<SmallVector<Stretch>>
getStretches(Emitter &e, Value input, const OutputSizes &sizes,
             const Factors &factors, bool alignsCorners) {
  int64_t numAxes = getTensorType(input).getRank() - 2;
  if ((!sizes && !factors) || (sizes && std::ssize(*sizes) != numAxes) ||
      (factors && std::ssize(*factors) != numAxes)) {
    e.fail(
        "a resize needs a size or a factor for each axis after the channels");
    return std::nullopt;
  }
  SmallVector<Stretch> stretches;
  for (int64_t index : llvm::seq(numAxes)) {
    Size inputs = getTensorType(input).getSize(index + 2);
    double factor = factors ? (*factors)[index] : 0;
    std::optional<Size> outputs =
        sizes ? (*sizes)[index] : scaleSize(inputs, factor);
    if (!outputs) {
      e.fail("a factor must be positive and, for a run-time size, a multiple "
             "of 1/1024; resize to a size instead");
      return std::nullopt;
    }
    if (outputs->isStatic() && !e.verifyAxisSize(outputs->getStatic()))
      return std::nullopt;
    stretches.push_back({index + 2, inputs, *outputs, factor, alignsCorners});
    refuseIgnoredFactor(e, stretches.back());
  }
  return stretches;
}

/// Like PyTorch, this rounds the pitch and the position to f32.
static Ints getNearestPositions(const Stretch &stretch, Mode mode,
                                Kernel kernel) {
  int64_t size = stretch.inputs.getStatic(),
          outputs = stretch.outputs.getStatic();
  bool ignoresFactor = mode == Mode::Nearest &&
                       kernel == Kernel::ChannelsLast &&
                       (stretch.keepsSize() || outputs == 2 * size);
  double pitch = static_cast<float>(stretch.getPitch());
  return llvm::map_to_vector(llvm::seq(outputs), [&](int64_t output) {
    if (ignoresFactor)
      return output * size / outputs;
    double centre = mode == Mode::NearestExact ? 0.5 : 0;
    double position = (static_cast<double>(output) + centre) * pitch;
    // This one rounds the position from the first centre, too.
    if (kernel == Kernel::General)
      position = static_cast<float>(position - centre) + centre;
    return std::min(static_cast<int64_t>(static_cast<float>(position)),
                    size - 1);
  });
}

static bool isKnownContiguous(const AnyTensor &input) {
  const auto *tensor = input.argument.getIf<TensorRef>();
  return !tensor || Aliases::isContiguous(**tensor) == true;
}

/// Returns nothing if the choice depends on a layout that is not known.
static std::optional<Kernel> chooseKernel(const AnyTensor &input,
                                          ArrayRef<Stretch> stretches) {
  constexpr int64_t kSmallOutput = 128, kFewChannels = 3;
  if (isQuantized(input.dtype))
    return Kernel::Quantized;
  if (!llvm::all_of(stretches, std::mem_fn(&Stretch::isStatic)))
    return std::nullopt;
  if (stretches.size() == 2 &&
      (stretches[0].outputs + stretches[1].outputs).getStatic() <= kSmallOutput)
    return Kernel::ChannelsLast;
  if (stretches.size() == 1 || isKnownContiguous(input) ||
      (0 <= input.shape[1] && input.shape[1] <= kFewChannels))
    return Kernel::General;
  return std::nullopt;
}

/// Returns how many copies of each input `stretch` makes, if that is all it
/// does.
static std::optional<int64_t> countCopies(const Stretch &stretch, Mode mode) {
  std::optional<Size> ratio = stretch.outputs.divide(stretch.inputs);
  if (!ratio || !ratio->isStatic())
    return std::nullopt;
  int64_t copies = ratio->getStatic();
  auto count = static_cast<float>(copies);
  // A pitch that f32 has rounded down may fall short of an input's first copy.
  bool reachesEach =
      mode == Mode::NearestExact || static_cast<double>(1 / count) * count >= 1;
  if (!reachesEach || (stretch.factor != 0 && stretch.factor != count))
    return std::nullopt;
  return copies;
}

static Value takeNearestAtRunTime(Emitter &e, Value input,
                                  const Stretch &stretch, Mode mode) {
  if (std::optional<int64_t> copies = countCopies(stretch, mode))
    return emitRepeats(e, input, stretch.axis, *copies);
  // PyTorch's kernels round these positions in different ways.
  if (mode == Mode::NearestExact)
    return e.fail(
        "'nearest-exact' can resize a run-time size only by a whole factor");
  Real positions =
      stretch.emitPositions(e, getTensorType(input).getRank(), /*centre=*/0);
  return e.gatherClamped(input, positions.round(Rounding::Floor).value,
                         stretch.axis);
}

static Value takeNearest(Emitter &e, Value input, ArrayRef<Stretch> stretches,
                         Mode mode, std::optional<Kernel> kernel) {
  if (kernel == Kernel::Quantized &&
      llvm::all_of(stretches, std::mem_fn(&Stretch::keepsSize)))
    return input;
  for (const Stretch &stretch : stretches) {
    if (!stretch.isStatic()) {
      input = input ? takeNearestAtRunTime(e, input, stretch, mode) : Value();
      continue;
    }
    Ints positions =
        getNearestPositions(stretch, mode, kernel.value_or(Kernel::General));
    if (!kernel &&
        positions != getNearestPositions(stretch, mode, Kernel::ChannelsLast))
      return e.fail("at these sizes, PyTorch's nearest resize depends on the "
                    "layout of its input; call contiguous() on that first");
    input = e.take(input, stretch.axis, positions);
  }
  return input;
}

template <Mode M>
static Value resize(Emitter &e, const AnyTensor &tensor,
                    const OutputSizes &sizes, bool alignsCorners,
                    const Factors &factors) {
  Value input;
  if (!unpack(e, tensor.argument, input))
    return e.fail("cannot resize " + tensor.argument.describe());
  auto stretches = getStretches(e, input, sizes, factors, alignsCorners);
  if (!stretches)
    return {};
  if (M == Mode::Nearest || M == Mode::NearestExact)
    return takeNearest(e, input, *stretches, M,
                       chooseKernel(tensor, *stretches));

  if (isQuantized(tensor.dtype) && tensor.shape[1] != 1 &&
      llvm::all_of(*stretches, std::mem_fn(&Stretch::keepsSize)) &&
      isKnownContiguous(tensor))
    return input;
  // Only a quantized kernel heeds a factor that keeps the size.
  llvm::erase_if(*stretches, [&](const Stretch &stretch) {
    return M == Mode::Linear && stretch.keepsSize() &&
           (!stretch.isStatic() || stretch.getPitch() == 1 ||
            !isQuantized(tensor.dtype));
  });
  return emitInterpolation(e, input, *stretches, M == Mode::Cubic);
}

/// The older overloads have an optional factor for each axis, in place of a
/// list.
template <Mode M>
static Value
resizeBySingleFactors(Emitter &e, const AnyTensor &input,
                      const SmallVector<Size> &sizes, bool alignsCorners,
                      std::optional<double> first, std::optional<double> second,
                      std::optional<double> third) {
  SmallVector<double> factors{first.value_or(0), second.value_or(0),
                              third.value_or(0)};
  factors.resize(sizes.size());
  return resize<M>(e, input, sizes, alignsCorners, factors);
}

template <Mode M>
static Value nearest(Emitter &e, const AnyTensor &tensor,
                     const OutputSizes &sizes, const Factors &factors,
                     std::monostate) {
  return resize<M>(e, tensor, sizes, /*alignsCorners=*/false, factors);
}

template <Mode M>
static Value nearestBySingleFactors(Emitter &e, const AnyTensor &input,
                                    const SmallVector<Size> &sizes,
                                    std::optional<double> first,
                                    std::optional<double> second,
                                    std::optional<double> third) {
  return resizeBySingleFactors<M>(e, input, sizes, /*alignsCorners=*/false,
                                  first, second, third);
}

template <Mode M>
static void addNearest(ConverterTable &table, StringRef prefix) {
  for (StringRef suffix : {"1d", "2d", "3d"}) {
    std::string name = (prefix + suffix).str();
    table.add({name}, nearestBySingleFactors<M>, ResultKind::Selected);
    table.add({name}, nearest<M>, ResultKind::Selected);
  }
}

template <Mode M>
static void addWeighted(ConverterTable &table, ArrayRef<StringRef> names) {
  table.add(names, resizeBySingleFactors<M>, ResultKind::Interpolated);
  table.add(names, resize<M>, ResultKind::Interpolated);
}

void aten::addResizingConverters(ConverterTable &table) {
  table.startGroup("Resizing");
  addNearest<Mode::Nearest>(table, "aten::upsample_nearest");
  addNearest<Mode::NearestExact>(table, "aten::_upsample_nearest_exact");
  addWeighted<Mode::Linear>(table, {"aten::upsample_linear1d",
                                    "aten::upsample_bilinear2d",
                                    "aten::upsample_trilinear3d"});
  addWeighted<Mode::Cubic>(table, {"aten::upsample_bicubic2d"});
}
