//===- QTensorCastOps.td - Ops that change only a type -----*- tablegen -*-===//

#ifndef QTENSOR_CAST_OPS_TD
#define QTENSOR_CAST_OPS_TD

include "qtensor/Dialect/QTensor/IR/QTensorOpBase.td"

def QTensor_CastOp : QTensor_TensorOp<"cast", [Batchable]> {
  let summary = "the same elements, under other names or another grid";
  let arithmetic = [{
    The identity. Passes change the types of qtensor ops, and put this op where
    an op of another dialect, such as a call, needs the type that it had.
  }];
  let epsLaw = [{The grid of the input. Zeros lie on every grid. With `assume`,
    the grid that the result declares, which is then taken on trust.}];
  let constraints = [
    sameSizesConstraint,
    "The result has the input's element type and, for codes, its zero point."
  ];
  let example = [{
    %wider = qtensor.cast %x : !qtensor.tensor<[4], f32, eps 0.5, range [0, 7]>
        -> !qtensor.tensor<[4], f32, eps 0.5, range [-128, 127]>
  }];

  let arguments = (ins QTensor_Tensor:$input, UnitAttr:$assume);
  let assemblyFormat = "(`assume` $assume^)? $input" # unarySignature;
  let hasCanonicalizeMethod = 1;
  let hasVerifier = 1;
}

def QTensor_ConvertOp : QTensor_ElementwiseOp<"convert"> {
  let summary = "stores floats in 16 bits, or reads them back";
  let arithmetic = [{
    From `f32`, rounds to the nearest `f16` or `bf16`, with ties going to even.
    What is too large becomes an infinity, and subnormals are kept. The way back
    is exact. A NaN stays one.
  }];
  let epsLaw = "None.";
  let constraints = [
    sameSizesConstraint,
    "One of the element types is `f32`, and the other is `f16` or `bf16`."
  ];
  let example = [{
    %wide = qtensor.convert %weights
        : !qtensor.tensor<[4, 8], f16> -> !qtensor.tensor<[4, 8], f32>
  }];

  let arguments = (ins QTensor_Tensor:$input);
  let assemblyFormat = "$input" # unarySignature;
  let hasVerifier = 1;
}

defvar builtinConstraint = "The builtin tensor has the same shape, with `?` "
    # "for each symbolic size, no encoding, and the same element type without "
    # "a sign.";

def QTensor_FromBuiltinOp : QTensor_Op<"from_builtin", [
    Pure, DeclareOpInterfaceMethods<EpsLawOpInterface>]> {
  let summary = "gives a builtin tensor a qtensor type";
  let arithmetic = [{
    The stored elements do not change. As for an argument of a function, the
    type is taken on trust: each symbol has the size of the axis that it names.
  }];
  let epsLaw = "The grid that the result declares, or else none.";
  let constraints = [builtinConstraint];
  let example = [{
    func.func @read_pixels(%bytes: tensor<?x3xi8>) {
      %pixels = qtensor.from_builtin %bytes
          : tensor<?x3xi8> -> !qtensor.tensor<[?batch(8), 3], ui8, eps 0.25>
      return
    }
  }];

  let arguments = (ins AnyRankedTensor:$input);
  let results = (outs QTensor_Tensor:$result);
  let assemblyFormat = "$input" # unarySignature;
  let hasCanonicalizeMethod = 1;
  let hasVerifier = 1;
}

def QTensor_ToBuiltinOp : QTensor_Op<"to_builtin", [Pure]> {
  let summary = "gives the stored elements as a builtin tensor";
  let arithmetic = [{
    Those are the values of a float tensor, or the codes of an integer one.
  }];
  let epsLaw = "A builtin tensor has no grid.";
  let constraints = [builtinConstraint];
  let example = [{
    %bytes = qtensor.to_builtin %codes
        : !qtensor.tensor<[4], ui8, eps 0.25> -> tensor<4xi8>
  }];

  let arguments = (ins QTensor_Tensor:$input);
  let results = (outs AnyRankedTensor:$result);
  let builders = [
    OpBuilder<(ins "::mlir::Value":$input), [{
      build($_builder, $_state, getTensorType(input).getBuiltinType(), input);
    }]>
  ];
  let assemblyFormat = "$input" # unarySignature;
  let hasFolder = 1;
  let hasVerifier = 1;
}

#endif // QTENSOR_CAST_OPS_TD
