//===- Rehearsal.h - Hold imported ops to PyTorch's own rules ---*- C++ -*-===//

#ifndef QTENSOR_LIB_IMPORT_TORCHSCRIPT_REHEARSAL_H
#define QTENSOR_LIB_IMPORT_TORCHSCRIPT_REHEARSAL_H

#include "Constants.h"

#include "llvm/ADT/StringSet.h"

#include <torch/csrc/jit/ir/ir.h>

namespace mlir::qtensor::aten {

/// An archive has no types, so PyTorch runs each imported op on stand-ins, to
/// show its errors and the dtypes and shapes of its results. That takes the CPU
/// kernels: LibTorch lacks many of the meta ones, and those skip checks.
class Rehearsal {
public:
  Rehearsal(Importer &importer, const Constants &constants)
      : importer(importer), constants(constants) {}

  /// Has `convert` import `call`, which stands for `node` with `inputs`.
  /// Returns `Poison` after reporting that PyTorch disagrees.
  Argument convertAndVerify(torch::jit::Node *node,
                            ArrayRef<c10::IValue> inputs, const Node &call,
                            function_ref<Argument()> convert);

private:
  Importer &importer;
  const Constants &constants;
  /// Most layers are like an earlier one.
  llvm::StringSet<> verified;
};

} // namespace mlir::qtensor::aten

#endif // QTENSOR_LIB_IMPORT_TORCHSCRIPT_REHEARSAL_H
