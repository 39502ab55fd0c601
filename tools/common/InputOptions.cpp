//===- InputOptions.cpp - Flags that describe a model's inputs ------------===//

#include "InputOptions.h"

#include "mlir/IR/Diagnostics.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSwitch.h"

using namespace mlir;
using namespace mlir::qtensor;

namespace cl = llvm::cl;

InputOptions::InputOptions(cl::OptionCategory &category)
    : inputs("input", cl::cat(category), cl::value_desc("1x3x224x224xf32"),
             cl::desc("The shape and dtype of an input; once for each")),
      names("names", cl::cat(category), cl::value_desc("batch,c,h,w"),
            cl::desc("The names of an input's axes, any of which may be "
                     "empty; once for each input")),
      dynamic("dynamic", cl::cat(category), cl::value_desc("batch=64"),
              cl::desc("Let a named axis take any size up to a bound")) {}

FailureOr<Signature> InputOptions::getSignature(MLIRContext &context) const {
  Location loc = UnknownLoc::get(&context);
  Signature signature;
  for (StringRef input : inputs) {
    auto parts = llvm::to_vector(llvm::split(input, 'x'));
    std::vector<int64_t> &shape = signature.shapes.emplace_back();
    bool isValid = llvm::none_of(llvm::drop_end(parts), [&](StringRef size) {
      return size.getAsInteger(10, shape.emplace_back());
    });
    signature.dtypes.emplace_back(llvm::StringSwitch<StringRef>(parts.back())
                                      .Case("f32", "float32")
                                      .Cases("ui8", "u8", "uint8")
                                      .Case("i8", "int8")
                                      .Case("i16", "int16")
                                      .Case("i32", "int32")
                                      .Case("i64", "int64")
                                      .Case("i1", "bool")
                                      .Default(""));
    if (!isValid || signature.dtypes.back().empty())
      return emitError(loc) << "--input must give a shape and the dtype f32 "
                               "(float32), ui8, i8, i16, i32, i64 or i1 "
                               "(bool), as in 1x3x224x224xf32, but is '"
                            << input << "'";
  }
  for (StringRef list : names) {
    std::vector<std::string> &axisNames = signature.names.emplace_back();
    for (StringRef name : llvm::split(list, ','))
      axisNames.push_back(name.trim().str());
  }
  for (StringRef entry : dynamic) {
    auto [name, bound] = entry.rsplit('=');
    if (bound.getAsInteger(10, signature.dynamic[name.str()]))
      return emitError(loc) << "--dynamic must give a name and a bound, as in "
                               "batch=64, but is '"
                            << entry << "'";
  }
  return signature;
}
