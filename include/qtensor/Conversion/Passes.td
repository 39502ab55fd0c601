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

#endif // QTENSOR_CONVERSION_PASSES_TD
