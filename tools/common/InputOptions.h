//===- InputOptions.h - Flags that describe a model's inputs ----*- C++ -*-===//

#ifndef QTENSOR_TOOLS_COMMON_INPUTOPTIONS_H
#define QTENSOR_TOOLS_COMMON_INPUTOPTIONS_H

#include "qtensor/Import/Signature.h"

#include "llvm/Support/CommandLine.h"

namespace mlir::qtensor {

/// Registers `--input`, `--names` and `--dynamic`.
class InputOptions {
public:
  explicit InputOptions(llvm::cl::OptionCategory &category);

  bool isEmpty() const {
    return inputs.empty() && names.empty() && dynamic.empty();
  }

  /// Emits an error in `context` if a flag is malformed.
  FailureOr<Signature> getSignature(MLIRContext &context) const;

  /// Returns the flags as they were given, for another program.
  std::vector<std::string> getFlags() const;

private:
  llvm::cl::list<std::string> inputs;
  llvm::cl::list<std::string> names;
  llvm::cl::list<std::string> dynamic;
};

} // namespace mlir::qtensor

#endif // QTENSOR_TOOLS_COMMON_INPUTOPTIONS_H
