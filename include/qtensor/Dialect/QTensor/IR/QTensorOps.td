//===- QTensorOps.td - Ops of the qtensor dialect ----------*- tablegen -*-===//

#ifndef QTENSOR_OPS_TD
#define QTENSOR_OPS_TD

include "mlir/IR/BuiltinAttributeInterfaces.td"
include "qtensor/Dialect/QTensor/IR/QTensorDimOps.td"
include "qtensor/Dialect/QTensor/IR/QTensorNameOps.td"
include "qtensor/Dialect/QTensor/IR/QTensorOpBase.td"

//===----------------------------------------------------------------------===//
// Base classes
//===----------------------------------------------------------------------===//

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

def QTensor_IotaOp : QTensor_Op<"iota", [HasEpsLaw]> {
  let summary = "whole numbers that count up from a size";
  let description = [{
    With one element, this is the value of a run-time size.

    ```mlir
    %positions = qtensor.iota 0
        -> !qtensor.tensor<[?length(512)], i32, eps 1.0, range [0, 511]>
    ```
  }];
  let arguments = (ins QTensor_ExtentAttr:$start);
  let results = (outs QTensor_Codes:$result);
  let assemblyFormat =
      "custom<Extent>($start) attr-dict `->` qualified(type($result))";
  let hasVerifier = 1;
}

def QTensor_QuantizeOp : QTensor_ElementwiseOp<"quantize", [HasEpsLaw]> {
  let summary = "rounds floats to a quantizer's grid";
  let description = [{
    With a float result this is a fake quantization. An integer result stores
    the same values as codes, around its own zero point.

    ```mlir
    %q = qtensor.quantize %x
        by <round_then_shift, scale [0.5], zero_point [3], codes [0, 255]>
        : (!qtensor.tensor<[4], f32>)
        -> !qtensor.tensor<[4], ui8, eps 0.5, zero_point 3, range [-3, 252]>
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

def QTensor_EncodeOp : QTensor_ElementwiseOp<"encode"> {
  let summary = "gives the codes of values, on the grid of its result";
  let description = [{
    The inverse of `dequantize`. A value off the grid goes to the nearest point
    of the range, and NaN to the lowest.
  }];
  let arguments = (ins QTensor_Reals:$input);
  let results = (outs QTensor_Codes:$result);
  let assemblyFormat = "$input" # signature;
}

def QTensor_ReinterpretOp : QTensor_ElementwiseOp<"reinterpret"> {
  let summary = "reads the same stored codes with another eps and zero point";
  let arguments = (ins QTensor_Codes:$input);
  let results = (outs QTensor_Codes:$result);
  let assemblyFormat = "$input" # signature;
  let hasFolder = 1;
  let hasVerifier = 1;
}

def QTensor_DropEpsOp : QTensor_ElementwiseOp<"drop_eps"> {
  let summary = "the same values, with no claim that they lie on a grid";
  let description = [{
    Starts the decomposition of an op that loses eps, so that its parts, whose
    steps the user never chose, are not reported as conflicting.
  }];
  let arguments = (ins QTensor_Reals:$input);
  let results = (outs QTensor_Reals:$result);
  let assemblyFormat = "$input" # signature;
}

def QTensor_ScaleOp : QTensor_ElementwiseOp<"scale"> {
  let summary = "multiplies a grid's eps by a step that is chosen at run time";
  let description = [{
    The result is the `f32` product. Its eps is that of `counts` times `step`,
    which varies only along the axes where it has more than one element: none
    for a whole tensor, or all but the last for a step for each token. No type
    can refer to a value, so the result is `no_eps`, and the laws apply by
    moving this op past its users, in `qtensor-propagate-eps`.

    The step is positive, unless the op has `any_sign`.

    ```mlir
    %y = qtensor.scale %n by %step
        : (!qtensor.tensor<[4, 8], f32, eps 1.0, range [-127, 127]>,
           !qtensor.tensor<[4, 1], f32, no_eps>)
        -> !qtensor.tensor<[4, 8], f32, no_eps>
    ```
  }];
  let arguments = (ins QTensor_Reals:$counts, QTensor_Reals:$step,
                       UnitAttr:$any_sign);
  let results = (outs QTensor_Reals:$result);
  let assemblyFormat =
      "$counts `by` $step (`any_sign` $any_sign^)?" # signature;
}

def QTensor_RescaleOp : QTensor_ElementwiseOp<"rescale", [
    SameVariadicOperandSize]> {
  let summary = "a weighted sum of codes, as floats or rounded to new codes";
  let description = [{
    Starts from `offset` and adds, in order, each input's `n` (its code less its
    zero point) times its multiplier. With `f32` multipliers each step is one
    fused multiply-add. With `f64` ones it is a multiply and an add. Integer
    ones are fixed-point numbers, whose eps is a power of two, and the sum is
    exact; the offset's eps may be coarser than the one that they share.

    A float result is that sum. An integer result has

        n = round(clamp(sum, low + shift, high + shift)) - shift

    where `[low, high]` is its range. Ties round to even, unless `rounding` says
    otherwise. The offset includes `shift`, whose parity so decides ties.

    ```mlir
    %y = qtensor.rescale [%sums] * [%multiplier] + %offset shift 3
        : (!qtensor.tensor<[4], i32, eps 0.125, range [-9000, 9000]>,
           !qtensor.tensor<[1], f32>, !qtensor.tensor<[4], f32>)
        -> !qtensor.tensor<[4], ui8, eps 0.5, zero_point 3, range [-3, 252]>
    ```
  }];
  let arguments = (ins
    Variadic<QTensor_Codes>:$inputs, Variadic<QTensor_Tensor>:$multipliers,
    QTensor_Tensor:$offset, DefaultValuedAttr<QTensor_IntAttr, "0">:$shift,
    DefaultValuedAttr<QTensor_RoundingAttr, "Rounding::NearestEven">:$rounding);
  let assemblyFormat = [{
    ` ` `[` $inputs `]` `*` ` ` `[` $multipliers `]` `+` $offset
    (`shift` $shift^)? (`rounding` `` $rounding^)?
  }] # signature;
  let hasCanonicalizeMethod = 1;
  let useCustomPropertiesEncoding = 1;
  let hasVerifier = 1;

  let extraClassDeclaration = [{
    static constexpr int kMaxFractionBits = 62;

    bool isFixedPoint() { return getOffset().getType().hasCodes(); }
    /// Returns the number of bits after the point in a fixed-point operand.
    static int getFractionBits(::mlir::Value operand);
    /// Returns the type that a float sum is computed in.
    ::mlir::Type getSumType() { return getOffset().getType().getElementType(); }
  }];
}

//===----------------------------------------------------------------------===//
// Arithmetic
//===----------------------------------------------------------------------===//

def QTensor_AddOp
    : QTensor_BinaryOp<"add", QTensor_Reals, [OperandEpsMustAgree]> {
  let summary = "elementwise sum";
  let hasFolder = 1;
}

def QTensor_MulOp
    : QTensor_BinaryOp<"mul", QTensor_Tensor, [AllRealsOrAllCodes]> {
  let summary = "elementwise product";
  let hasFolder = 1;
}

def QTensor_DivOp : QTensor_BinaryOp<"div", QTensor_Reals> {
  let summary = "elementwise quotient";
}

def QTensor_MaximumOp : QTensor_BinaryOp<"maximum", QTensor_Tensor,
                                         [SameStorage, OperandEpsMustAgree]> {
  let summary = "the greater of two elements; NaN wins, and +0 is above -0";
}

def QTensor_MinimumOp : QTensor_BinaryOp<"minimum", QTensor_Tensor,
                                         [SameStorage, OperandEpsMustAgree]> {
  let summary = "the lesser of two elements; NaN wins, and -0 is below +0";
}

def QTensor_CompareOp : QTensor_ElementwiseOp<"compare", [HasEpsLaw]> {
  let summary = "1 where a relation holds, and 0 elsewhere";
  let description = [{
    Of the relations, only `ne` holds for NaN.

    ```mlir
    %positive = qtensor.compare gt %x, %zero
        : (!qtensor.tensor<[4], f32>, !qtensor.tensor<[1], f32>)
        -> !qtensor.tensor<[4], f32, eps 1.0, range [0, 1]>
    ```
  }];
  let arguments = (ins QTensor_RelationAttr:$relation,
                       QTensor_Reals:$lhs, QTensor_Reals:$rhs);
  let results = (outs QTensor_Reals:$result);
  let assemblyFormat = "`` $relation $lhs `,` $rhs" # signature;
}

def QTensor_SelectOp : QTensor_ElementwiseOp<"select", [
    SameStorage, OperandEpsMustAgree, HasEpsLaw]> {
  let summary = "`if_true` where the condition is not zero, else `if_false`";
  let arguments = (ins QTensor_Tensor:$condition,
                       QTensor_Tensor:$if_true, QTensor_Tensor:$if_false);
  let assemblyFormat = "$condition `,` $if_true `,` $if_false" # signature;
}

def QTensor_RoundOp : QTensor_ElementwiseOp<"round", [HasEpsLaw]> {
  let summary = "rounds to whole numbers";
  let arguments = (ins QTensor_RoundingAttr:$rounding, QTensor_Reals:$input);
  let results = (outs QTensor_Reals:$result);
  let assemblyFormat = "`` $rounding $input" # signature;
}

def QTensor_ApplyOp : QTensor_ElementwiseOp<"apply"> {
  let summary = "a function of each element";
  let description = [{
    `Support/FloatFunctions.h` defines the bits of each function. Others, such
    as GELU, are built from these.

    ```mlir
    %y = qtensor.apply sigmoid %x
        : (!qtensor.tensor<[4], f32>) -> !qtensor.tensor<[4], f32>
    ```
  }];
  let arguments = (ins QTensor_FunctionAttr:$function, QTensor_Reals:$input);
  let results = (outs QTensor_Reals:$result);
  let assemblyFormat = "`` $function $input" # signature;
}

def QTensor_PowOp : QTensor_ElementwiseOp<"pow"> {
  let summary = "raises each element to a power";
  let description = [{
    `Support/FloatFunctions.h` defines its bits. A power that an `f32` can hold
    is exact, and special values give what C's `pow` does.

    ```mlir
    %y = qtensor.pow %x, %exponent
        : (!qtensor.tensor<[4], f32>, !qtensor.tensor<[1], f32>)
        -> !qtensor.tensor<[4], f32>
    ```
  }];
  let arguments = (ins QTensor_Reals:$base, QTensor_Reals:$exponent);
  let results = (outs QTensor_Reals:$result);
  let assemblyFormat = "$base `,` $exponent" # signature;
}

def QTensor_ClampOp : QTensor_ElementwiseOp<"clamp", [HasEpsLaw]> {
  let summary = "limits values to an interval";
  let description = [{
    Raises values to `min`, then lowers them to `max`. NaN stays NaN.

    ```mlir
    %relu6 = qtensor.clamp %x min 0.0 max 6.0
        : (!qtensor.tensor<[4], f32, eps 0.5, range [-128, 127]>)
        -> !qtensor.tensor<[4], f32, eps 0.5, range [0, 12]>
    ```
  }];
  let arguments = (ins QTensor_Reals:$input,
                       OptionalAttr<F32Attr>:$min, OptionalAttr<F32Attr>:$max);
  let results = (outs QTensor_Reals:$result);
  let builders = [
    OpBuilder<(ins "::mlir::Type":$type, "::mlir::Value":$input,
                   "double":$min, "double":$max)>
  ];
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
        groups 4
        : (!qtensor.tensor<[1, 8, 6, 6], f32>,
           !qtensor.tensor<[16, 2, 3, 3], f32>)
        -> !qtensor.tensor<[1, 16, 3, 3], f32>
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
    %y = qtensor.contract "ik,jk->ij" %x, %w
        : (!qtensor.tensor<[4, 8], i8, eps 0.5, range [-10, 10]>,
           !qtensor.tensor<[2, 8], i8, eps 0.25, range [-1, 1]>)
        -> !qtensor.tensor<[4, 2], i32, eps 0.125, range [-80, 80]>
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
        pad [1, 1] [1, 1]
        : (!qtensor.tensor<[8, 6, 6], f32>) -> !qtensor.tensor<[8, 3, 3], f32>
    ```
  }];
  let arguments = !con((ins QTensor_PoolKindAttr:$kind, QTensor_Tensor:$input,
                            DenseI64ArrayAttr:$window),
                       windowArguments);
  let assemblyFormat =
      "`` $kind $input `window` $window" # windowFormat # signature;
  let hasVerifier = 1;
}

def QTensor_ReduceOp
    : QTensor_Op<"reduce", [AllRealsOrAllCodes, HasDimRule, HasEpsLaw]> {
  let summary = "the maximum or the sum over whole axes, which keep size 1";
  let description = [{
    A float sum adds in row-major order, unless it is over the last axis alone.
    Then element `i` goes to partial sum `i mod 32`, and the upper half of those
    is added to the lower until one is left. That suits both vectors and warps.

    The sum of no elements is zero, and their maximum is minus infinity. No grid
    holds that, so a function refuses sizes that leave a maximum with a grid
    empty.

    ```mlir
    %y = qtensor.reduce sum %x axes [1]
        : (!qtensor.tensor<[4, 8], f32>) -> !qtensor.tensor<[4, 1], f32>
    ```
  }];
  let arguments = (ins QTensor_PoolKindAttr:$kind, QTensor_Tensor:$input,
                       DenseI64ArrayAttr:$axes);
  let assemblyFormat = "`` $kind $input `axes` $axes" # signature;
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    static constexpr int64_t kPartialSums = 32;
    bool hasPartialSums();
  }];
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

def QTensor_BroadcastOp
    : QTensor_Op<"broadcast", [SameStorage, HasDimRule, HasEpsLaw]> {
  let summary = "repeats axes of size 1, to the sizes of the result";
  let arguments = (ins QTensor_Tensor:$input);
  let assemblyFormat = "$input" # signature;
  let hasFolder = 1;
}

def QTensor_GatherOp
    : QTensor_Op<"gather", [SameStorage, HasInferredAxes, HasEpsLaw]> {
  let summary = "reads the positions that a tensor gives along one axis";
  let description = [{
    The operands have one rank, and broadcast along all axes but `axis`. The
    indices must have eps 1, and a range within the bound of that axis. One that
    is past its run-time size reads the last position. With constant indices
    this flips, pads and resizes. With a constant input it is a table.

    ```mlir
    %y = qtensor.gather %table[%codes] axis 1
        : (!qtensor.tensor<[1, 256], f32>,
           !qtensor.tensor<[4, 8], ui8, eps 1.0, range [0, 255]>)
        -> !qtensor.tensor<[4, 8], f32>
    ```
  }];
  let arguments = (ins QTensor_Tensor:$input, QTensor_Tensor:$indices,
                       ConfinedAttr<QTensor_IntAttr, [IntNonNegative]>:$axis);
  let assemblyFormat = "$input `[` $indices `]` `axis` $axis" # signature;
  let hasFolder = 1;
}

def QTensor_SliceOp
    : QTensor_Op<"slice", [SameStorage, HasInferredAxes, HasEpsLaw]> {
  let summary = "evenly spaced positions along one axis";
  let description = [{
    ```mlir
    %odd = qtensor.slice %x axis 1 start 1 count 4 step 2
        : (!qtensor.tensor<[2, 8], f32>) -> !qtensor.tensor<[2, 4], f32>
    ```

    A function refuses run-time sizes that are too small for its slices.
  }];
  let arguments = (ins
    QTensor_Tensor:$input,
    ConfinedAttr<QTensor_IntAttr, [IntNonNegative]>:$axis,
    QTensor_ExtentAttr:$start, QTensor_ExtentAttr:$count,
    DefaultValuedAttr<ConfinedAttr<QTensor_IntAttr, [IntPositive]>, "1">:$step);
  let assemblyFormat = [{
    $input `axis` $axis `start` custom<Extent>($start)
    `count` custom<Extent>($count) (`step` $step^)?
  }] # signature;
  let extraClassDeclaration = [{
    /// Whether the axis, the start and the count are all static.
    bool isStatic();
    /// Returns a size that is negative unless the slice lies within its axis.
    std::optional<Size> getRoom();
  }];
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

//===----------------------------------------------------------------------===//
// Checks and loops
//===----------------------------------------------------------------------===//

def QTensor_FailIfOp : Op<QTensor_Dialect, "fail_if"> {
  let summary = "makes the run fail if any of some flags is set";
  let description = [{
    The flags are 0 or 1. The run still goes on to its end, so what follows must
    be safe either way. `qtensor-propagate-eps` moves a check out of a loop,
    which then ends with the first round that fails it.

    ```mlir
    qtensor.fail_if %outside, "input 0 gives an index out of range"
        : !qtensor.tensor<[4], f32, eps 1.0, range [0, 1]>
    ```
  }];
  let arguments = (ins QTensor_Tensor:$flags, StrAttr:$message);
  let assemblyFormat =
      "$flags `,` $message attr-dict `:` qualified(type($flags))";
  let hasCanonicalizeMethod = 1;
  let extraClassDeclaration = [{
    bool canFail();

    /// Starts `message` with the line of `loc`, which a run knows nothing of.
    static std::string prefixLine(::mlir::Location loc,
                                  const ::llvm::Twine &message);
  }];
}

def QTensor_WhileOp
    : Op<QTensor_Dialect, "while", [RecursiveMemoryEffects, SingleBlock]> {
  let summary = "repeats its body while a condition is not zero";
  let description = [{
    The body takes the carried tensors, which start as `initial`, and yields the
    next condition and their next values. Each keeps its sizes, and its type
    holds its values in every round. The results are the last values.

    A branch needs no op of its own: both sides are computed, for a `select`.

    ```mlir
    !real = !qtensor.tensor<[], f32>
    func.func @square_until(%x: !real, %limit: !real) -> !real {
      %go = qtensor.compare gt %limit, %x : (!real, !real) -> !real
      %y = qtensor.while %go, [%x] : (!real, !real) -> !real {
      ^bb0(%a: !real):
        %b = qtensor.mul %a, %a : (!real, !real) -> !real
        %again = qtensor.compare gt %limit, %b : (!real, !real) -> !real
        qtensor.yield %again, [%b] : !real, !real
      }
      return %y : !real
    }
    ```
  }];
  let arguments = (ins QTensor_Tensor:$condition,
                       Variadic<QTensor_Tensor>:$initial);
  let results = (outs Variadic<QTensor_Tensor>:$results);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    $condition `,` `[` $initial `]` attr-dict `:`
    functional-type(operands, results) $region
  }];
  let hasRegionVerifier = 1;

  let extraClassDeclaration = [{
    YieldOp getYield();
  }];
}

def QTensor_YieldOp
    : Op<QTensor_Dialect, "yield", [HasParent<"WhileOp">, Pure, Terminator]> {
  let summary = "ends one round of a `while`";
  let arguments = (ins QTensor_Tensor:$condition,
                       Variadic<QTensor_Tensor>:$next);
  let assemblyFormat = "$condition `,` `[` $next `]` attr-dict `:` type(operands)";
}

#endif // QTENSOR_OPS_TD
