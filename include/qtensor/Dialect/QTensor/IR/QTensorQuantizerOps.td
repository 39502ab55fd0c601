//===- QTensorQuantizerOps.td - Between values and codes ---*- tablegen -*-===//

#ifndef QTENSOR_QUANTIZER_OPS_TD
#define QTENSOR_QUANTIZER_OPS_TD

include "qtensor/Dialect/QTensor/IR/QTensorOpBase.td"

def QTensor_QuantizeOp : QTensor_ElementwiseOp<"quantize"> {
  let summary = "rounds floats to a quantizer's grid";
  let arithmetic = [{
    The quantizer gives each element a code. With a float result this is a fake
    quantization: the `f32` nearest to `scale * (code - zero_point)`. An integer
    result stores the same values as codes, around its own zero point.
  }];
  let epsLaw = "The quantizer's scales, and its codes less its zero point.";
  let constraints = [
    sameSizesConstraint,
    "The result is `f32` or codes.",
    "A quantizer with an axis has one scale for each index along it."
  ];
  let example = [{
    %q = qtensor.quantize %x
        by <round_then_shift, scale [0.5], zero_point [3], codes [0, 255]>
        : !qtensor.tensor<[4], f32>
        -> !qtensor.tensor<[4], ui8, eps 0.5, zero_point 3>
  }];

  let arguments = (ins QTensor_Reals:$input, QTensor_QuantizerAttr:$quantizer);
  let assemblyFormat = "$input `by` $quantizer" # unarySignature;
  let extraClassDeclaration = "void shiftAxes(int64_t count);";
  let hasCanonicalizeMethod = 1;
  let hasVerifier = 1;
}

def QTensor_DequantizeOp : QTensor_ElementwiseOp<"dequantize"> {
  let summary = "gives the values that codes stand for";
  let arithmetic = [{
    Each element is the `f32` nearest to `eps * (code - zero_point)`.
  }];
  let epsLaw = "The grid of the input.";
  let constraints = [sameSizesConstraint];
  let example = [{
    %w = qtensor.dequantize %codes
        : !qtensor.tensor<[4], i8, eps 0.5> -> !qtensor.tensor<[4], f32>
  }];

  let arguments = (ins QTensor_Codes:$input);
  let results = (outs QTensor_Reals:$result);
  let assemblyFormat = "$input" # unarySignature;
}

def QTensor_EncodeOp : QTensor_ElementwiseOp<"encode"> {
  let summary = "gives the codes of values, on the grid of its result";
  let arithmetic = [{
    The inverse of `dequantize`. It divides by eps in `f64`. A value off the
    grid goes to the nearest point of the range, and NaN to the lowest.
  }];
  let epsLaw = "The grid that the result declares.";
  let constraints = [sameSizesConstraint];
  let example = [{
    %codes = qtensor.encode %x
        : !qtensor.tensor<[4], f32> -> !qtensor.tensor<[4], i8, eps 0.5>
  }];

  let arguments = (ins QTensor_Reals:$input);
  let results = (outs QTensor_Codes:$result);
  let assemblyFormat = "$input" # unarySignature;
  let hasCanonicalizeMethod = 1;
}

def QTensor_ReinterpretOp : QTensor_ElementwiseOp<"reinterpret"> {
  let summary = "reads the same stored codes with another eps and zero point";
  let arithmetic = [{
    No bit changes, so the values do.
  }];
  let epsLaw = "The grid that the result declares.";
  let constraints = [
    sameSizesConstraint,
    "The result has the input's element type, and a range that holds its codes."
  ];
  let example = [{
    %halves = qtensor.reinterpret %codes : !qtensor.tensor<[4], i8, eps 1.0>
        -> !qtensor.tensor<[4], i8, eps 0.5>
  }];

  let arguments = (ins QTensor_Codes:$input);
  let results = (outs QTensor_Codes:$result);
  let assemblyFormat = "$input" # unarySignature;
  let hasFolder = 1;
  let hasVerifier = 1;
}

def QTensor_DropEpsOp
    : QTensor_ElementwiseOp<"drop_eps", [Pointwise, IsMonotonic]> {
  let summary = "the same values, with no claim that they lie on a grid";
  let arithmetic = [{
    The identity. It starts the decomposition of an op that loses eps, so that
    its parts, whose steps the user never chose, are not reported as conflicting.
  }];
  let epsLaw = "None.";
  let constraints = [sameSizesConstraint];
  let example = [{
    %plain = qtensor.drop_eps %x
        : !qtensor.tensor<[4], f32, eps 0.5, range [0, 7]>
        -> !qtensor.tensor<[4], f32, no_eps>
  }];

  let arguments = (ins QTensor_Reals:$input);
  let results = (outs QTensor_Reals:$result);
  let assemblyFormat = "$input" # unarySignature;
  let hasCanonicalizeMethod = 1;
}

def QTensor_ScaleOp : QTensor_ElementwiseOp<"scale"> {
  let summary = "multiplies a grid's eps by a step that is chosen at run time";
  let arithmetic = [{
    The `f32` product of `counts` and `step`. The step is positive, unless the
    op has `any_sign`. It varies only along the axes where it has more than one
    element: none for a whole tensor, or all but the last for a step per token.
  }];
  let epsLaw = [{The eps of `counts` times `step`. No type can refer to a value,
    so the result is `no_eps`, and `qtensor-move-scales` applies the laws by
    moving this op past its users.}];
  let constraints = [broadcastConstraint];
  let example = [{
    %y = qtensor.scale %n by %step
        : (!qtensor.tensor<[4, 8], f32, eps 1.0, range [-127, 127]>,
           !qtensor.tensor<[4, 1], f32, no_eps>)
        -> !qtensor.tensor<[4, 8], f32, no_eps>
  }];

  let arguments = (ins QTensor_Reals:$counts, QTensor_Reals:$step,
                       UnitAttr:$any_sign);
  let results = (outs QTensor_Reals:$result);
  let assemblyFormat = "$counts `by` $step (`any_sign` $any_sign^)?"
      # Signature<["counts", "step"]>.format;
}

def QTensor_RescaleOp
    : QTensor_ElementwiseOp<"rescale", [SameVariadicOperandSize]> {
  let summary = "a weighted sum of codes, as floats or rounded to new codes";
  let arithmetic = [{
    Starts from `offset` and adds, in order, each input's `n` (its code less its
    zero point) times its multiplier. With `f32` multipliers each step is one
    fused multiply-add. With `f64` ones it is a multiply and an add. Integer
    ones are fixed-point numbers, whose eps is a power of two, and the sum is
    exact; the offset's eps may be coarser than the one that they share.

    A float result is that sum. An integer result has

        n = round(clamp(sum, low + shift, high + shift)) - shift

    where `[low, high]` is its range. Ties round to even, unless `rounding` says
    otherwise. The offset includes `shift`, whose parity so decides ties.
  }];
  let epsLaw = "For codes, the grid that the result declares. None for floats.";
  let constraints = [
    broadcastConstraint,
    "There is one multiplier for each of one or more inputs.",
    "The multipliers and the offset are all `f32`, all `f64` or all codes.",
    "Fixed-point multipliers have one eps, a power of two from 2^-62 to 1, and "
    "no zero point. The offset's eps is such a power too, and no finer.",
    "A fixed-point sum gives codes, with a shift that a range could hold.",
    "A float result is `f32`, and has no shift.",
    "The type of a float sum holds the shifted range exactly."
  ];
  let example = [{
    %y = qtensor.rescale [%sums] * [%multiplier] + %offset shift 3
        : (!qtensor.tensor<[4], i32, eps 0.125, range [-9000, 9000]>,
           !qtensor.tensor<[1], f32>, !qtensor.tensor<[4], f32>)
        -> !qtensor.tensor<[4], ui8, eps 0.5, zero_point 3>
  }];

  let arguments = (ins
    Variadic<QTensor_Codes>:$inputs, Variadic<QTensor_Tensor>:$multipliers,
    QTensor_Tensor:$offset, DefaultValuedAttr<QTensor_IntAttr, "0">:$shift,
    DefaultValuedAttr<QTensor_RoundingAttr, "Rounding::NearestEven">:$rounding);
  let assemblyFormat = [{
    custom<Terms>($inputs, $multipliers) `+` $offset
    (`shift` $shift^)? (`rounding` `` $rounding^)?
  }] # variadicSignature;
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

#endif // QTENSOR_QUANTIZER_OPS_TD
