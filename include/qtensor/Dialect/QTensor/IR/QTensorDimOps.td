//===- QTensorDimOps.td - Ops on first-class dims ----------*- tablegen -*-===//
//
// A dim is a loop variable. A tensor's type shows only its positional axes, and
// every op runs as if inside loops over the dims that its operands depend on.
// So no other op needs to know of dims.
//
//===----------------------------------------------------------------------===//

#ifndef QTENSOR_DIM_OPS_TD
#define QTENSOR_DIM_OPS_TD

include "qtensor/Dialect/QTensor/IR/QTensorOpBase.td"

// Its result counts as allocated, which lets an unused dim be erased, and keeps
// CSE from merging two of one name.
def QTensor_DimOp : QTensor_Op<"dim", [UsesDims]> {
  let summary = "a new dim";
  let arithmetic = [{
    The name is only for messages. A dim with no size gets it from the axes that
    it is bound to.
  }];
  let epsLaw = "A dim is no tensor.";
  let constraints = [];
  let example = [{
    %i = qtensor.dim "i"
    %head = qtensor.dim "head" size <8>
  }];

  let arguments = (ins StrAttr:$name, OptionalAttr<QTensor_SizeAttr>:$size);
  let results = (outs Res<QTensor_Dim, "", [MemAlloc]>:$result);
  let assemblyFormat = "$name (`size` $size^)? attr-dict";
}

// Each entry of `groups` is the number of `dims` that make up one axis.
class QTensor_GroupsOp<string mnemonic>
    : QTensor_Op<mnemonic, [Pure, UsesDims, HasInferredAxes]> {
  let epsLaw = "That of the reshapes and transposes which it becomes.";

  let arguments = (ins
    QTensor_Reals:$input, Variadic<QTensor_Dim>:$dims,
    ConfinedAttr<DenseI64ArrayAttr,
                 [DenseArrayNonNegative<DenseI64ArrayAttr>]>:$groups);
  let results = (outs QTensor_Reals:$result);
  let assemblyFormat = "$input custom<Groups>($dims, $groups)" # unarySignature;
  let hasVerifier = 1;

  let extraClassDeclaration = [{
    ::llvm::SmallVector<::mlir::ValueRange> getGroupedDims();
  }];
}

defvar groupsConstraint = "The groups add up to the number of dims.";

def QTensor_BindOp : QTensor_GroupsOp<"bind"> {
  let summary = "indexes axes by dims";
  let arithmetic = [{
    `_` leaves an axis positional, and several dims split it in row-major order.
    A dim that occurs twice, or that the input already depends on, takes the
    diagonal.
  }];
  let constraints = [
    groupsConstraint,
    "There is an entry for each axis. The result has those that stay positional.",
    "The sizes of an entry's dims multiply to that of its axis. "
    "`qtensor-resolve-dims` checks this."
  ];
  let example = [{
    %head = qtensor.dim "head" size <8>
    %key = qtensor.dim "key"
    %row = qtensor.bind %x[(%head, %key), _]
        : !qtensor.tensor<[64, 5], f32> -> !qtensor.tensor<[5], f32>
  }];
}

def QTensor_OrderOp : QTensor_GroupsOp<"order"> {
  let summary = "turns dims into positional axes";
  let arithmetic = [{
    The new axes come in front, and several dims flatten into one. The result
    still depends on the dims that are not listed. An op takes a dim as its axis
    by ordering it first, so dims and positions mix freely.
  }];
  let constraints = [
    groupsConstraint,
    "The result has an axis for each group of one or more dims, and then those "
    "of the input.",
    "The input depends on each dim, and none is listed twice. "
    "`qtensor-resolve-dims` checks this."
  ];
  let example = [{
    %i = qtensor.dim "i"
    %column = qtensor.bind %x[_, %i]
        : !qtensor.tensor<[4, 5], f32> -> !qtensor.tensor<[4], f32>
    %transposed = qtensor.order %column[%i]
        : !qtensor.tensor<[4], f32> -> !qtensor.tensor<[5, 4], f32>
  }];
  let hasCanonicalizeMethod = 1;
}

def QTensor_IndexOp : QTensor_Op<"index", [Pure, UsesDims]> {
  let summary = "the position along a dim";
  let arithmetic = [{
    A tensor that depends on the dim, and counts from 0 along it.
  }];
  let epsLaw = "That of the `iota` which it becomes.";
  let constraints = ["The result has no positional axes."];
  let example = [{
    %i = qtensor.dim "i" size <4>
    %position = qtensor.index %i -> !qtensor.tensor<[], f32>
  }];

  let arguments = (ins QTensor_Dim:$dim);
  let results = (outs QTensor_Reals:$result);
  let assemblyFormat = "$dim attr-dict `->` qualified(type($result))";
  let hasVerifier = 1;
}

#endif // QTENSOR_DIM_OPS_TD
