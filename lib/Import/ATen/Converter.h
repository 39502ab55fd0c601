//===- Converter.h - The table of ATen converters ---------------*- C++ -*-===//
//
// A converter is a function whose parameters, after the emitter, mirror the
// op's schema. Their types say what it accepts, so it holds no argument checks,
// and an op with several overloads has a converter for each.
//
//===----------------------------------------------------------------------===//

#ifndef QTENSOR_LIB_IMPORT_ATEN_CONVERTER_H
#define QTENSOR_LIB_IMPORT_ATEN_CONVERTER_H

#include "Emitter.h"
#include "qtensor/Import/Node.h"

namespace mlir::qtensor::aten {

/// A parameter that takes a tensor of quantized dtype.
struct Quantized {
  Value value;
  QuantizerAttr quantizer;
};

/// A parameter that takes anything.
struct Ignored {};

// Each of these fills in a parameter, if the argument suits its type.
bool unpack(Emitter &, const Argument &argument, Value &tensor);
bool unpack(Emitter &, const Argument &argument, Quantized &tensor);
bool unpack(Emitter &, const Argument &argument, NDArray &constant);
bool unpack(Emitter &, const Argument &argument, int64_t &integer);
bool unpack(Emitter &, const Argument &argument, bool &flag);
bool unpack(Emitter &, const Argument &argument, double &number);
bool unpack(Emitter &, const Argument &argument, Size &size);
bool unpack(Emitter &, const Argument &argument, StringRef &text);
bool unpack(Emitter &, const Argument &argument, std::monostate &none);
bool unpack(Emitter &, const Argument &argument, Argument &itself);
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
Argument pack(const Quantized &tensor);
Argument pack(Size size);
Argument pack(ArrayRef<Value> values);
inline Argument pack(Argument argument) { return argument; }

/// How an op's results relate to its first tensor argument.
enum class ResultKind : uint8_t {
  /// The converter's result stands as it is.
  Independent,
  /// Some of the argument's elements, in a new tensor of the same dtype.
  Selected,
  /// Likewise, but perhaps in the same memory.
  View,
  /// New values, which a quantized dtype rounds to the argument's grid.
  Rounded,
};

struct Converter {
  ResultKind resultKind;
  /// Returns nothing if the arguments do not suit the parameters.
  std::function<std::optional<Argument>(Emitter &, ArrayRef<Argument>)> run;
};

class ConverterTable {
public:
  static const ConverterTable &get();

  ArrayRef<Converter> lookup(StringRef name) const;

  /// Adds `function` under each of `names`, after any earlier overloads.
  template <typename Result, typename... Params>
  void add(ArrayRef<StringRef> names, Result (*function)(Emitter &, Params...),
           ResultKind resultKind = ResultKind::Independent) {
    auto run = [function](Emitter &emitter, ArrayRef<Argument> arguments) {
      auto call = [&](auto &&...parameters) -> std::optional<Argument> {
        if (!unpackAll(emitter, arguments, parameters...))
          return std::nullopt;
        return pack(function(emitter, parameters...));
      };
      return call(std::remove_cvref_t<Params>{}...);
    };
    for (StringRef name : names)
      converters[name].push_back({resultKind, run});
  }

private:
  llvm::StringMap<SmallVector<Converter, 1>> converters;
};

void addArithmeticConverters(ConverterTable &table);
void addContractionConverters(ConverterTable &table);
void addPoolingConverters(ConverterTable &table);
void addQuantizationConverters(ConverterTable &table);
void addShapeConverters(ConverterTable &table);

// The float layers that the converters of quantized ones are built from.
Value emitConvolution(Emitter &emitter, Value input, Value weight,
                      std::optional<Value> bias, const Ints &strides,
                      const Ints &padding, const Ints &dilations,
                      int64_t groups);
Value emitLinear(Emitter &emitter, Value input, Value weight,
                 std::optional<Value> bias);
Value emitMatmul(Emitter &emitter, Value lhs, Value rhs);
Value emitBatchNorm(Emitter &emitter, Value input,
                    const std::optional<NDArray> &gamma,
                    const std::optional<NDArray> &beta, const NDArray &mean,
                    const NDArray &variance, double epsilon);
Value emitCat(Emitter &emitter, const SmallVector<Value> &inputs, int64_t axis);

/// Returns the quantizer of a tensor of the quantized `dtype`, a number of
/// PyTorch's `ScalarType`, or null after reporting an error.
QuantizerAttr getDtypeQuantizer(Emitter &emitter, Formula formula,
                                const NDArray &scales,
                                const NDArray &zeroPoints,
                                std::optional<int64_t> axis, int64_t dtype);

/// Rounds `value` to the grid of `like`, as PyTorch's quantized kernels do.
Quantized requantizeLike(Emitter &emitter, Value value, QuantizerAttr like);

/// The numbers of PyTorch's `ScalarType` that converters look at.
constexpr int64_t kFloat32Dtype = 6;
constexpr int64_t kQInt8Dtype = 12;
constexpr int64_t kQUInt8Dtype = 13;

} // namespace mlir::qtensor::aten

#endif // QTENSOR_LIB_IMPORT_ATEN_CONVERTER_H
