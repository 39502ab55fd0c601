//===- QTensorOpBase.td - What all qtensor ops share -------*- tablegen -*-===//

#ifndef QTENSOR_OP_BASE_TD
#define QTENSOR_OP_BASE_TD

include "mlir/IR/OpBase.td"
include "mlir/Interfaces/SideEffectInterfaces.td"
include "qtensor/Dialect/QTensor/IR/QTensorAttrs.td"
include "qtensor/Dialect/QTensor/IR/QTensorInterfaces.td"
include "qtensor/Dialect/QTensor/IR/QTensorTypes.td"

//===----------------------------------------------------------------------===//
// Traits
//===----------------------------------------------------------------------===//

// QTensorTraits.h says what each of these means.
class QTensor_Trait<string name> : NativeOpTrait<name> {
  let cppNamespace = "::mlir::qtensor";
}

def AllRealsOrAllCodes : QTensor_Trait<"AllRealsOrAllCodes">;
def Broadcasts : QTensor_Trait<"Broadcasts">;
def CopiesElements : QTensor_Trait<"CopiesElements">;
def IsArithmetic : QTensor_Trait<"IsArithmetic">;
def IsBilinear : QTensor_Trait<"IsBilinear">;
def IsContraction : QTensor_Trait<"IsContraction">;
def IsDiscontinuous : QTensor_Trait<"IsDiscontinuous">;
def IsLimit : QTensor_Trait<"IsLimit">;
def IsLinear : QTensor_Trait<"IsLinear">;
def IsMonotonic : QTensor_Trait<"IsMonotonic">;
def IsPooling : QTensor_Trait<"IsPooling">;
def IsTranscendental : QTensor_Trait<"IsTranscendental">;
def IsView : QTensor_Trait<"IsView">;
def OperandEpsMustAgree : QTensor_Trait<"OperandEpsMustAgree">;
def UsesDims : QTensor_Trait<"UsesDims">;
def UsesNames : QTensor_Trait<"UsesNames">;

defvar HasInferredAxes = DeclareOpInterfaceMethods<InferAxesOpInterface>;
defvar Evaluable = DeclareOpInterfaceMethods<EvaluableOpInterface>;
defvar Pointwise = DeclareOpInterfaceMethods<PointwiseOpInterface>;
// An op that takes a batch as it is, and one whose attributes name axes.
defvar Batchable = BatchableOpInterface;
defvar BatchableByShifting =
    DeclareOpInterfaceMethods<BatchableOpInterface, ["shiftAxes"]>;

//===----------------------------------------------------------------------===//
// Syntax
//===----------------------------------------------------------------------===//

// Ends the format of an op with these operands. The types are written as
// `(a, b) -> c`, as `a -> c` if all operands have one, or as `a` if all do.
class Signature<list<string> operands> {
  string format = " attr-dict `:` custom<Signature>("
      # !interleave(!foreach(name, operands, "type($" # name # ")"), ", ")
      # ", type($result))";
}

//===----------------------------------------------------------------------===//
// Base classes
//===----------------------------------------------------------------------===//

// Every op fills in the four parts of its description. Constraints are
// numbered, and the verifier and the tests refer to them, as in `conv_c2`.
class QTensor_Op<string mnemonic, list<Trait> traits = []>
    : Op<QTensor_Dialect, mnemonic, traits> {
  code arithmetic = ?;
  code epsLaw = ?;
  list<string> constraints = ?;
  code example = ?;

  string unarySignature = Signature<["input"]>.format;
  string binarySignature = Signature<["lhs", "rhs"]>.format;
  string variadicSignature =
      " attr-dict `:` functional-type(operands, results)";

  let description = arithmetic # "\n    **Eps law.** " # epsLaw # "\n\n"
      # !if(!empty(constraints), "", "    **Constraints.**\n\n")
      # !foldl("", !range(constraints), text, index,
               text # "    - (C" # !add(index, 1) # ") " # constraints[index]
               # "\n")
      # "\n    ```mlir" # example # "  ```\n  ";
}

// An op that computes one tensor from others. It does not link until it has a
// dimension rule, an eps law and an evaluation.
// `algebra` lists the methods of that interface which its traits do not settle.
class QTensor_TensorOp<string mnemonic, list<Trait> traits,
                       list<string> algebra = []>
    : QTensor_Op<mnemonic, !listconcat(traits, [
        Pure, DeclareOpInterfaceMethods<DimRuleOpInterface>,
        DeclareOpInterfaceMethods<EpsLawOpInterface>,
        DeclareOpInterfaceMethods<AlgebraOpInterface, algebra>,
        !if(!empty(!filter(trait, traits, !eq(trait, Pointwise))),
            Evaluable, EvaluableOpInterface)])> {
  let results = (outs QTensor_Tensor:$result);
}

class QTensor_ElementwiseOp<string mnemonic, list<Trait> traits = [],
                            list<string> algebra = []>
    : QTensor_TensorOp<mnemonic, traits # [Broadcasts, Batchable], algebra> {
  let extraClassDefinition = [{
    ::llvm::FailureOr<DimRule> $cppClass::getDimRule() {
      return getBroadcastRule(*this);
    }
  }];
}

defvar AxisAttr = ConfinedAttr<QTensor_IntAttr, [IntNonNegative]>;

// Constraints that many ops share.
defvar broadcastConstraint = "The operands have one rank. Along each axis they "
    # "have the size of the result, or size 1, which broadcasts.";
defvar sameSizesConstraint = "The result has the sizes of the input.";
defvar storageConstraint = "The copied operands and the result have one "
    # "element type and, if they are codes, one zero point.";
defvar realsOrCodesConstraint =
    "The operands and the result are all `f32`, or all codes.";

#endif // QTENSOR_OP_BASE_TD
