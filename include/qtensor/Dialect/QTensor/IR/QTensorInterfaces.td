//===- QTensorInterfaces.td - What each op states once -----*- tablegen -*-===//

#ifndef QTENSOR_INTERFACES_TD
#define QTENSOR_INTERFACES_TD

include "mlir/IR/Interfaces.td"

class QTensor_OpInterface<string name, list<Interface> bases = []>
    : OpInterface<name, bases> {
  let cppNamespace = "::mlir::qtensor";
}

def InferAxesOpInterface : QTensor_OpInterface<"InferAxesOpInterface"> {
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
    : QTensor_OpInterface<"DimRuleOpInterface", [InferAxesOpInterface]> {
  let description = [{
    An op that says where each axis of each operand goes. The result's sizes and
    names, the moves of a static or a run-time eps, the least dynamic sizes and
    the indexing maps of a `linalg.generic` all follow from that rule.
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
      return rule->inferResultAxes($_op->getOperands());
    }
  }];
}

def EpsLawOpInterface : QTensor_OpInterface<"EpsLawOpInterface"> {
  let description = [{
    An op that can tell from its operands' grids which grid its result lies on.
    A law holds over the reals: if the operands lie on their grids, the exact
    result lies on the one that it returns. Claiming none is always sound.
  }];
  let methods = [
    InterfaceMethod<"Returns the grid of the result, or `Grid::none()`.",
      "::mlir::qtensor::Grid", "inferGrid">
  ];
}

def EvaluableOpInterface : QTensor_OpInterface<"EvaluableOpInterface"> {
  let description = [{
    An op that defines the bits of its result, which every target must give. It
    uses plain loops, which share no indexing code with the lowerings that they
    check. An array holds floats, or codes less their zero point.
  }];
  let methods = [
    InterfaceMethod<"Computes the result.", "::mlir::qtensor::NDArray",
      "evaluate", (ins "::mlir::qtensor::OperandArrays":$arrays,
                       "const ::mlir::qtensor::SymbolValues &":$symbols)>
  ];
}

def PointwiseOpInterface : QTensor_OpInterface<"PointwiseOpInterface"> {
  let description = [{
    An op that computes each element from its operands' elements at the same
    position. A chain of such ops between two quantizers can become a table.
  }];
  let methods = [
    InterfaceMethod<"Computes the result in double precision.",
      "::mlir::qtensor::NDArray", "evaluateInDouble",
      (ins "::mlir::qtensor::OperandArrays":$arrays)>
  ];
  let extraTraitClassDeclaration = [{
    /// A double rounds to the f32 that one correctly rounded operation gives.
    ::mlir::qtensor::NDArray evaluate(::mlir::qtensor::OperandArrays arrays,
                                      const ::mlir::qtensor::SymbolValues &) {
      return ::mlir::qtensor::detail::roundToStorage(
          $_op.evaluateInDouble(arrays), $_op.getType());
    }
  }];
}

def AlgebraOpInterface : QTensor_OpInterface<"AlgebraOpInterface"> {
  let description = [{
    The identities by which passes reorder ops. The answers follow from an op's
    traits, unless they depend on its attributes or on the operand.
  }];
  let methods = [
    InterfaceMethod<
      "Returns the operands that each element of the result is a copy from.",
      "::llvm::MutableArrayRef<::mlir::OpOperand>", "getCopiedOperands", (ins),
      "", "return ::mlir::qtensor::detail::getCopiedOperandsByTraits($_op);">,
    InterfaceMethod<[{
        Returns true if the result never falls as operand number `variable`
        rises. The other operand is the finite `constant`, or null if none.
      }], "bool", "isMonotonicIn",
      (ins "unsigned":$variable, "const ::mlir::qtensor::NDArray *":$constant),
      "", "return $_op->template hasTrait<::mlir::qtensor::IsMonotonic>();">,
    InterfaceMethod<"Returns how the result scales with the operands.",
      "::mlir::qtensor::Homogeneity", "getHomogeneity", (ins),
      "", "return ::mlir::qtensor::detail::getHomogeneityByTraits($_op);">
  ];
  let verify = "return ::mlir::qtensor::detail::verifySameStorage($_op);";
}

def BatchableOpInterface : QTensor_OpInterface<"BatchableOpInterface"> {
  let description = [{
    An op that treats more axes in front of its operands as a batch. That is how
    it runs for all values of first-class dims.
  }];
  let methods = [
    InterfaceMethod<"Adjusts the attributes to `count` more axes in front.",
      "void", "shiftAxes", (ins "int64_t":$count), "", "return;">
  ];
}

#endif // QTENSOR_INTERFACES_TD
