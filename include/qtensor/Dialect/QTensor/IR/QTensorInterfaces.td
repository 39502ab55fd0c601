//===- QTensorInterfaces.td - What each op states once -----*- tablegen -*-===//

#ifndef QTENSOR_INTERFACES_TD
#define QTENSOR_INTERFACES_TD

include "mlir/IR/Interfaces.td"

def InferAxesOpInterface : OpInterface<"InferAxesOpInterface"> {
  let cppNamespace = "::mlir::qtensor";
  let description = [{
    An op whose result axes follow from its operands and attributes. Builders
    and the verifier share the one inference.
  }];
  let methods = [
    InterfaceMethod<"Returns the result's axes, or emits an error.",
      "::llvm::FailureOr<::llvm::SmallVector<::mlir::qtensor::Axis>>",
      "inferAxes">
  ];
  let verify = "return ::mlir::qtensor::detail::verifyInferredAxes($_op);";
}

def DimRuleOpInterface
    : OpInterface<"DimRuleOpInterface", [InferAxesOpInterface]> {
  let cppNamespace = "::mlir::qtensor";
  let description = [{
    An op that is one loop nest. Its rule gives the result's axes, moves a
    per-axis eps from an operand to the result, and becomes the indexing maps
    of a `linalg.generic`.
  }];
  let methods = [
    InterfaceMethod<"Returns the op's dimension rule, or emits an error.",
      "::llvm::FailureOr<::mlir::qtensor::DimRule>", "getDimRule">
  ];
  let extraTraitClassDeclaration = [{
    ::llvm::FailureOr<::llvm::SmallVector<::mlir::qtensor::Axis>> inferAxes() {
      ::llvm::FailureOr<::mlir::qtensor::DimRule> rule = $_op.getDimRule();
      if (::llvm::failed(rule))
        return ::llvm::failure();
      return rule->resultAxes;
    }
  }];
}

def EpsLawOpInterface : OpInterface<"EpsLawOpInterface"> {
  let cppNamespace = "::mlir::qtensor";
  let description = [{
    An op that can tell from its operands' grids which grid its result lies on.
    Claiming none is always sound, and is the law of every other op.
  }];
  let methods = [
    InterfaceMethod<"Returns the grid of the result, or `Grid::none()`.",
      "::mlir::qtensor::Grid", "inferGrid">
  ];
}

#endif // QTENSOR_INTERFACES_TD
