//===- QTensorOps.td - Ops of the qtensor dialect ----------*- tablegen -*-===//

#ifndef QTENSOR_OPS_TD
#define QTENSOR_OPS_TD

include "mlir/IR/BuiltinAttributeInterfaces.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/SideEffectInterfaces.td"
include "qtensor/Dialect/QTensor/IR/QTensorAttrs.td"
include "qtensor/Dialect/QTensor/IR/QTensorInterfaces.td"
include "qtensor/Dialect/QTensor/IR/QTensorTypes.td"

//===----------------------------------------------------------------------===//
// Traits and base classes
//===----------------------------------------------------------------------===//

class QTensor_Trait<string name> : NativeOpTrait<name> {
  let cppNamespace = "::mlir::qtensor";
}

// The result keeps an eps only if the operands' steps agree.
def OperandEpsMustAgree : QTensor_Trait<"OperandEpsMustAgree">;
// Elements are copied, so operands and result are stored in the same way.
def SameStorage : QTensor_Trait<"SameStorage">;
// Operands and result are all reals, or all codes.
def AllRealsOrAllCodes : QTensor_Trait<"AllRealsOrAllCodes">;

defvar HasInferredAxes = DeclareOpInterfaceMethods<InferAxesOpInterface>;
defvar HasDimRule = DeclareOpInterfaceMethods<DimRuleOpInterface>;
defvar HasEpsLaw = DeclareOpInterfaceMethods<EpsLawOpInterface>;

class QTensor_Op<string mnemonic, list<Trait> traits = []>
    : Op<QTensor_Dialect, mnemonic, traits # [Pure]> {
  let results = (outs QTensor_Tensor:$result);

  // The end of every assembly format.
  string signature = " attr-dict `:` functional-type(operands, results)";
}

// Operands have one rank, and their axes of size 1 broadcast.
class QTensor_ElementwiseOp<string mnemonic, list<Trait> traits = []>
    : QTensor_Op<mnemonic, traits # [HasDimRule]> {
  let extraClassDefinition = [{
    ::llvm::FailureOr<DimRule> $cppClass::getDimRule() {
      return getBroadcastRule(*this);
    }
  }];
}

class QTensor_BinaryOp<string mnemonic, Type type, list<Trait> traits = []>
    : QTensor_ElementwiseOp<mnemonic, traits # [HasEpsLaw]> {
  let arguments = (ins type:$lhs, type:$rhs);
  let results = (outs type:$result);
  let assemblyFormat = "$lhs `,` $rhs" # signature;
}

// An op that slides a window over the last axes of its input.
class QTensor_WindowOp<string mnemonic, list<Trait> traits = []>
    : QTensor_Op<mnemonic,
                 traits # [AllRealsOrAllCodes, HasDimRule, HasEpsLaw]> {
  dag windowArguments = (ins
    DenseI64ArrayAttr:$strides, DenseI64ArrayAttr:$dilations,
    DenseI64ArrayAttr:$pad_low, DenseI64ArrayAttr:$pad_high);
  string windowFormat =
      " `strides` $strides `dilations` $dilations `pad` $pad_low $pad_high";
}

//===----------------------------------------------------------------------===//
// Constants and quantizers
//===----------------------------------------------------------------------===//

def QTensor_ConstantOp : QTensor_Op<"constant", [ConstantLike, HasEpsLaw]> {
  let summary = "a constant tensor";
  let description = [{
    Holds the stored elements: codes for an integer type, else values.

    ```mlir
    %w = qtensor.constant dense<[1, -2]> : tensor<2xi8>
        -> !qtensor.tensor<[2], i8, eps 0.5, range [-2, 1]>
    ```
  }];
  let arguments = (ins ElementsAttr:$value);
  let builders = [
    OpBuilder<(ins "const NDArray &":$values, "::mlir::Type":$elementType,
                   CArg<"Grid", "Grid()">:$grid)>
  ];
  let assemblyFormat = "$value attr-dict `->` qualified(type($result))";
  let hasFolder = 1;
  let hasVerifier = 1;
}

def QTensor_QuantizeOp : QTensor_ElementwiseOp<"quantize", [HasEpsLaw]> {
  let summary = "rounds floats to a quantizer's grid";
  let description = [{
    With a float result this is a fake quantization. An integer result stores
    the same values as codes, around its own zero point.

    ```mlir
    %q = qtensor.quantize %x by <round_then_shift, scale [0.5], ...> : (...) -> ...
    ```
  }];
  let arguments = (ins QTensor_Reals:$input, QTensor_QuantizerAttr:$quantizer);
  let assemblyFormat = "$input `by` $quantizer" # signature;
  let hasVerifier = 1;
}

def QTensor_DequantizeOp : QTensor_ElementwiseOp<"dequantize", [HasEpsLaw]> {
  let summary = "gives the values that codes stand for";
  let arguments = (ins QTensor_Codes:$input);
  let results = (outs QTensor_Reals:$result);
  let assemblyFormat = "$input" # signature;
}

def QTensor_RescaleOp : QTensor_ElementwiseOp<"rescale", [
    SameVariadicOperandSize]> {
  let summary = "a weighted sum of codes, as floats or rounded to new codes";
  let description = [{
    Starts from `offset` and adds, in order, each input's `n` (its code less its
    zero point) times its multiplier. With `f32` multipliers each step is one
    fused multiply-add. With `f64` ones it is a multiply and an add.

    A float result is that sum. An integer result has

        n = round(clamp(sum, low + shift, high + shift)) - shift

    where `[low, high]` is its range and ties round to even. The offset includes
    `shift`, whose parity so decides which way ties go.

    ```mlir
    %y = qtensor.rescale [%a, %b] * [%ma, %mb] + %offset shift 3 : (...) -> ...
    ```
  }];
  let arguments = (ins
    Variadic<QTensor_Codes>:$inputs, Variadic<QTensor_Tensor>:$multipliers,
    QTensor_Tensor:$offset, DefaultValuedAttr<QTensor_IntAttr, "0">:$shift);
  let assemblyFormat = [{
    ` ` `[` $inputs `]` `*` ` ` `[` $multipliers `]` `+` $offset
    (`shift` $shift^)?
  }] # signature;
  let hasCanonicalizeMethod = 1;
  let hasVerifier = 1;

  let extraClassDeclaration = [{
    /// Returns the float type that the sum is computed in.
    ::mlir::Type getSumType() { return getOffset().getType().getElementType(); }
  }];
}

//===----------------------------------------------------------------------===//
// Arithmetic
//===----------------------------------------------------------------------===//

def QTensor_AddOp
    : QTensor_BinaryOp<"add", QTensor_Reals, [OperandEpsMustAgree]> {
  let summary = "elementwise sum";
}

def QTensor_MulOp
    : QTensor_BinaryOp<"mul", QTensor_Tensor, [AllRealsOrAllCodes]> {
  let summary = "elementwise product";
}

def QTensor_DivOp : QTensor_BinaryOp<"div", QTensor_Reals> {
  let summary = "elementwise quotient";
}

def QTensor_ClampOp : QTensor_ElementwiseOp<"clamp", [HasEpsLaw]> {
  let summary = "limits values to an interval";
  let description = [{
    Raises values to `min`, then lowers them to `max`. NaN stays NaN.

    ```mlir
    %relu6 = qtensor.clamp %x min 0.0 max 6.0 : (...) -> ...
    ```
  }];
  let arguments = (ins QTensor_Reals:$input,
                       OptionalAttr<F32Attr>:$min, OptionalAttr<F32Attr>:$max);
  let results = (outs QTensor_Reals:$result);
  let assemblyFormat = "$input (`min` $min^)? (`max` $max^)?" # signature;
  let hasFolder = 1;
  let hasVerifier = 1;

  let extraClassDeclaration = [{
    /// Returns the two bounds. An absent one is infinite.
    std::pair<double, double> getBounds();
  }];
}

def QTensor_ConvOp : QTensor_WindowOp<"conv"> {
  let summary = "convolution over any number of axes";
  let description = [{
    The input is `[batch, channels, positions...]`, and the weight is
    `[outputs, channels / groups, taps...]`. Padding has the value zero. A float
    output is one chain of fused multiply-adds from zero, over the taps in
    row-major order and, within a tap, over the channels.

    ```mlir
    %y = qtensor.conv %x, %w strides [2, 2] dilations [1, 1] pad [1, 1] [1, 1]
        groups 4 : (...) -> ...
    ```
  }];
  let arguments = !con((ins QTensor_Tensor:$input, QTensor_Tensor:$weight),
                       windowArguments,
                       (ins DefaultValuedAttr<QTensor_IntAttr, "1">:$groups));
  let assemblyFormat =
      "$input `,` $weight" # windowFormat # " (`groups` $groups^)?" # signature;
}

def QTensor_ContractOp
    : QTensor_Op<"contract", [AllRealsOrAllCodes, HasDimRule, HasEpsLaw]> {
  let summary = "a sum of products, such as a matmul";
  let description = [{
    The equation has a letter for each axis, as in an einsum. A letter that the
    result lacks must be in both operands, and is summed over. A float output is
    one chain of fused multiply-adds from zero, over the summed letters in the
    order that `lhs` has them.

    ```mlir
    %y = qtensor.contract "ik,jk->ij" %x, %w : (...) -> ...
    ```
  }];
  let arguments = (ins StrAttr:$equation,
                       QTensor_Tensor:$lhs, QTensor_Tensor:$rhs);
  let assemblyFormat = "$equation $lhs `,` $rhs" # signature;
}

def QTensor_PoolOp : QTensor_WindowOp<"pool"> {
  let summary = "the maximum or the sum of each window";
  let description = [{
    The window covers the last axes, and padding adds nothing to it. A float sum
    adds in row-major order. An average is a sum and a division.

    ```mlir
    %y = qtensor.pool max %x window [3, 3] strides [2, 2] dilations [1, 1]
        pad [1, 1] [1, 1] : (...) -> ...
    ```
  }];
  let arguments = !con((ins QTensor_PoolKindAttr:$kind, QTensor_Tensor:$input,
                            DenseI64ArrayAttr:$window),
                       windowArguments);
  let assemblyFormat =
      "`` $kind $input `window` $window" # windowFormat # signature;
  let hasVerifier = 1;
}

//===----------------------------------------------------------------------===//
// Movement
//===----------------------------------------------------------------------===//

def QTensor_ReshapeOp : QTensor_Op<"reshape", [SameStorage, HasEpsLaw]> {
  let summary = "regroups the elements, in row-major order, into new axes";
  let arguments = (ins QTensor_Tensor:$input);
  let assemblyFormat = "$input" # signature;
  let hasFolder = 1;
  let hasVerifier = 1;
}

def QTensor_TransposeOp
    : QTensor_Op<"transpose", [SameStorage, HasDimRule, HasEpsLaw]> {
  let summary = "permutes axes";
  let description = "Axis `i` of the result is axis `permutation[i]`.";
  let arguments = (ins QTensor_Tensor:$input, DenseI64ArrayAttr:$permutation);
  let assemblyFormat = "$input ` ` $permutation" # signature;
  let hasFolder = 1;
}

def QTensor_SliceOp
    : QTensor_Op<"slice", [SameStorage, HasInferredAxes, HasEpsLaw]> {
  let summary = "evenly spaced positions along one axis";
  let description = [{
    ```mlir
    %odd = qtensor.slice %x axis 1 start 1 count 4 step 2 : (...) -> ...
    ```
  }];
  let arguments = (ins
    QTensor_Tensor:$input,
    ConfinedAttr<QTensor_IntAttr, [IntNonNegative]>:$axis,
    ConfinedAttr<QTensor_IntAttr, [IntNonNegative]>:$start,
    ConfinedAttr<QTensor_IntAttr, [IntPositive]>:$count,
    DefaultValuedAttr<ConfinedAttr<QTensor_IntAttr, [IntPositive]>, "1">:$step);
  let assemblyFormat = [{
    $input `axis` $axis `start` $start `count` $count (`step` $step^)?
  }] # signature;
  let hasFolder = 1;
}

def QTensor_ConcatOp : QTensor_Op<"concat", [
    SameStorage, OperandEpsMustAgree, HasInferredAxes, HasEpsLaw]> {
  let summary = "joins tensors along one axis";
  let arguments = (ins Variadic<QTensor_Tensor>:$inputs,
                       ConfinedAttr<QTensor_IntAttr, [IntNonNegative]>:$axis);
  let assemblyFormat = "$inputs `axis` $axis" # signature;
  let hasFolder = 1;
}

#endif // QTENSOR_OPS_TD
