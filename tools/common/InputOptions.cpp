//===- InputOptions.cpp - Flags that describe a model's inputs ------------===//

#include "InputOptions.h"

#include "mlir/IR/Location.h"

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
  return Signature::parse(inputs, names, dynamic, UnknownLoc::get(&context));
}

std::vector<std::string> InputOptions::getFlags() const {
  std::vector<std::string> flags;
  for (const cl::list<std::string> &option :
       {std::cref(inputs), std::cref(names), std::cref(dynamic)})
    for (const std::string &value : option)
      flags.push_back(("--" + option.ArgStr + "=" + value).str());
  return flags;
}
