//===- QTensorPointwiseOps.td - Functions of elements ------*- tablegen -*-===//

#ifndef QTENSOR_POINTWISE_OPS_TD
#define QTENSOR_POINTWISE_OPS_TD

include "qtensor/Dialect/QTensor/IR/QTensorOpBase.td"

class QTensor_PointwiseOp<string mnemonic, list<Trait> traits = [],
                          list<string> algebra = []>
    : QTensor_ElementwiseOp<mnemonic, traits # [Pointwise], algebra> {
  let results = (outs QTensor_Reals:$result);
}

class QTensor_BinaryOp<string mnemonic, Type type, list<Trait> traits,
                       list<string> algebra = []>
    : QTensor_PointwiseOp<mnemonic, traits, algebra> {
  let arguments = (ins type:$lhs, type:$rhs);
  let results = (outs type:$result);
  let assemblyFormat = "$lhs `,` $rhs" # binarySignature;
  let hasCanonicalizer = 1;
}

//===----------------------------------------------------------------------===//
// Arithmetic
//===----------------------------------------------------------------------===//

def QTensor_AddOp : QTensor_BinaryOp<"add", QTensor_Reals, [
    IsArithmetic, IsLinear, IsMonotonic, OperandEpsMustAgree]> {
  let summary = "elementwise sum";
  let arithmetic = [{
    The sum, correctly rounded to `f32`.
  }];
  let epsLaw = [{Ranges add if the steps agree. If one step divides the other,
    the result has the finer, and if both are whole, eps 1. A constant that lies
    on the other operand's grid shifts its range. Otherwise none.}];
  let constraints = [broadcastConstraint];
  let example = [{
    %sum = qtensor.add %a, %b : !qtensor.tensor<[4], f32, eps 0.5, range [0, 7]>
        -> !qtensor.tensor<[4], f32, eps 0.5, range [0, 14]>
  }];
  let hasFolder = 1;
}

def QTensor_MulOp : QTensor_BinaryOp<"mul", QTensor_Tensor, [
    AllRealsOrAllCodes, IsArithmetic, IsBilinear], ["isMonotonicIn"]> {
  let summary = "elementwise product";
  let arithmetic = [{
    The product, which is exact on codes, and else correctly rounded to `f32`.
  }];
  let epsLaw = [{Steps multiply, and so do ranges. A finite constant that varies
    along one axis at most multiplies the step by its magnitude.}];
  let constraints = [broadcastConstraint, realsOrCodesConstraint];
  let example = [{
    %y = qtensor.mul %a, %b : !qtensor.tensor<[4], f32, eps 0.5, range [0, 7]>
        -> !qtensor.tensor<[4], f32, eps 0.25, range [0, 49]>
  }];
  let hasFolder = 1;
}

def QTensor_DivOp : QTensor_BinaryOp<"div", QTensor_Reals, [IsArithmetic],
                                     ["isMonotonicIn", "getHomogeneity"]> {
  let summary = "elementwise quotient";
  let arithmetic = [{
    The quotient, correctly rounded to `f32`.
  }];
  let epsLaw = "That of a product, for a constant divisor. Otherwise none.";
  let constraints = [broadcastConstraint];
  let example = [{
    %y = qtensor.div %a, %b : !qtensor.tensor<[4], f32>
  }];
}

//===----------------------------------------------------------------------===//
// Limits and choices
//===----------------------------------------------------------------------===//

class QTensor_ExtremumOp<string mnemonic>
    : QTensor_BinaryOp<mnemonic, QTensor_Tensor, [
        CopiesElements, IsLimit, IsMonotonic, OperandEpsMustAgree]> {
  let epsLaw = [{The operands' step, if they agree on one, or a constant lies on
    the other's grid. The op applies to each end of their ranges.}];
  let constraints = [broadcastConstraint, storageConstraint];
  let example =
      "\n    %y = qtensor." # mnemonic # " %a, %b : !qtensor.tensor<[4], f32>\n  ";
}

def QTensor_MaximumOp : QTensor_ExtremumOp<"maximum"> {
  let summary = "the greater of two elements";
  let arithmetic = [{
    As in IEEE 754, NaN wins, and +0 is above -0.
  }];
}

def QTensor_MinimumOp : QTensor_ExtremumOp<"minimum"> {
  let summary = "the lesser of two elements";
  let arithmetic = [{
    As in IEEE 754, NaN wins, and -0 is below +0.
  }];
}

def QTensor_ClampOp : QTensor_PointwiseOp<"clamp", [IsLimit, IsMonotonic],
                                          ["getHomogeneity"]> {
  let summary = "limits values to an interval";
  let arithmetic = [{
    Raises values to `min`, then lowers them to `max`. NaN stays NaN.
  }];
  let epsLaw = [{The input's step and a narrower range, if each bound that is
    reached is one point of the grid for all channels. Otherwise none.}];
  let constraints = [
    sameSizesConstraint, "The bounds are not NaN, and `min <= max`."
  ];
  let example = [{
    %relu6 = qtensor.clamp %x min 0.0 max 6.0
        : !qtensor.tensor<[4], f32, eps 0.5, range [-128, 127]>
        -> !qtensor.tensor<[4], f32, eps 0.5, range [0, 12]>
  }];

  let arguments = (ins QTensor_Reals:$input,
                       OptionalAttr<F32Attr>:$min, OptionalAttr<F32Attr>:$max);
  let builders = [
    OpBuilder<(ins "::mlir::Type":$type, "::mlir::Value":$input,
                   "double":$min, "double":$max)>
  ];
  let assemblyFormat = [{
    $input (`min` custom<Bound>($min)^)? (`max` custom<Bound>($max)^)?
  }] # unarySignature;
  let hasCanonicalizer = 1;
  let hasFolder = 1;
  let hasVerifier = 1;

  let extraClassDeclaration = [{
    /// Returns the two bounds. An absent one is infinite.
    std::pair<double, double> getBounds();
  }];
}

def QTensor_CompareOp : QTensor_PointwiseOp<"compare", [IsDiscontinuous]> {
  let summary = "1 where a relation holds, and 0 elsewhere";
  let arithmetic = [{
    Of the relations, only `ne` holds for NaN.
  }];
  let epsLaw = [{Eps 1 and the range [0, 1], or just one of those if the ranges
    of two whole numbers decide an order.}];
  let constraints = [broadcastConstraint];
  let example = [{
    %positive = qtensor.compare gt %x, %zero
        : (!qtensor.tensor<[4], f32>, !qtensor.tensor<[1], f32>)
        -> !qtensor.tensor<[4], f32, eps 1.0, range [0, 1]>
  }];

  let arguments = (ins QTensor_RelationAttr:$relation,
                       QTensor_Reals:$lhs, QTensor_Reals:$rhs);
  let assemblyFormat = "`` $relation $lhs `,` $rhs" # binarySignature;
}

def QTensor_SelectOp : QTensor_PointwiseOp<"select", [
    CopiesElements, OperandEpsMustAgree], ["getCopiedOperands"]> {
  let summary = "chooses between two elements";
  let arithmetic = [{
    Gives `if_true` where the condition is not zero, and else `if_false`. A NaN
    is not zero.
  }];
  let epsLaw = [{The step of the two choices, if they agree on one, and the hull
    of their ranges. A choice between two constants lies on the grid of the
    smaller, or on eps 1 if both are whole.}];
  let constraints = [broadcastConstraint, storageConstraint];
  let example = [{
    %y = qtensor.select %flags, %a, %b : !qtensor.tensor<[4], f32>
  }];

  let arguments = (ins QTensor_Tensor:$condition,
                       QTensor_Tensor:$if_true, QTensor_Tensor:$if_false);
  let results = (outs QTensor_Tensor:$result);
  let assemblyFormat = "$condition `,` $if_true `,` $if_false"
      # Signature<["condition", "if_true", "if_false"]>.format;
  let hasCanonicalizer = 1;
}

//===----------------------------------------------------------------------===//
// Functions
//===----------------------------------------------------------------------===//

def QTensor_RoundOp
    : QTensor_PointwiseOp<"round", [IsDiscontinuous, IsMonotonic]> {
  let summary = "rounds to whole numbers";
  let arithmetic = [{
    Rounds as `rounding` says. NaN, the infinities and the sign of zero stay.
  }];
  let epsLaw = [{Eps 1 and the rounded range, if the input has a grid. Otherwise
    there is no bound, and so none.}];
  let constraints = [sameSizesConstraint];
  let example = [{
    %y = qtensor.round floor %x
        : !qtensor.tensor<[4], f32, eps 0.5, range [-3, 7]>
        -> !qtensor.tensor<[4], f32, eps 1.0, range [-2, 3]>
  }];

  let arguments = (ins QTensor_RoundingAttr:$rounding, QTensor_Reals:$input);
  let assemblyFormat = "`` $rounding $input" # unarySignature;
  let hasCanonicalizeMethod = 1;
}

// The bits of these are those of a polynomial, and not of a rounded double.
class QTensor_TranscendentalOp<string mnemonic>
    : QTensor_PointwiseOp<mnemonic, [IsTranscendental]> {
  let epsLaw = "None.";
  let extraClassDeclaration = [{
    NDArray evaluate(OperandArrays arrays, const SymbolValues &symbols);
  }];
}

def QTensor_ApplyOp : QTensor_TranscendentalOp<"apply"> {
  let summary = "a function of each element";
  let arithmetic = [{
    `Support/FloatFunctions.h` defines the bits of each function. Others, such
    as GELU, are built from these. Two of them give up what their uses do not
    need: the error of `normal_cdf` is absolute, and `quick_exp` has no results
    below 2^-126.5 but 0.
  }];
  let constraints = [sameSizesConstraint];
  let example = [{
    %y = qtensor.apply sigmoid %x : !qtensor.tensor<[4], f32>
  }];

  let arguments = (ins QTensor_FunctionAttr:$function, QTensor_Reals:$input);
  let assemblyFormat = "`` $function $input" # unarySignature;
}

def QTensor_PowOp : QTensor_TranscendentalOp<"pow"> {
  let summary = "raises each element to a power";
  let arithmetic = [{
    `Support/FloatFunctions.h` defines its bits. A power that an `f32` can hold
    is exact, and special values give what C's `pow` does.
  }];
  let constraints = [broadcastConstraint];
  let example = [{
    %y = qtensor.pow %x, %exponent
        : (!qtensor.tensor<[4], f32>, !qtensor.tensor<[1], f32>)
        -> !qtensor.tensor<[4], f32>
  }];

  let arguments = (ins QTensor_Reals:$base, QTensor_Reals:$exponent);
  let assemblyFormat =
      "$base `,` $exponent" # Signature<["base", "exponent"]>.format;
}

#endif // QTENSOR_POINTWISE_OPS_TD
