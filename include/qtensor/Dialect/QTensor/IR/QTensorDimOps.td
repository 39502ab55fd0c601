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

// It has no `Pure` trait, which would let CSE merge two dims of one name.
def QTensor_DimOp : Op<QTensor_Dialect, "dim", [UsesDims]> {
  let summary = "a new dim";
  let description = [{
    The name is only for messages. A dim with no size gets it from the axes that
    it is bound to.

    ```mlir
    %i = qtensor.dim "i"
    %head = qtensor.dim "head" size <8>
    ```
  }];
  let arguments = (ins StrAttr:$name, OptionalAttr<QTensor_SizeAttr>:$size);
  let results = (outs QTensor_Dim:$result);
  let assemblyFormat = "$name (`size` $size^)? attr-dict";
}

// Each entry of `groups` is the number of `dims` that make up one axis.
class QTensor_GroupsOp<string mnemonic>
    : QTensor_Op<mnemonic, [UsesDims, HasInferredAxes]> {
  let arguments = (ins
    QTensor_Reals:$input, Variadic<QTensor_Dim>:$dims,
    ConfinedAttr<DenseI64ArrayAttr,
                 [DenseArrayNonNegative<DenseI64ArrayAttr>]>:$groups);
  let results = (outs QTensor_Reals:$result);
  let assemblyFormat = [{
    $input custom<Groups>($dims, $groups) attr-dict `:`
    functional-type($input, $result)
  }];
  let hasVerifier = 1;

  let extraClassDeclaration = [{
    ::llvm::SmallVector<::mlir::ValueRange> getGroupedDims();
  }];
}

def QTensor_BindOp : QTensor_GroupsOp<"bind"> {
  let summary = "indexes axes by dims";
  let description = [{
    There is an entry for each axis. `_` leaves it positional, and several dims
    split it in row-major order. A dim that occurs twice, or that the input
    already depends on, takes the diagonal.

    ```mlir
    %head = qtensor.dim "head" size <8>
    %key = qtensor.dim "key"
    %row = qtensor.bind %x[(%head, %key), _]
        : (!qtensor.tensor<[64, 5], f32>) -> !qtensor.tensor<[5], f32>
    ```
  }];
}

def QTensor_OrderOp : QTensor_GroupsOp<"order"> {
  let summary = "turns dims into positional axes";
  let description = [{
    The new axes come in front, and several dims flatten into one. The result
    still depends on the dims that are not listed. An op takes a dim as its axis
    by ordering it first, so dims and positions mix freely.

    ```mlir
    %i = qtensor.dim "i"
    %column = qtensor.bind %x[_, %i]
        : (!qtensor.tensor<[4, 5], f32>) -> !qtensor.tensor<[4], f32>
    %transposed = qtensor.order %column[%i]
        : (!qtensor.tensor<[4], f32>) -> !qtensor.tensor<[5, 4], f32>
    ```
  }];
}

def QTensor_IndexOp : QTensor_Op<"index", [UsesDims]> {
  let summary = "the position along a dim, as a tensor with no axes";
  let arguments = (ins QTensor_Dim:$dim);
  let results = (outs QTensor_Reals:$result);
  let assemblyFormat = "$dim attr-dict `->` qualified(type($result))";
  let hasVerifier = 1;
}

#endif // QTENSOR_DIM_OPS_TD
