//===- QTensorMovementOps.td - Ops that move elements ------*- tablegen -*-===//

#ifndef QTENSOR_MOVEMENT_OPS_TD
#define QTENSOR_MOVEMENT_OPS_TD

include "qtensor/Dialect/QTensor/IR/QTensorOpBase.td"

class QTensor_MovementOp<string mnemonic, list<Trait> traits,
                         list<string> algebra = []>
    : QTensor_TensorOp<mnemonic, traits # [CopiesElements], algebra> {
  let hasFolder = 1;
}

def QTensor_ReshapeOp : QTensor_MovementOp<"reshape", [Batchable, IsView]> {
  let summary = "regroups the elements into new axes";
  let arithmetic = [{
    The elements keep their row-major order. The result's type gives the sizes.
  }];
  let epsLaw = [{The grid of the input. Steps that vary along an axis are kept
    if they then vary along one static axis of the result.}];
  let constraints = [
    "The result has as many elements as the input.", storageConstraint
  ];
  let example = [{
    %heads = qtensor.reshape %x
        : !qtensor.tensor<[5, 64], f32> -> !qtensor.tensor<[5, 8, 8], f32>
  }];

  let arguments = (ins QTensor_Tensor:$input);
  let assemblyFormat = "$input" # unarySignature;
}

def QTensor_TransposeOp
    : QTensor_MovementOp<"transpose", [BatchableByShifting, IsView]> {
  let summary = "permutes axes";
  let arithmetic = [{
    Axis `i` of the result is axis `permutation[i]` of the input.
  }];
  let epsLaw = "The grid of the input, whose steps move with their axes.";
  let constraints = [
    "`permutation` lists each axis once.", "The result has the permuted sizes.",
    storageConstraint
  ];
  let example = [{
    %y = qtensor.transpose %x [1, 0]
        : !qtensor.tensor<[2, 8], f32> -> !qtensor.tensor<[8, 2], f32>
  }];

  let arguments = (ins QTensor_Tensor:$input, DenseI64ArrayAttr:$permutation);
  let assemblyFormat = "$input $permutation" # unarySignature;
}

def QTensor_SliceOp
    : QTensor_MovementOp<"slice", [BatchableByShifting, IsView]> {
  let summary = "evenly spaced positions along one axis";
  let arithmetic = [{
    Position `i` along `axis` is position `start + i * step` of the input. A
    function refuses run-time sizes that are too small for its slices.
  }];
  let epsLaw = [{The grid of the input. Steps that vary along `axis` are sliced
    too, or lost if the start or the count is dynamic.}];
  let constraints = [
    "`axis` is an axis of the input.",
    "The start is from 0 and the count from 1, within the limit of a tensor.",
    "The slice ends within the axis, for some run-time sizes.",
    "The result has the size `count` along `axis`, and else the input's sizes.",
    storageConstraint
  ];
  let example = [{
    %odd = qtensor.slice %x axis 1 start 1 count 4 step 2
        : !qtensor.tensor<[2, 8], f32> -> !qtensor.tensor<[2, 4], f32>
  }];

  let arguments = (ins
    QTensor_Tensor:$input, AxisAttr:$axis,
    QTensor_ExtentAttr:$start, QTensor_ExtentAttr:$count,
    DefaultValuedAttr<ConfinedAttr<QTensor_IntAttr, [IntPositive]>, "1">:$step);
  let assemblyFormat = [{
    $input `axis` $axis `start` custom<Extent>($start)
    `count` custom<Extent>($count) (`step` $step^)?
  }] # unarySignature;
  let extraClassDeclaration = [{
    /// Whether the axis, the start and the count are all static.
    bool isStatic();
  }];
  let hasCanonicalizeMethod = 1;
}

def QTensor_BroadcastOp
    : QTensor_MovementOp<"broadcast", [Batchable, Broadcasts]> {
  let summary = "repeats axes of size 1";
  let arithmetic = [{
    The result's type gives the sizes.
  }];
  let epsLaw = "The grid of the input.";
  let constraints = [
    "The input has the rank of the result, and each of its sizes or size 1.",
    storageConstraint
  ];
  let example = [{
    %rows = qtensor.broadcast %x
        : !qtensor.tensor<[1, 8], f32> -> !qtensor.tensor<[4, 8], f32>
  }];

  let arguments = (ins QTensor_Tensor:$input);
  let assemblyFormat = "$input" # unarySignature;
  let hasCanonicalizeMethod = 1;
}

def QTensor_GatherOp : QTensor_MovementOp<"gather", [
    BatchableByShifting, Broadcasts], ["getCopiedOperands"]> {
  let summary = "reads the positions that a tensor gives along one axis";
  let arithmetic = [{
    An index that is past the run-time size of the axis reads its last position.
    With constant indices this flips, pads and resizes. With a constant input it
    is a table.
  }];
  let epsLaw = [{The grid of the input. Steps that vary along `axis` are
    gathered too if the indices are constant, and are otherwise lost.}];
  let constraints = [
    "`axis` is an axis of the input.",
    "The operands have one rank, and broadcast along all other axes. Along "
    "`axis` the result has the size of the indices.",
    storageConstraint,
    "The indices have eps 1, and a range within the bound of the axis. "
    "`qtensor-check-eps` checks this."
  ];
  let example = [{
    %y = qtensor.gather %table[%codes] axis 1
        : (!qtensor.tensor<[1, 256], f32>, !qtensor.tensor<[4, 8], ui8, eps 1.0>)
        -> !qtensor.tensor<[4, 8], f32>
  }];

  let arguments = (ins QTensor_Tensor:$input, QTensor_Tensor:$indices,
                       AxisAttr:$axis);
  let assemblyFormat = "$input `[` $indices `]` `axis` $axis"
      # Signature<["input", "indices"]>.format;
}

def QTensor_ConcatOp : QTensor_MovementOp<"concat", [
    BatchableByShifting, OperandEpsMustAgree]> {
  let summary = "joins tensors along one axis";
  let arithmetic = [{
    The inputs follow one another along `axis`.
  }];
  let epsLaw = [{The inputs' step, if they agree on one, and the hull of their
    ranges. If any has steps that vary along `axis`, each keeps its own.}];
  let constraints = [
    "There is at least one input, and `axis` is an axis of each.",
    "The inputs have the same sizes along all other axes.",
    "Along `axis` the result has the sum of their sizes.",
    storageConstraint
  ];
  let example = [{
    %y = qtensor.concat %a, %b axis 0
        : (!qtensor.tensor<[2, 8], f32>, !qtensor.tensor<[3, 8], f32>)
        -> !qtensor.tensor<[5, 8], f32>
  }];

  let arguments = (ins Variadic<QTensor_Tensor>:$inputs, AxisAttr:$axis);
  let assemblyFormat = "$inputs `axis` $axis" # variadicSignature;
}

#endif // QTENSOR_MOVEMENT_OPS_TD
