//===- Importer.h - Build qtensor IR from ATen nodes ------------*- C++ -*-===//

#ifndef QTENSOR_IMPORT_IMPORTER_H
#define QTENSOR_IMPORT_IMPORTER_H

#include "qtensor/Import/Node.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"

namespace mlir::qtensor::aten {

/// Builds a function from the nodes that a reader sends it, in program order.
/// The reader gets each result back at once, so that it can follow control flow
/// that depends on shapes. Importing goes on after an error, to find them all.
class Importer {
public:
  Importer(Location loc, ArrayRef<Type> inputTypes);

  ArrayRef<Argument> getInputs() const { return inputs; }

  /// Returns the node's result, or `Poison` after reporting why there is none.
  Argument convert(const Node &node);

  /// Returns the tensor of quantized dtype that holds `codes`.
  Argument addQuantizedConstant(Location loc, const NDArray &codes,
                                const NDArray &scales,
                                const NDArray &zeroPoints,
                                std::optional<int64_t> axis, int64_t dtype);

  /// Reports a problem that makes the import fail.
  InFlightDiagnostic emitError(Location loc);
  bool hasFailed() const { return numErrors != 0; }

  /// Returns the module that computes `result`, or null if anything failed.
  OwningOpRef<ModuleOp> finish(const Argument &result);

private:
  LogicalResult verifyUpToDate(const Argument &argument, Location loc);

  OwningOpRef<ModuleOp> module;
  func::FuncOp function;
  std::vector<Argument> inputs;
  unsigned numErrors = 0;
};

constexpr llvm::StringLiteral kObserverIsOnMessage =
    "an observer is still on, so the model's scales change with every input; "
    "convert the model, or apply torch.ao.quantization.disable_observer to it "
    "(eval() is not enough)";

/// Whether the op `name` is a quantizer. A reader computes whatever depends on
/// constants alone, but must leave these to the importer, or their eps is lost.
bool isQuantizer(StringRef name);

} // namespace mlir::qtensor::aten

#endif // QTENSOR_IMPORT_IMPORTER_H
