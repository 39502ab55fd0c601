//===- Converter.h - The table of ATen converters ---------------*- C++ -*-===//
//
// A converter is a function whose parameters, after the emitter, mirror the
// op's schema. Their types say what it accepts, so it holds no argument checks,
// and an op with several overloads has a converter for each.
//
//===----------------------------------------------------------------------===//

#ifndef QTENSOR_LIB_IMPORT_ATEN_CONVERTER_H
#define QTENSOR_LIB_IMPORT_ATEN_CONVERTER_H

#include "Dtypes.h"
#include "qtensor/Import/Builder/Layers.h"

#include "llvm/ADT/StringMap.h"

namespace mlir::qtensor::aten {

/// A parameter that takes a tensor of quantized dtype.
struct Quantized {
  Value value;
  QuantizerAttr quantizer;
  Dtype dtype = Dtype::QUInt8;
};

/// A parameter that takes a tensor, and finds the grid of a constant that the
/// model has rounded in plain arithmetic.
struct Weights {
  Value value;
};

/// A parameter that takes a tensor to pick elements from. A constant of
/// integers keeps eps 1, so that indices which are picked from it have a range.
struct Source {
  Value value;
};

/// A parameter that takes a tensor, but no number.
struct TensorValue {
  Value value;
};

/// Likewise, and emits nothing.
struct AnyTensor {
  Argument argument;
  Ints shape;
  Dtype dtype = Dtype::Float32;
};

/// A parameter that takes a tensor which is all of its memory, in order.
struct WholeMemory {
  Value value;
};

/// A parameter that takes a number, or a constant tensor of one element, whose
/// axes the result must have too.
struct OneElement {
  double value = 0;
  int64_t rank = 0;

  Value addAxesTo(Emitter &emitter, Value result) const;
};

/// A parameter that takes a complex tensor.
struct Complex {
  const Tensor *tensor = nullptr;
};

/// A parameter that takes a memory format with the channels last.
struct ChannelsLast {};

/// A parameter that takes anything.
struct Ignored {};

// Each of these fills in a parameter, if the argument suits its type.
bool unpack(Emitter &, const Argument &argument, Value &tensor);
bool unpack(Emitter &, const Argument &argument, Typed &tensor);
bool unpack(Emitter &, const Argument &argument, Real &tensor);
bool unpack(Emitter &, const Argument &argument, Weights &tensor);
bool unpack(Emitter &, const Argument &argument, Source &tensor);
bool unpack(Emitter &, const Argument &argument, TensorValue &tensor);
bool unpack(Emitter &, const Argument &argument, AnyTensor &tensor);
bool unpack(Emitter &, const Argument &argument, WholeMemory &tensor);
bool unpack(Emitter &, const Argument &argument, Quantized &tensor);
bool unpack(Emitter &, const Argument &argument, OneElement &number);
bool unpack(Emitter &, const Argument &argument, Dim &dim);
bool unpack(Emitter &, const Argument &argument, Dtype &dtype);
bool unpack(Emitter &, const Argument &argument, NDArray &constant);
bool unpack(Emitter &, const Argument &argument, int64_t &integer);
bool unpack(Emitter &, const Argument &argument, bool &flag);
bool unpack(Emitter &, const Argument &argument, double &number);
bool unpack(Emitter &, const Argument &argument, Size &size);
bool unpack(Emitter &, const Argument &argument, StringRef &text);
bool unpack(Emitter &, const Argument &argument, std::monostate &none);
bool unpack(Emitter &, const Argument &argument, Argument &itself);
inline bool unpack(Emitter &, const Argument &argument, ChannelsLast &) {
  // The formats before those two are "contiguous" and "preserve".
  return argument.getIf<int64_t>() && *argument.getIf<int64_t>() >= 2;
}
inline bool unpack(Emitter &, const Argument &argument, Complex &complex) {
  if (const auto *tensor = argument.getIf<TensorRef>())
    complex.tensor = tensor->get();
  return complex.tensor != nullptr;
}
inline bool unpack(Emitter &, const Argument &, Ignored &) { return true; }

template <typename T>
bool unpack(Emitter &emitter, const Argument &argument, SmallVector<T> &list) {
  const auto *sequence = argument.getIf<Sequence>();
  if (!sequence)
    return unpack(emitter, argument, list.emplace_back());
  return llvm::all_of(sequence->elements, [&](const Argument &element) {
    return unpack(emitter, element, list.emplace_back());
  });
}

template <typename T>
bool unpack(Emitter &emitter, const Argument &argument,
            std::optional<T> &optional) {
  return argument.getIf<std::monostate>() ||
         unpack(emitter, argument, optional.emplace());
}

/// Unpacks the leading `arguments`. Missing ones count as `None`.
template <typename... Ts>
bool unpackAll(Emitter &emitter, ArrayRef<Argument> arguments,
               Ts &...parameters) {
  const Argument none;
  size_t next = 0;
  return (unpack(emitter, next < arguments.size() ? arguments[next++] : none,
                 parameters) &&
          ...);
}

// Each of these wraps what a converter returns. Null becomes `Poison`.
Argument pack(Value value);
Argument pack(Typed tensor);
inline Argument pack(Real tensor) { return pack(tensor.value); }
Argument pack(const Quantized &tensor);
Argument pack(Size size);
Argument pack(ArrayRef<Value> values);
inline Argument pack(Argument argument) { return argument; }
Argument packTuple(std::vector<Argument> elements);

/// The dtype and the memory of an op's results. From `Rounded` on, a quantized
/// first argument passes its dtype on. Where operands are promoted, and in
/// `Filled`, the converter gets them in the dtype that the op computes in.
enum class ResultKind : uint8_t {
  /// Float32, unless the converter says otherwise.
  Independent,
  /// Likewise, in a layout of PyTorch's choice. An einsum of one tensor may be
  /// a view of it.
  Contracted,
  /// The dtype that the first two arguments promote to. An integer wraps.
  Arithmetic,
  /// Likewise, but float32 from integers.
  Divided,
  /// Bool, from the first two arguments in the dtype that they promote to.
  Compared,
  /// The dtype that all arguments promote to.
  Promoted,
  /// Likewise, or the elements of a first argument that is a list. A quantized
  /// dtype rounds the new values to its grid, here and in the next three.
  Rounded,
  /// Float32, even from integers.
  Averaged,
  /// Float32, and not from integers.
  Interpolated,
  /// The dtype of the first argument, which numbers are converted to.
  Filled,
  /// Some of the first argument's elements, in new memory.
  Selected,
  /// Likewise, in the same memory.
  View,
  /// A view if strides allow one, and else a copy.
  Reshaped,
  /// A view if the argument is contiguous, and else a copy.
  Contiguous,
  /// In a layout that the first argument may have already, and then a view.
  Reordered,
};

struct Converter {
  ResultKind resultKind;
  /// Returns nothing if the arguments do not suit the parameters.
  std::function<std::optional<Argument>(Emitter &, ArrayRef<Argument>)> run;
  /// Only such a converter sees a complex tensor, and it sees nothing else.
  bool takesComplex = false;
};

class ConverterTable {
public:
  static const ConverterTable &get();

  ArrayRef<Converter> lookup(StringRef name) const;

  /// Writes a Markdown table of the names in each group.
  void print(raw_ostream &os) const;

  void startGroup(StringRef title) { groups.emplace_back().title = title; }

  /// Adds `function` under each of `names`, after any earlier overloads.
  template <typename Result, typename... Params>
  void add(ArrayRef<StringRef> names, Result (*function)(Emitter &, Params...),
           ResultKind resultKind = ResultKind::Independent) {
    add(names, {resultKind, wrap<Params...>(function),
                (std::is_same_v<Params, Complex> || ...)});
  }

  /// A formula finds the emitter in its first parameter.
  template <typename Result, typename... Params>
  void add(ArrayRef<StringRef> names, Result (*formula)(Real, Params...),
           ResultKind resultKind = ResultKind::Independent) {
    auto function = [formula](Emitter &, auto &...parameters) {
      return formula(parameters...);
    };
    add(names, {resultKind, wrap<Real, Params...>(function)});
  }

  void add(ArrayRef<StringRef> names, const Converter &converter);

  /// Lets the ops `names` take a first tensor with no axes as one with a single
  /// element, whose axis is 0 or -1. Their results then have no axes either.
  void allowAxisOfScalar(ArrayRef<StringRef> names);
  void allowAxisOfScalarInGroup() { allowAxisOfScalar(groups.back().names); }

private:
  template <typename... Params, typename Function>
  static auto wrap(Function function) {
    return [function](Emitter &emitter, ArrayRef<Argument> arguments) {
      auto call = [&](auto &&...parameters) -> std::optional<Argument> {
        if (!unpackAll(emitter, arguments, parameters...))
          return std::nullopt;
        return pack(function(emitter, parameters...));
      };
      return call(std::remove_cvref_t<Params>{}...);
    };
  }

  struct Group {
    StringRef title;
    SmallVector<StringRef> names;
  };

  llvm::StringMap<SmallVector<Converter, 1>> converters;
  std::vector<Group> groups;
};

void addArithmeticConverters(ConverterTable &table);
void addAttentionConverters(ConverterTable &table);
void addCheckConverters(ConverterTable &table);
void addComplexConverters(ConverterTable &table);
void addConvertedLayerConverters(ConverterTable &table);
void addConvolutionConverters(ConverterTable &table);
void addDecomposedConverters(ConverterTable &table);
void addDynamicQuantizationConverters(ConverterTable &table);
void addEmbeddingConverters(ConverterTable &table);
void addFunctionConverters(ConverterTable &table);
void addIndexingConverters(ConverterTable &table);
void addLookupConverters(ConverterTable &table);
void addLabelConverters(ConverterTable &table);
void addLogicConverters(ConverterTable &table);
void addMatmulConverters(ConverterTable &table);
void addNormalizationConverters(ConverterTable &table);
void addPaddingConverters(ConverterTable &table);
void addPoolingConverters(ConverterTable &table);
void addQuantizationConverters(ConverterTable &table);
void addRecurrentConverters(ConverterTable &table);
void addReductionConverters(ConverterTable &table);
void addResizingConverters(ConverterTable &table);
void addScanConverters(ConverterTable &table);
void addScatterConverters(ConverterTable &table);
void addShapeConverters(ConverterTable &table);
void addSizeConverters(ConverterTable &table);
void addSortingConverters(ConverterTable &table);
void addWriteConverters(ConverterTable &table);

//===----------------------------------------------------------------------===//
// What converters share
//===----------------------------------------------------------------------===//

/// Returns the numbers that `tensor` holds, which for an integer one are codes.
Value getNumbers(Emitter &emitter, const Tensor &tensor);

/// Returns `input` in the dtype that it is summed, or multiplied, in.
Typed prepareSum(Emitter &emitter, Typed input, std::optional<Dtype> dtype);
/// Divides integers, and fails on a divisor of zero.
Value emitQuotient(Emitter &emitter, Value dividend, Value divisor,
                   Rounding rounding);
/// Returns `indices` into an axis of `size`, and checks them at run time unless
/// they are constants. With `wraps`, they may count from its end.
Value getIndices(Emitter &emitter, Typed indices, Size size,
                 bool wraps = false);

/// A tensor whose axes that other tensors index have become one.
struct MergedAxes {
  Value input;
  int64_t axis;
  /// Into that axis, with the shape that the indices broadcast to.
  Value indices;
  /// How the axes were permuted before they were merged.
  Ints order;

  /// Returns nothing after reporting an error.
  static std::optional<MergedAxes> get(Emitter &emitter, Value input,
                                       ArrayRef<std::optional<Typed>> indices);
};

/// Returns what to call the inputs whose values `tensor` is computed from.
std::string describeInputs(Value tensor);

/// Replaces `axis` with the axes of `indices`, which lie within it.
Value emitLookup(Emitter &emitter, Value input, int64_t axis, Value indices);

/// Gives `axis` a size of `count`, where position `i` comes from
/// `getSource(i)`.
Value remap(Emitter &emitter, Value input, StaticAxis axis, int64_t count,
            function_ref<int64_t(int64_t)> getSource);
/// Likewise along a run-time size, where `getSources` gets the positions and
/// the size as tensors.
Value remapAtRunTime(Emitter &emitter, Value input, int64_t axis, Size count,
                     function_ref<Real(Real, Real)> getSources);

/// Returns 1 where a column is at most, or at least, `offset` past its row.
Value emitTriangle(Emitter &emitter, Size rows, Size columns, int64_t offset,
                   bool isLower);

/// Repeats each element along `axis` `count` times.
Value emitRepeats(Emitter &emitter, Value input, int64_t axis, int64_t count);

/// Quantizes with one step for the whole tensor, as torch.ao's dynamic layers
/// do.
Value emitDynamicallyQuantized(Emitter &emitter, Value input, Dtype dtype,
                               bool reducesRange);
/// Quantizes each row to the codes from -127 to 127, with a step of its own.
Value emitQuantizedRows(Emitter &emitter, Value input);
/// Returns the position of the first maximum, or NaN, and keeps the axis.
Value emitArgmax(Emitter &emitter, Value input, int64_t dim);
Value emitSlice(Emitter &emitter, Value input, int64_t dim,
                std::optional<Size> start, std::optional<Size> end,
                int64_t step);
Value emitSelect(Emitter &emitter, Value input, int64_t dim, Size index);

Value emitCat(Emitter &emitter, const SmallVector<Value> &inputs, int64_t axis);

/// Returns null after reporting an error.
QuantizerAttr getDtypeQuantizer(Emitter &emitter, Formula formula,
                                const NDArray &scales,
                                const NDArray &zeroPoints,
                                std::optional<int64_t> axis, Dtype dtype);

/// Rounds `value` to the grid of `like`, as most of PyTorch's quantized kernels
/// do.
Value requantizeLike(Emitter &emitter, Value value, QuantizerAttr like);
/// Gives `value` the dtype and the grid of `input`.
Quantized requantize(Emitter &emitter, Value value, const Quantized &input,
                     Formula formula);
/// Returns how PyTorch rounds in a pool or a `cat` of the quantized `input`.
Formula getFormulaForLayout(const Argument &input);

/// Ends a layer: gives `value` the dtype of `input`, on a new grid.
Quantized requantize(Emitter &emitter, Value value, const Quantized &input,
                     double scale, int64_t zeroPoint,
                     Formula formula = Formula::RoundThenShift);

} // namespace mlir::qtensor::aten

#endif // QTENSOR_LIB_IMPORT_ATEN_CONVERTER_H
