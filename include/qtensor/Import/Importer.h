//===- Importer.h - Build qtensor IR from ATen nodes ------------*- C++ -*-===//

#ifndef QTENSOR_IMPORT_IMPORTER_H
#define QTENSOR_IMPORT_IMPORTER_H

#include "qtensor/Import/Builder/SizeEquations.h"
#include "qtensor/Import/Node.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"

namespace mlir::qtensor::aten {

class Aliases;

/// Builds a function from the nodes that a reader sends it, in program order.
/// The reader gets each result back at once, so that it can follow control flow
/// that depends on shapes. Importing goes on after an error, to find them all.
class Importer {
public:
  /// With `strict`, an import that fails also reports what a strict check of
  /// eps finds in the part that it could read.
  Importer(Location loc, ArrayRef<Type> inputTypes,
           ArrayRef<std::string> labels, bool strict);
  ~Importer();

  ArrayRef<Argument> getInputs() const { return inputs; }

  /// Returns the node's result, or `Poison` after reporting why there is none.
  Argument convert(const Node &node);
  /// Likewise, but reports and returns nothing if no converter takes the node.
  std::optional<Argument> tryConvert(const Node &node);
  /// Reports the last such node. If that is part of the decomposition of
  /// `node`, its op is the `needed` one. A `reason` says why it has no
  /// decomposition.
  Argument refuse(const Node &node, StringRef needed = "",
                  StringRef reason = "");

  /// Returns the tensor of quantized dtype that holds `codes`.
  Argument addQuantizedConstant(Location loc, const TypedArray &codes,
                                const NDArray &scales,
                                const NDArray &zeroPoints,
                                std::optional<int64_t> axis, Dtype dtype);
  /// Returns a tensor that starts as `constant`, and that ops can write to.
  /// Unless it `isLocal`, it is older than any branch or loop that is open.
  Argument addVariable(Location loc, const Constant &constant,
                       bool isLocal = false);

  /// Both sides of a branch on a tensor are computed. Between these two calls,
  /// a write to an older tensor takes effect only if `condition` is `side`.
  void enterBranch(const Argument &condition, bool side, Location loc);
  void leaveBranch();
  /// Returns the result of such a branch, from those of its sides.
  Argument join(const Argument &condition, const Argument &ifTrue,
                const Argument &ifFalse, Location loc);

  /// Starts the body of a loop that runs while `condition` holds, and returns
  /// the values that stand for `carried` in it.
  std::vector<Argument> enterLoop(const Argument &condition,
                                  ArrayRef<Argument> carried, Location loc);
  /// Ends that body with the next condition and values, and returns the last.
  std::vector<Argument> leaveLoop(const Argument &condition,
                                  ArrayRef<Argument> carried, Location loc);

  /// Reports a problem that makes the import fail.
  InFlightDiagnostic emitError(Location loc);
  bool hasFailed() const { return numErrors != 0; }

  /// Returns the module that computes `result`, or null if anything failed.
  OwningOpRef<ModuleOp> finish(const Argument &result);

private:
  struct Loop {
    Operation *op;
    std::vector<Argument> initial;
    std::vector<Argument> carried;
  };

  Emitter getEmitter(Location loc);
  LogicalResult prepareToRead(const Argument &argument, Location loc);
  /// Returns a tensor with no axes, or null after reporting why there is none.
  Value getCondition(const Argument &condition, Location loc);
  Argument record(const Argument &result);
  void checkPartialFunction();

  OwningOpRef<ModuleOp> module;
  func::FuncOp function;
  std::unique_ptr<Aliases> aliases;
  std::vector<Argument> inputs;
  std::vector<Loop> loops;
  /// For the emitters.
  std::array<float, 2> hugeIntegers = {};
  SizeEquations sizeEquations;
  /// Why a converter has declined the last node, if one has.
  std::string declined;
  bool strict;
  int64_t numNodes = 0;
  unsigned numErrors = 0;
};

constexpr llvm::StringLiteral kObserverIsOnMessage =
    "an observer is still on, so the model's scales change with every input; "
    "convert the model, or apply disable_observer to it, from "
    "torch.ao.quantization or torchao.quantization.pt2e (eval() is not enough)";

constexpr llvm::StringLiteral kChangesStateMessage =
    "the model changes its own state when it runs, so it has no fixed result; "
    "if it is in training mode, call eval() on it";

/// A reader computes whatever depends on constants alone, but must leave the op
/// `name` to the importer if its eps, its names or its dims would be lost.
bool mustBeImported(StringRef name);

/// Whether the op `name` gives a view with labels. A reader makes the memory of
/// a constant a variable first, so that a write through the view is not lost.
bool isLabelledView(StringRef name);

/// Writes a Markdown table of the ops that have converters.
void printSupportedOps(raw_ostream &os);

/// Says how a tensor that the op `name` gave differs from the dtype and the
/// shape that PyTorch gives it. A run-time size agrees with any other.
std::optional<std::string> findMismatch(StringRef name, const Argument &result,
                                        Dtype dtype, ArrayRef<int64_t> shape);

} // namespace mlir::qtensor::aten

#endif // QTENSOR_IMPORT_IMPORTER_H
