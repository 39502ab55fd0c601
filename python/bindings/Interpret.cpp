//===- Interpret.cpp - Run an entry in the interpreter --------------------===//

#include "Interpret.h"

#include "Signals.h"
#include "qtensor/Dialect/QTensor/IR/QTensorOps.h"
#include "qtensor/Interpreter/Interpreter.h"
#include "qtensor/Support/FloatEnvironment.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::qtensor;
using namespace qtensor_python;

template <typename... Args>
[[noreturn]] static void refuse(const char *format, const Args &...arguments) {
  throw nb::value_error(llvm::formatv(format, arguments...).str().c_str());
}

/// The interpreter holds codes less their zero point.
static NDArray addZeroPoint(const NDArray &values, Type type, int64_t sign) {
  auto tensor = cast<QTensorType>(type);
  auto shift = static_cast<double>(sign * tensor.getGrid().zeroPoint);
  return tensor.hasCodes() ? values.map([&](double n) { return n + shift; })
                           : values;
}

/// Returns the stored values of `array`, which messages call `label`.
static NDArray readArray(const InputArray &array, Type type,
                         DictionaryAttr attrs, const std::string &label) {
  std::string given = getDtypeName(array.dtype());
  if (std::string own = getCallersDtype(type, attrs); given != own)
    throw nb::type_error(
        (label + " must be " + own + ", but is " + given).c_str());
  NDArray values(ArrayRef(array.shape_ptr(), array.ndim()));
  widenElements(cast<QTensorType>(type).getElementType(), array.data(),
                values.getValues());
  return values;
}

static OutputArray toArray(const NDArray &stored, Type type,
                           DictionaryAttr attrs) {
  OutputArray array =
      allocateArray(stored.getShape(), getCallersDtype(type, attrs));
  narrowElements(cast<QTensorType>(type).getElementType(), stored.getValues(),
                 array.data());
  return array;
}

/// Returns the stored values of each argument. `values` gains the states that
/// take their sizes from this call.
static SmallVector<NDArray> readArguments(func::FuncOp entry,
                                          const StateDeclarations &states,
                                          ArrayRef<InputArray> inputs,
                                          StateValues &values) {
  if (size_t count = EntryInfo(entry).inputDtypes.size();
      count != inputs.size())
    refuse("the model takes {0} inputs, but got {1}", count, inputs.size());
  SmallVector<NDArray> arguments(entry.getNumArguments());
  SmallVector<unsigned> fresh;
  DenseMap<Symbol, int64_t> symbols;
  size_t numInputs = 0;
  for (auto [index, type] : llvm::enumerate(entry.getArgumentTypes())) {
    DictionaryAttr attrs = entry.getArgAttrDict(index);
    StringAttr state = getStateRead(entry, index);
    if (!state) {
      arguments[index] = readArray(inputs[numInputs], type, attrs,
                                   "input " + std::to_string(numInputs));
      ++numInputs;
    } else if (values.contains(state.str())) {
      arguments[index] = readArray(nb::cast<InputArray>(values[state.str()]),
                                   type, attrs, "state '" + state.str() + "'");
    } else {
      fresh.push_back(index);
      continue;
    }
    for (auto [size, actual] : llvm::zip(cast<QTensorType>(type).getSizes(),
                                         arguments[index].getShape())) {
      Symbol symbol = size.asSymbol();
      int64_t earlier =
          symbol ? symbols.try_emplace(symbol, actual).first->second : actual;
      if (state && earlier != actual)
        refuse("axis '{0}' has size {1} in this call, but size {2} in state "
               "'{3}'; reset the state to change it",
               symbol.getName().getValue(), earlier, actual, state.getValue());
    }
  }
  for (unsigned index : fresh) {
    StringAttr name = getStateRead(entry, index);
    const StateDeclaration &state = states.find(name)->second;
    Type type = entry.getArgumentTypes()[index];
    NDArray &value = arguments[index] =
        NDArray(llvm::map_to_vector(state.axes, [&](Axis axis) {
          return axis.size.evaluate(
              [&](Symbol symbol) { return symbols.lookup(symbol); });
        }));
    if (state.initial) {
      TypedArray initial = TypedArray::fromAttr(state.initial);
      widenElements(cast<QTensorType>(type).getElementType(),
                    initial.getBytes().data(), value.getValues());
    }
    values[name.str()] =
        nb::cast(toArray(value, type, entry.getArgAttrDict(index)));
  }
  return arguments;
}

static void verifyHasRoom(StringAttr name, const StateDeclaration &state,
                          ArrayRef<int64_t> shape) {
  for (auto [axis, size] : llvm::zip_equal(state.axes, shape))
    if (size > axis.size.getUpperBound())
      refuse("axis '{0}' of state '{1}' would have size {2}, but its bound is "
             "{3}",
             axis.name.getValue(), name.getValue(), size,
             axis.size.getUpperBound());
}

std::pair<std::vector<OutputArray>, StateValues> qtensor_python::interpretEntry(
    func::FuncOp entry, const StateDeclarations &states,
    const std::vector<InputArray> &inputs, StateValues values) {
  DefaultFloatEnvironment environment;
  SmallVector<NDArray> arguments = readArguments(entry, states, inputs, values);
  for (auto [argument, type] :
       llvm::zip_equal(arguments, entry.getArgumentTypes()))
    argument = addZeroPoint(argument, type, /*sign=*/-1);
  SignalPoll signals;
  auto outputs =
      withoutGIL([&] { return interpret(entry, arguments, signals); });
  if (!outputs) {
    std::string message = toString(outputs.takeError());
    signals.rethrow();
    throw nb::value_error(message.c_str());
  }
  std::vector<OutputArray> results;
  for (auto [index, output, type] :
       llvm::enumerate(*outputs, entry.getResultTypes())) {
    OutputArray array = toArray(addZeroPoint(output, type, /*sign=*/1), type,
                                entry.getResultAttrDict(index));
    if (StringAttr state = getStateWritten(entry, index)) {
      verifyHasRoom(state, states.find(state)->second, output.getShape());
      values[state.str()] = nb::cast(array);
    } else {
      results.push_back(std::move(array));
    }
  }
  return {std::move(results), std::move(values)};
}
