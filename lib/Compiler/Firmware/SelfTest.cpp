//===- SelfTest.cpp - Hold firmware to the interpreter's bits -------------===//

#include "SelfTest.h"

#include "qtensor/Dialect/QTensor/IR/QTensorOps.h"
#include "qtensor/Interpreter/Interpreter.h"
#include "qtensor/Support/CSyntax.h"
#include "qtensor/Support/Cancellation.h"
#include "qtensor/Support/EntryFunction.h"
#include "qtensor/Support/States.h"

#include <format>
#include <random>

using namespace mlir;
using namespace mlir::qtensor;

using Codes = std::vector<NDArray>;

namespace {
/// Runs calls one after the other, and writes each down in C.
class SelfTestWriter {
public:
  SelfTestWriter(ModuleOp module, const FirmwareInterface &interface);

  llvm::Error addCall(size_t entry, const Codes &inputs);
  std::string finish() const;

private:
  llvm::Expected<Codes> run(func::FuncOp function, const Codes &inputs);
  std::string addArray(StringRef role, const NDArray &codes, Type dtype);

  const FirmwareInterface &interface;
  SmallVector<func::FuncOp> functions;
  /// As codes. A state that is not here has zeros.
  DenseMap<StringAttr, NDArray> states;
  std::string arrays, calls;
  int64_t numArrays = 0;
};
} // namespace

/// The interpreter holds codes less their zero point.
static NDArray shiftByZeroPoint(const NDArray &values, Value tensor,
                                int64_t sign) {
  auto shift = static_cast<double>(sign * getGrid(tensor).zeroPoint);
  return values.map([&](double value) { return value + shift; });
}

SelfTestWriter::SelfTestWriter(ModuleOp module,
                               const FirmwareInterface &interface)
    : interface(interface), functions(getEntryFunctions(module)) {
  for (func::FuncOp function : functions)
    for (ArrayAttr all :
         {function.getAllArgAttrs(), function.getAllResultAttrs()})
      for (Attribute attrs : all ? all.getValue() : ArrayRef<Attribute>())
        if (auto own = cast<DictionaryAttr>(attrs);
            own.contains(kStateAttrName) && own.contains(kInitialValueAttrName))
          states[own.getAs<StringAttr>(kStateAttrName)] =
              NDArray::fromAttr(own.getAs<ElementsAttr>(kInitialValueAttrName));
}

llvm::Expected<Codes> SelfTestWriter::run(func::FuncOp function,
                                          const Codes &inputs) {
  SmallVector<NDArray> arguments;
  auto next = inputs.begin();
  for (auto [index, argument] : llvm::enumerate(function.getArguments())) {
    StringAttr state = getStateRead(function, index);
    NDArray codes =
        state ? states.lookup_or(state,
                                 NDArray(getTensorType(argument).getShape()))
              : *next++;
    arguments.push_back(shiftByZeroPoint(codes, argument, -1));
  }
  llvm::Expected<SmallVector<NDArray>> results = interpret(
      function, arguments, [&] { return isCancelled(function.getContext()); });
  if (!results)
    return results.takeError();
  Codes outputs;
  for (auto [index, counts, result] : llvm::enumerate(
           *results, function.front().getTerminator()->getOperands())) {
    StringAttr state = getStateWritten(function, index);
    (state ? states[state] : outputs.emplace_back()) =
        shiftByZeroPoint(counts, result, 1);
  }
  return outputs;
}

std::string SelfTestWriter::addArray(StringRef role, const NDArray &codes,
                                     Type dtype) {
  if (dtype.isInteger(1))
    dtype = IntegerType::get(dtype.getContext(), 8, IntegerType::Unsigned);
  std::string name = std::format("{}_{}", role.str(), numArrays++);
  arrays += defineCArray(name, codes.narrow(dtype)) + "\n";
  return name;
}

llvm::Error SelfTestWriter::addCall(size_t entry, const Codes &inputs) {
  const EntryCodings &codings = interface.entries[entry];
  if (inputs.size() != codings.inputs.size())
    return llvm::createStringError(
        std::format("the model takes {} inputs, but got {}",
                    codings.inputs.size(), inputs.size()));
  llvm::Expected<Codes> outputs = run(functions[entry], inputs);
  if (!outputs)
    return outputs.takeError();

  std::string operands = "memory", comparisons;
  for (auto [codes, coding] : llvm::zip_equal(inputs, codings.inputs))
    operands += ", " + addArray("input", codes, coding.dtype);
  SmallVector<int64_t> offsets = interface.placeTestOutputs(entry);
  for (auto [index, codes, coding] :
       llvm::enumerate(*outputs, codings.outputs)) {
    operands += std::format(", (void *)(bytes + {})", offsets[index]);
    comparisons +=
        std::format("  if (differ(bytes + {}, {}, {}))\n    return {};\n",
                    offsets[index], addArray("expected", codes, coding.dtype),
                    getCodingBytes(coding), index + 1);
  }
  calls += std::format("  if ({}({}) != 0)\n    return 1;\n{}",
                       interface.getFunctionName(entry), operands, comparisons);
  return llvm::Error::success();
}

std::string SelfTestWriter::finish() const {
  return std::format(
      R"(/* Written by qtensor. The expected results are those of its interpreter. */

#include "{0}.h"

{1}
static int differ(const unsigned char *bytes, const void *expected, uint32_t count) {{
  uint32_t index;
  for (index = 0; index < count; ++index)
    if (bytes[index] != ((const unsigned char *)expected)[index])
      return 1;
  return 0;
}}

int32_t {0}_self_test(void *memory) {{
  unsigned char *bytes = (unsigned char *)memory;
  {0}_reset(memory);
{2}  return 0;
}}
)",
      interface.name, arrays, calls);
}

/// Draws codes from `low` to `high` steps around each input's zero point.
static Codes drawCodes(ArrayRef<Coding> inputs, double low, double high,
                       std::mt19937_64 &random) {
  Codes codes;
  for (const Coding &input : inputs) {
    auto clamp = [&](double steps) {
      return std::llrint(std::clamp<double>(
          input.zeroPoint.getValues().front() + steps, input.low, input.high));
    };
    // The standard's distributions differ between libraries.
    uint64_t count = clamp(high) - clamp(low) + 1;
    codes.push_back(NDArray(input.shape).map([&](double) {
      return static_cast<double>(clamp(low) +
                                 static_cast<int64_t>(random() % count));
    }));
  }
  return codes;
}

FailureOr<std::string>
qtensor::writeSelfTest(ModuleOp module, const FirmwareInterface &interface,
                       ArrayRef<Codes> given) {
  SelfTestWriter writer(module, interface);
  for (auto [index, inputs] : llvm::enumerate(given))
    if (llvm::Error error = writer.addCall(0, inputs))
      return emitError(module.getLoc())
             << "test input " << index << ": " << toString(std::move(error));

  // All codes, and then small ones. The rest are for a model that checks its
  // inputs, as it does indices.
  constexpr std::array<std::pair<double, double>, 5> kSpreads{
      {{-0x1p15, 0x1p15}, {-32, 32}, {0, 7}, {0, 1}, {1, 1}}};
  constexpr int kCallsPerEntry = 2;
  std::mt19937_64 random;
  for (size_t entry = given.empty() ? 0 : 1; entry < interface.entries.size();
       ++entry) {
    int numCalls = 0;
    std::string reason;
    for (auto [low, high] : kSpreads) {
      if (numCalls == kCallsPerEntry)
        break;
      llvm::Error error = writer.addCall(
          entry, drawCodes(interface.entries[entry].inputs, low, high, random));
      numCalls += !error;
      reason = toString(std::move(error));
    }
    if (numCalls == 0 && entry == 0)
      return emitError(module.getLoc())
             << "the model refuses random inputs, so its self-test needs some "
                "of yours: "
             << reason;
  }
  return writer.finish();
}
