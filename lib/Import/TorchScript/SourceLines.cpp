//===- SourceLines.cpp - Find the user's line in a stack ------------------===//

#include "SourceLines.h"

#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace mlir::qtensor;

bool qtensor::isUserFile(StringRef file) {
  constexpr std::array kLibraryPaths{"-packages/torch/", "/torchao/",
                                     "/brevitas/",       "/nncf/",
                                     "/qtensor/_",       "/qtensor/named/"};
  return !file.empty() && !file.starts_with("<eval_with_key>") &&
         llvm::none_of(kLibraryPaths,
                       [&](StringRef path) { return file.contains(path); });
}

FileLineColLoc qtensor::findUserFrame(MLIRContext *context, StringRef stack) {
  for (StringRef frame : llvm::split(stack, '\n')) {
    auto [file, digits] = frame.rsplit("): ").first.rsplit('(');
    unsigned line = 0;
    if (!digits.getAsInteger(10, line) && isUserFile(file))
      return FileLineColLoc::get(context, file, line, /*column=*/1);
  }
  return {};
}
