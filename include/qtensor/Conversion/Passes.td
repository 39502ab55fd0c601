//===- Passes.td - Conversions out of the qtensor dialect --*- tablegen -*-===//

#ifndef QTENSOR_CONVERSION_PASSES_TD
#define QTENSOR_CONVERSION_PASSES_TD

include "mlir/Pass/PassBase.td"

def ConvertQTensorToLinalgPass
    : Pass<"convert-qtensor-to-linalg", "::mlir::func::FuncOp"> {
  let summary = "Lower integerized qtensor ops to linalg on tensors";
  let description = [{
    Runs after `qtensor-integerize`, and leaves upstream dialects only. Each
    op's dimension rule becomes the indexing maps of a `linalg.generic`. The
    zero point of an activation leaves the inner loop of a contraction with
    constant weights, and becomes the accumulator's first value.

    Axis names and the bounds of run-time sizes move to a `qtensor.axes`
    attribute on each argument and result, which other tools may ignore.
  }];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::linalg::LinalgDialect",
    "::mlir::math::MathDialect", "::mlir::scf::SCFDialect",
    "::mlir::tensor::TensorDialect"
  ];
}

def ConvertQTensorToQuantPass
    : Pass<"convert-qtensor-to-quant", "::mlir::ModuleOp"> {
  let summary = "Say with upstream's `quant` dialect what it can say";
  let description = [{
    A tensor of codes becomes a tensor of `!quant.uniform`, if its eps varies
    along one axis at most and its codes have up to 32 bits. `dequantize` becomes
    `quant.dcast`. `quantize` becomes a `linalg.generic` that computes its codes,
    a `quant.scast` and, if its result is a float, a `quant.dcast`. That keeps
    its bits under `canonicalize` and `lower-quant-ops`, as `quant.qcast` would
    not. A quantizer that does not round to the nearest stays.

    The constants that those ops read are converted too, and so is the signature
    of a function that has no callers. Any other op stays, behind a
    `builtin.unrealized_conversion_cast`. The names and bounds of an argument's
    axes move to a `qtensor.axes` attribute.
  }];
  let options = [
    Option<"qcast", "qcast", "bool", /*default=*/"false",
           "Emit quant.qcast, and leave its rounding to whatever reads it">
  ];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::linalg::LinalgDialect",
    "::mlir::math::MathDialect", "::mlir::quant::QuantDialect",
    "::mlir::tensor::TensorDialect"
  ];
}

def ConvertQuantToQTensorPass
    : Pass<"convert-quant-to-qtensor", "::mlir::ModuleOp"> {
  let summary = "Turn upstream's `quant` types and casts into qtensor's";
  let description = [{
    The inverse of `convert-qtensor-to-quant`. `quant.qcast` becomes a quantizer
    of the formula `shift_then_round`, with ties going to even, and one that was
    spelled out gets its own formula back. Storage that qtensor lacks, such as
    `u4` or `u16`, widens.

    These stay, behind a `builtin.unrealized_conversion_cast`: sub-channel
    types, expressed types other than `f32`, a dynamic size with no bound in
    `qtensor.axes`, a `quant.qcast` to more than 23 bits, and codes whose zero
    point varies, unless they only go from a `quant.qcast` to a `quant.dcast`.
  }];
  let dependentDialects = ["::mlir::qtensor::QTensorDialect"];
}

#endif // QTENSOR_CONVERSION_PASSES_TD
