//===- QTensorConstantOps.td - Ops with no operands --------*- tablegen -*-===//

#ifndef QTENSOR_CONSTANT_OPS_TD
#define QTENSOR_CONSTANT_OPS_TD

include "mlir/IR/BuiltinAttributeInterfaces.td"
include "qtensor/Dialect/QTensor/IR/QTensorOpBase.td"

def QTensor_ConstantOp : QTensor_TensorOp<"constant", [ConstantLike]> {
  let summary = "a constant tensor";
  let arithmetic = [{
    Holds the stored elements: codes for an integer type, and else values. The
    result's type may be left out if it only repeats that of the attribute.
  }];
  let epsLaw = [{Only the type can name an eps. The law confirms that the
    elements lie on it, and gives their range.}];
  let constraints = [
    "The attribute has the shape and the element type of the result.",
    "It is `dense`, or a `dense_resource` that holds all of its elements."
  ];
  let example = [{
    %bias = qtensor.constant dense<[0.5, 1.25]> : tensor<2xf32>
    %weights = qtensor.constant dense<[1, -2]> : tensor<2xi8>
        -> !qtensor.tensor<[2], i8, eps 0.5>
  }];

  let arguments = (ins ElementsAttr:$value);
  let builders = [
    OpBuilder<(ins "const TypedArray &":$elements, CArg<"Grid", "Grid()">:$grid)>,
    OpBuilder<(ins "const NDArray &":$values, "::mlir::Type":$elementType,
                   CArg<"Grid", "Grid()">:$grid)>
  ];
  let assemblyFormat = [{
    $value attr-dict `` custom<ConstantType>(ref($value), type($result))
  }];
  let hasFolder = 1;
  let hasVerifier = 1;
}

def QTensor_IotaOp : QTensor_TensorOp<"iota", []> {
  let summary = "whole numbers that count up from a size";
  let arithmetic = [{
    Element `i` is `start + i`. With one element, this is the value of a
    run-time size.
  }];
  let epsLaw = "Eps 1, and the range that the bounds of the sizes allow.";
  let constraints = [
    "The result is one axis of codes, with eps 1, no zero point and a range "
    "that holds them. The start is not negative."
  ];
  let example = [{
    %positions = qtensor.iota 0
        -> !qtensor.tensor<[?length(512)], i32, eps 1.0, range [0, 511]>
  }];

  let arguments = (ins QTensor_ExtentAttr:$start);
  let results = (outs QTensor_Codes:$result);
  let assemblyFormat =
      "custom<Extent>($start) attr-dict `->` qualified(type($result))";
  let hasVerifier = 1;
}

#endif // QTENSOR_CONSTANT_OPS_TD
