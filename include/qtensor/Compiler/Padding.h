//===- Padding.h - Have a compiled model skip padding -----------*- C++ -*-===//

#ifndef QTENSOR_COMPILER_PADDING_H
#define QTENSOR_COMPILER_PADDING_H

#include "mlir/Support/LLVM.h"
#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"

#include <optional>
#include <string>
#include <vector>

namespace mlir::qtensor {

/// The axes of an input or an output that run along those of the mask.
struct PaddedAxes {
  std::optional<unsigned> rows;
  std::vector<unsigned> positions;
};

/// The sizes that a model takes along an axis.
struct SizeRange {
  int64_t least = 1, bound = 1;
};

/// Where the rows and the positions of a padded batch lie in a model's tensors.
struct PaddingLayout {
  /// The input that is zero at the padding.
  unsigned mask = 0;
  std::vector<PaddedAxes> inputs, outputs;
  SizeRange rows, length;
};

/// Returns the layout of a `file` that `compile` gave, or why its tensors
/// cannot be cut into rows.
llvm::Expected<PaddingLayout> findPaddingLayout(StringRef file, unsigned mask);

/// Returns `file` as one whose runs skip the padding. It is for the caller to
/// make sure that no row's results depend on that, or on the other rows.
std::string markPadding(StringRef file, const PaddingLayout &layout);

} // namespace mlir::qtensor

#endif // QTENSOR_COMPILER_PADDING_H
