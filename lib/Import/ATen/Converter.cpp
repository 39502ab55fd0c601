//===- Converter.cpp - The table of ATen converters -----------------------===//

#include "Converter.h"

#include "Aliases.h"
#include "qtensor/Dialect/QTensor/IR/IntegerMarks.h"
#include "qtensor/Import/Importer.h"

#include "llvm/ADT/StringExtras.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qtensor;
using namespace mlir::qtensor::aten;

const ConverterTable &ConverterTable::get() {
  static const ConverterTable table = [] {
    ConverterTable all;
    addSizeConverters(all);
    addShapeConverters(all);
    addArithmeticConverters(all);
    addFunctionConverters(all);
    addLogicConverters(all);
    addConvolutionConverters(all);
    addMatmulConverters(all);
    addAttentionConverters(all);
    addRecurrentConverters(all);
    addPoolingConverters(all);
    addReductionConverters(all);
    addScanConverters(all);
    addSortingConverters(all);
    addNormalizationConverters(all);
    addResizingConverters(all);
    addIndexingConverters(all);
    addPaddingConverters(all);
    addLookupConverters(all);
    addWriteConverters(all);
    addScatterConverters(all);
    addComplexConverters(all);
    addCheckConverters(all);
    addLabelConverters(all);
    addQuantizationConverters(all);
    addConvertedLayerConverters(all);
    addEmbeddingConverters(all);
    addDecomposedConverters(all);
    addDynamicQuantizationConverters(all);
    return all;
  }();
  return table;
}

ArrayRef<Converter> ConverterTable::lookup(StringRef name) const {
  auto found = converters.find(name);
  return found == converters.end() ? ArrayRef<Converter>() : found->second;
}

void ConverterTable::add(ArrayRef<StringRef> names,
                         const Converter &converter) {
  for (StringRef name : names) {
    auto entry = converters.try_emplace(name).first;
    entry->second.push_back(converter);
    if (!llvm::is_contained(groups.back().names, name))
      groups.back().names.push_back(entry->first());
  }
}

/// Returns `argument`, with `sizes` for each tensor that has one element and
/// `rank` axes.
static Argument reshapeSingles(Emitter &e, Argument argument, size_t rank,
                               ArrayRef<Size> sizes) {
  if (auto *sequence = std::get_if<Sequence>(&argument))
    for (Argument &element : sequence->elements)
      element = reshapeSingles(e, element, rank, sizes);
  const auto *tensor = argument.getIf<TensorRef>();
  if (!tensor || (*tensor)->getSizes() != SmallVector<Size>(rank, 1))
    return argument;
  return pack(Quantized{e.reshape((*tensor)->value, sizes),
                        (*tensor)->quantizer, (*tensor)->dtype});
}

void ConverterTable::allowAxisOfScalar(ArrayRef<StringRef> names) {
  for (StringRef name : names) {
    for (Converter &converter : converters[name]) {
      converter.run = [run = converter.run](Emitter &e,
                                            ArrayRef<Argument> arguments) {
        AnyTensor first;
        auto isTensor = [](const Argument &own) {
          return own.getIf<TensorRef>() || own.getIf<Constant>();
        };
        // `max(x, y)` is elementwise.
        if (!arguments.front().getIf<TensorRef>() ||
            !unpack(e, arguments.front(), first) || !first.shape.empty() ||
            (arguments.size() == 2 && isTensor(arguments[1])))
          return run(e, arguments);
        Argument vectors = reshapeSingles(
            e, Sequence{Sequence::Kind::List, arguments}, 0, Size(1));
        std::optional<Argument> result =
            run(e, vectors.getIf<Sequence>()->elements);
        return result ? reshapeSingles(e, *result, 1, {}) : result;
      };
    }
  }
}

void ConverterTable::print(raw_ostream &os) const {
  os << "| Group | Ops |\n|---|---|\n";
  for (const Group &group : groups) {
    SmallVector<StringRef> names = group.names;
    for (StringRef &name : names)
      name.consume_front("aten::");
    llvm::sort(names);
    os << "| " << group.title << " | `" << llvm::join(names, "`, `") << "` |\n";
  }
}

bool aten::mustBeImported(StringRef name) {
  // A constant that is only named stays one: whatever needs its names repeats
  // them.
  if (name.starts_with("qtensor::"))
    return name != "qtensor::set_names";
  return name.starts_with("aten::fake_quantize_") ||
         name.starts_with("aten::_fake_quantize_learnable_") ||
         name.contains("quantize_per_") || name.ends_with("quantize_affine") ||
         name == "aten::fused_moving_avg_obs_fake_quant";
}

void aten::printSupportedOps(raw_ostream &os) {
  ConverterTable::get().print(os);
}

//===----------------------------------------------------------------------===//
// Arguments
//===----------------------------------------------------------------------===//

Value aten::getNumbers(Emitter &emitter, const Tensor &tensor) {
  if (!tensor.quantizer || isQuantized(tensor.dtype))
    return tensor.value;
  int64_t rank = getTensorType(tensor.value).getRank();
  Value steps = emitter.constant(tensor.quantizer.getGrid().eps.getSteps(rank));
  Value codes = emitter.add(
      emitter.round(Rounding::NearestEven, emitter.div(tensor.value, steps)),
      emitter.constant(tensor.quantizer.getZeroPoints(rank)));
  emitter.skipMarks();
  return codes;
}

bool aten::unpack(Emitter &emitter, const Argument &argument, Typed &tensor) {
  if (const auto *computed = argument.getIf<TensorRef>()) {
    tensor = {getNumbers(emitter, **computed), (*computed)->dtype};
  } else if (const auto *constant = argument.getIf<Constant>()) {
    // A trace holds a Python float as a float64 with no axes. One with axes
    // would take a result to float64.
    bool isWide = constant->dtype == Dtype::Float64;
    if (constant->dtype == Dtype::Int64 && !constant->isNumber)
      tensor = {emitter.integers(constant->values), Dtype::Int64};
    else if (!isWide || constant->values.getRank() == 0)
      tensor = {emitter.constant(constant->values),
                isWide ? Dtype::Float32 : constant->dtype};
  } else if (const auto *size = argument.getIf<Size>()) {
    tensor = {emitter.number(*size), Dtype::Int64};
  } else if (double number = 0; unpack(emitter, argument, number)) {
    tensor = {emitter.scalar(number), promote(argument)};
  }
  return static_cast<bool>(tensor.value);
}

bool aten::unpack(Emitter &emitter, const Argument &argument, Value &tensor) {
  Typed typed;
  unpack(emitter, argument, typed);
  tensor = typed.value;
  return static_cast<bool>(tensor);
}

bool aten::unpack(Emitter &emitter, const Argument &argument, Real &tensor) {
  Value value;
  unpack(emitter, argument, value);
  tensor = {&emitter, emitter.dropEps(value)};
  return static_cast<bool>(value);
}

/// Returns `constant` as codes, if it lies on the grid that its `steps`
/// suggest.
static Value findCodes(Emitter &emitter, const Constant &constant) {
  constexpr double kMaxCount = 1 << 16;
  const TypedArray &values = constant.values;
  for (auto [axis, size] : llvm::enumerate(values.getShape())) {
    if (std::ssize(constant.steps) != size && constant.steps.size() != 1)
      continue;
    NDArray steps = NDArray::alongAxis(
        values.getRank(), static_cast<int64_t>(axis), constant.steps);
    EpsAttr eps = EpsAttr::fromSteps(emitter.getContext(), steps);
    double largest = 0, error = 0;
    auto countSteps = [&](double value, double step) {
      double count = value / step, whole = std::nearbyint(count);
      largest = getMaximum(largest, std::abs(whole));
      error = std::max(error, std::abs(count - whole));
      return largest <= kMaxCount ? whole : 0;
    };
    TypedArray counts = values.zip(
        steps, IntegerType::get(emitter.getContext(), 32), countSteps);
    // An offset that is added last rounds small values as much as large ones,
    // and `w + (q - w)` rounds `q` as much as a `w` that was clamped.
    if (eps && largest <= kMaxCount &&
        error <= 0x1p-21 * std::max(largest, 256.0))
      return emitter.quantizedConstant(counts, eps);
  }
  // With a step for each group, the groups have an eps as the rows of a matrix.
  int64_t groups = std::ssize(constant.steps);
  if (groups < 2 || groups >= values.size() || values.size() % groups != 0 ||
      (values.getRank() == 2 && values.getShape().front() == groups))
    return {};
  Constant rows = constant;
  rows.values = values.reshape({groups, values.size() / groups});
  Value codes = findCodes(emitter, rows);
  return codes ? emitter.reshape(codes, SmallVector<Size>(values.getShape()))
               : Value();
}

bool aten::unpack(Emitter &emitter, const Argument &argument, Weights &tensor) {
  if (const auto *constant = argument.getIf<Constant>();
      constant && constant->dtype != Dtype::Float64)
    tensor.value = findCodes(emitter, *constant);
  return tensor.value || unpack(emitter, argument, tensor.value);
}

bool aten::unpack(Emitter &emitter, const Argument &argument, Source &tensor) {
  const auto *constant = argument.getIf<Constant>();
  if (constant && getRange(constant->dtype) &&
      constant->values.getMagnitude() < kHugeInteger)
    tensor.value = emitter.quantizedConstant(
        constant->values, EpsAttr::getPerTensor(emitter.getContext(), 1));
  return tensor.value || unpack(emitter, argument, tensor.value);
}

bool aten::unpack(Emitter &, const Argument &argument, AnyTensor &tensor) {
  if (const auto *computed = argument.getIf<TensorRef>())
    tensor = {argument, getTensorType((*computed)->value).getShape(),
              (*computed)->dtype};
  else if (const auto *constant = argument.getIf<Constant>())
    tensor = {argument, Ints(constant->values.getShape()), constant->dtype};
  else
    return false;
  return true;
}

bool aten::unpack(Emitter &emitter, const Argument &argument,
                  TensorValue &tensor) {
  AnyTensor any;
  return unpack(emitter, argument, any) &&
         unpack(emitter, argument, tensor.value);
}

bool aten::unpack(Emitter &emitter, const Argument &argument,
                  WholeMemory &tensor) {
  const auto *computed = argument.getIf<TensorRef>();
  return computed && (*computed)->value == (*computed)->viewed &&
         (*computed)->memory->isRowMajor &&
         unpack(emitter, argument, tensor.value);
}

bool aten::unpack(Emitter &, const Argument &argument, Quantized &tensor) {
  const auto *computed = argument.getIf<TensorRef>();
  if (computed && isQuantized((*computed)->dtype))
    tensor = {(*computed)->value, (*computed)->quantizer, (*computed)->dtype};
  return static_cast<bool>(tensor.quantizer);
}

bool aten::unpack(Emitter &emitter, const Argument &argument,
                  OneElement &number) {
  if (const auto *constant = argument.getIf<Constant>())
    number.rank = constant->values.getRank();
  return unpack(emitter, argument, number.value);
}

Value OneElement::addAxesTo(Emitter &emitter, Value result) const {
  int64_t missing = result ? rank - getTensorType(result).getRank() : 0;
  return emitter.unsqueeze(result, 0, std::max<int64_t>(missing, 0));
}

bool aten::unpack(Emitter &, const Argument &argument, Dim &dim) {
  const auto *given = argument.getIf<Dim>();
  if (given)
    dim = *given;
  return given;
}

bool aten::unpack(Emitter &, const Argument &argument, Dtype &dtype) {
  const auto *number = argument.getIf<int64_t>();
  if (number)
    dtype = static_cast<Dtype>(*number);
  return number;
}

bool aten::unpack(Emitter &, const Argument &argument, NDArray &constant) {
  if (const auto *tensor = argument.getIf<Constant>())
    constant = NDArray::widen(tensor->values);
  else if (const auto *real = argument.getIf<double>())
    constant = NDArray({}, *real);
  else if (const auto *integer = argument.getIf<int64_t>())
    constant = NDArray({}, static_cast<double>(*integer));
  else if (const auto *flag = argument.getIf<bool>())
    constant = NDArray({}, *flag);
  else
    return false;
  return true;
}

/// A trace holds many numbers as tensors of one element.
bool aten::unpack(Emitter &emitter, const Argument &argument, double &number) {
  const auto *tensor = argument.getIf<Constant>();
  NDArray constant;
  if ((tensor && tensor->values.size() != 1) ||
      !unpack(emitter, argument, constant))
    return false;
  number = constant.getValues().front();
  return true;
}

bool aten::unpack(Emitter &emitter, const Argument &argument,
                  int64_t &integer) {
  if (const auto *exact = argument.getIf<int64_t>()) {
    integer = *exact;
    return true;
  }
  double number = 0;
  if (!unpack(emitter, argument, number) || number != std::floor(number) ||
      std::abs(number) > Interval::kLimit)
    return false;
  integer = static_cast<int64_t>(number);
  return true;
}

bool aten::unpack(Emitter &emitter, const Argument &argument, bool &flag) {
  int64_t integer = 0;
  bool isInteger = unpack(emitter, argument, integer);
  flag = integer != 0;
  return isInteger;
}

bool aten::unpack(Emitter &emitter, const Argument &argument, Size &size) {
  int64_t integer = 0;
  if (const auto *symbolic = argument.getIf<Size>())
    size = *symbolic;
  else if (unpack(emitter, argument, integer))
    size = integer;
  else
    return false;
  return true;
}

bool aten::unpack(Emitter &, const Argument &argument, StringRef &text) {
  const auto *string = argument.getIf<std::string>();
  if (string)
    text = *string;
  return string;
}

bool aten::unpack(Emitter &, const Argument &argument, std::monostate &) {
  return argument.getIf<std::monostate>();
}

bool aten::unpack(Emitter &, const Argument &argument, Argument &itself) {
  itself = argument;
  return true;
}

//===----------------------------------------------------------------------===//
// Results
//===----------------------------------------------------------------------===//

Argument aten::pack(Value value) { return pack(Typed{value}); }

Argument aten::pack(Typed tensor) {
  return pack(Quantized{tensor.value, nullptr, tensor.dtype});
}

Argument aten::pack(const Quantized &tensor) {
  if (!tensor.value)
    return Poison();
  return std::make_shared<Tensor>(tensor.value, tensor.dtype, tensor.quantizer);
}

Argument aten::pack(Size size) {
  return size.isStatic() ? Argument(size.getStatic()) : Argument(size);
}

Argument aten::pack(ArrayRef<Value> values) {
  if (values.empty() || llvm::is_contained(values, Value()))
    return Poison();
  Sequence list;
  for (Value value : values)
    list.elements.push_back(pack(value));
  return list;
}

Argument aten::packTuple(std::vector<Argument> elements) {
  if (llvm::any_of(elements, std::mem_fn(&Argument::getIf<Poison>)))
    return Poison();
  return Sequence{Sequence::Kind::Tuple, std::move(elements)};
}
