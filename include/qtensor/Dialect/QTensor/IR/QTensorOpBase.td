//===- QTensorOpBase.td - What all qtensor ops share -------*- tablegen -*-===//

#ifndef QTENSOR_OP_BASE_TD
#define QTENSOR_OP_BASE_TD

include "mlir/IR/OpBase.td"
include "mlir/Interfaces/SideEffectInterfaces.td"
include "qtensor/Dialect/QTensor/IR/QTensorAttrs.td"
include "qtensor/Dialect/QTensor/IR/QTensorInterfaces.td"
include "qtensor/Dialect/QTensor/IR/QTensorTypes.td"

class QTensor_Trait<string name> : NativeOpTrait<name> {
  let cppNamespace = "::mlir::qtensor";
}

// The result keeps an eps only if the operands' steps agree.
def OperandEpsMustAgree : QTensor_Trait<"OperandEpsMustAgree">;
// Each element of the result is a copy of one of `getCopiedOperands`, so those
// and the result are stored in the same way.
def SameStorage : QTensor_Trait<"SameStorage">;
// Operands and result are all reals, or all codes.
def AllRealsOrAllCodes : QTensor_Trait<"AllRealsOrAllCodes">;
// The op finds axes by name, until `qtensor-infer-names` lowers it.
def UsesNames : QTensor_Trait<"UsesNames">;
// The op works with first-class dims, until `qtensor-resolve-dims` lowers it.
def UsesDims : QTensor_Trait<"UsesDims">;

defvar HasInferredAxes = DeclareOpInterfaceMethods<InferAxesOpInterface>;
defvar HasDimRule = DeclareOpInterfaceMethods<DimRuleOpInterface>;
defvar HasEpsLaw = DeclareOpInterfaceMethods<EpsLawOpInterface>;

class QTensor_Op<string mnemonic, list<Trait> traits = []>
    : Op<QTensor_Dialect, mnemonic, traits # [Pure]> {
  let results = (outs QTensor_Tensor:$result);

  // The end of every assembly format.
  string signature = " attr-dict `:` functional-type(operands, results)";
}

#endif // QTENSOR_OP_BASE_TD
