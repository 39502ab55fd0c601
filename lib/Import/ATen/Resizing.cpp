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

static std::optional<SmallVector<Stretch>>
getStretches(Emitter &e, Value input, const std::optional<Ints> &sizes,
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
    std::optional<StaticAxis> axis =
        e.getStaticAxis(input, index + 2, "resize");
    if (!axis)
      return std::nullopt;
    auto inputs = static_cast<double>(axis->size);
    double factor = factors ? (*factors)[index] : 0;
    double outputs = sizes ? static_cast<double>((*sizes)[index])
                           : std::floor(inputs * factor);
    double pitch = factor > 0 ? 1 / factor : inputs / outputs;
    if (alignsCorners)
      pitch = outputs > 1 ? (inputs - 1) / (outputs - 1) : 0;
    if (!e.verifyAxisSize(std::llrint(outputs)))
      return std::nullopt;
    stretches.push_back({*axis, std::llrint(outputs), pitch});
  }
  return stretches;
}

/// Like PyTorch, this rounds the pitch and the position to f32.
static Ints getNearestPositions(const Stretch &stretch, Mode mode,
                                Kernel kernel) {
  int64_t size = stretch.axis.size;
  bool ignoresFactor = mode == Mode::Nearest &&
                       kernel == Kernel::ChannelsLast &&
                       (stretch.keepsSize() || stretch.outputs == 2 * size);
  double pitch = static_cast<float>(stretch.pitch);
  return llvm::map_to_vector(llvm::seq(stretch.outputs), [&](int64_t output) {
    if (ignoresFactor)
      return output * size / stretch.outputs;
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
  if (stretches.size() == 2 &&
      stretches[0].outputs + stretches[1].outputs <= kSmallOutput)
    return Kernel::ChannelsLast;
  if (stretches.size() == 1 || isKnownContiguous(input) ||
      (0 <= input.shape[1] && input.shape[1] <= kFewChannels))
    return Kernel::General;
  return std::nullopt;
}

static Value takeNearest(Emitter &e, Value input, ArrayRef<Stretch> stretches,
                         Mode mode, std::optional<Kernel> kernel) {
  if (kernel == Kernel::Quantized &&
      llvm::all_of(stretches, std::mem_fn(&Stretch::keepsSize)))
    return input;
  for (const Stretch &stretch : stretches) {
    Ints positions =
        getNearestPositions(stretch, mode, kernel.value_or(Kernel::General));
    if (!kernel &&
        positions != getNearestPositions(stretch, mode, Kernel::ChannelsLast))
      return e.fail("at these sizes, PyTorch's nearest resize depends on the "
                    "layout of its input; call contiguous() on that first");
    input = e.take(input, stretch.axis.index, positions);
  }
  return input;
}

template <Mode M>
static Value resize(Emitter &e, const AnyTensor &tensor,
                    const std::optional<Ints> &sizes, bool alignsCorners,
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
           (stretch.pitch == 1 || !isQuantized(tensor.dtype));
  });
  return emitInterpolation(e, input, *stretches, M == Mode::Cubic,
                           alignsCorners);
}

/// The older overloads have an optional factor for each axis, in place of a
/// list.
template <Mode M>
static Value resizeBySingleFactors(Emitter &e, const AnyTensor &input,
                                   const Ints &sizes, bool alignsCorners,
                                   std::optional<double> first,
                                   std::optional<double> second,
                                   std::optional<double> third) {
  SmallVector<double> factors{first.value_or(0), second.value_or(0),
                              third.value_or(0)};
  factors.resize(sizes.size());
  return resize<M>(e, input, sizes, alignsCorners, factors);
}

/// Along run-time sizes, the positions are known only for whole factors.
static Value repeatPositions(Emitter &e, Value input,
                             ArrayRef<std::optional<Size>> factors) {
  if (std::ssize(factors) != getTensorType(input).getRank() - 2 ||
      llvm::any_of(factors, [](std::optional<Size> factor) {
        return !factor || !factor->isStatic();
      }))
    return e.fail("a run-time size can only be resized by a whole factor");
  for (auto [index, factor] : llvm::enumerate(factors))
    input = emitRepeats(e, input, static_cast<int64_t>(index) + 2,
                        factor->getStatic());
  return input;
}

template <Mode M>
static Value nearest(Emitter &e, const AnyTensor &tensor,
                     const std::optional<Ints> &sizes, const Factors &factors,
                     std::monostate) {
  Value input;
  if (!sizes && factors && tensor.shape.size() > 2 &&
      ShapedType::isDynamicShape(ArrayRef(tensor.shape).drop_front(2)) &&
      unpack(e, tensor.argument, input))
    return repeatPositions(
        e, input,
        llvm::map_to_vector(*factors, [](double factor) -> std::optional<Size> {
          std::optional<int64_t> whole = snapToWhole(factor);
          return whole && static_cast<double>(*whole) == factor ? whole
                                                                : std::nullopt;
        }));
  return resize<M>(e, tensor, sizes, /*alignsCorners=*/false, factors);
}

template <Mode M>
static Value nearestBySingleFactors(Emitter &e, const AnyTensor &input,
                                    const Ints &sizes,
                                    std::optional<double> first,
                                    std::optional<double> second,
                                    std::optional<double> third) {
  return resizeBySingleFactors<M>(e, input, sizes, /*alignsCorners=*/false,
                                  first, second, third);
}

static Value nearestToRunTimeSizes(Emitter &e, Value input,
                                   const SmallVector<Size> &sizes) {
  SmallVector<std::optional<Size>> factors;
  for (auto [size, own] :
       llvm::zip(llvm::reverse(sizes),
                 llvm::reverse(getTensorType(input).getSizes())))
    factors.insert(factors.begin(), size.divide(own));
  return repeatPositions(e, input, factors);
}

template <Mode M>
static void addNearest(ConverterTable &table, StringRef prefix) {
  for (StringRef suffix : {"1d", "2d", "3d"}) {
    std::string name = (prefix + suffix).str();
    table.add({name}, nearestBySingleFactors<M>, ResultKind::Selected);
    table.add({name}, nearest<M>, ResultKind::Selected);
    table.add({name}, nearestToRunTimeSizes, ResultKind::Selected);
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
