//===- Decomposer.h - Ops in terms of other ops -----------------*- C++ -*-===//
//
// PyTorch defines most of its ops in terms of others, but only in Python. So a
// reader that finds no converter asks its caller for a decomposition.
//
//===----------------------------------------------------------------------===//

#ifndef QTENSOR_IMPORT_DECOMPOSER_H
#define QTENSOR_IMPORT_DECOMPOSER_H

#include "qtensor/Import/Node.h"

#include <complex>

namespace mlir::qtensor::aten {

struct TensorOutline {
  Dtype dtype;
  SmallVector<Size> sizes;
};

/// What a decomposition may know of an argument: all but a tensor's elements.
struct Outline
    : std::variant<std::monostate, bool, int64_t, double, std::complex<double>,
                   std::string, Size, TensorOutline, std::vector<Outline>> {
  using variant::variant;
};

/// Outlines a run-time size, or a tensor that is not quantized.
std::optional<Outline> getOutline(const Argument &argument);

struct Decomposition {
  /// In the text of TorchScript's IR. Its inputs are
  /// the tensors and the run-time sizes among the op's arguments, in order.
  std::optional<std::string> graph;
  /// Why there is none, if more can be said than that.
  std::string objection = {};
};

/// Finds a graph that does what an overload of an op does with `arguments`.
/// Given none, it gives an empty text if the op may have a graph for some.
using Decomposer = function_ref<Decomposition(
    StringRef name, StringRef overload, ArrayRef<Outline> arguments)>;

} // namespace mlir::qtensor::aten

#endif // QTENSOR_IMPORT_DECOMPOSER_H
