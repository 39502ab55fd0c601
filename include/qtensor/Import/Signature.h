//===- Signature.h - The inputs that a model is imported for ----*- C++ -*-===//

#ifndef QTENSOR_IMPORT_SIGNATURE_H
#define QTENSOR_IMPORT_SIGNATURE_H

#include "mlir/IR/Location.h"
#include "mlir/IR/Types.h"

#include <map>
#include <string>
#include <vector>

namespace mlir::qtensor {

/// The inputs of a model, as the user describes them.
struct Signature {
  std::vector<std::vector<int64_t>> shapes;
  /// Empty for float32, or NumPy's name for the dtype of each input.
  std::vector<std::string> dtypes;
  /// Empty, or the names of each input's axes, where "" is no name.
  std::vector<std::vector<std::string>> names;
  /// The axes whose size is chosen at run time, each with its bound.
  std::map<std::string, int64_t> dynamic;
  /// Empty, or how the inputs nest in the tuple of the model's arguments. It is
  /// JSON, as the dialect describes for results.
  std::string tree = {};
  /// Empty, or what to call each input in messages.
  std::vector<std::string> labels = {};

  /// Reads the values of the tools' flags `--input`, `--names` and `--dynamic`.
  static FailureOr<Signature> parse(ArrayRef<std::string> inputs,
                                    ArrayRef<std::string> names,
                                    ArrayRef<std::string> dynamic,
                                    Location loc);

  /// Returns the type of each input, or emits an error at `loc`.
  FailureOr<SmallVector<Type>> getTypes(Location loc) const;
};

} // namespace mlir::qtensor

#endif // QTENSOR_IMPORT_SIGNATURE_H
