//===- QTensorSerialOps.td - Scans, scatters, sorts --------*- tablegen -*-===//

#ifndef QTENSOR_SERIAL_OPS_TD
#define QTENSOR_SERIAL_OPS_TD

include "qtensor/Dialect/QTensor/IR/QTensorOpBase.td"

// An op that walks along one axis, and updates its result on the way.
class QTensor_UpdatingOp<string mnemonic>
    : QTensor_TensorOp<mnemonic, [BatchableByShifting],
                       ["getCopiedOperands", "getHomogeneity"]> {
  let hasVerifier = 1;
}

defvar updateConstraint = "A sum takes and gives all `f32` or all codes, and a "
    # "product all `f32`. Otherwise the elements keep their type and, for "
    # "codes, their zero point.";

def QTensor_ScanOp : QTensor_UpdatingOp<"scan"> {
  let summary = "the running maximum, sum or product along one axis";
  let arithmetic = [{
    Position `i` combines the elements up to and including `i`, from the first
    on. A float sum also adds up the rounding error of each of its additions,
    and gives the total of both, so its error does not grow with the axis.
  }];
  let epsLaw = [{That of a `reduce` over the axis, with a range that holds each
    partial sum. A product has none.}];
  let constraints = [
    "`axis` is an axis of the input.", sameSizesConstraint,
    "The update is not `replace`.", updateConstraint
  ];
  let example = [{
    %y = qtensor.scan sum %x axis 1 : !qtensor.tensor<[4, 8], f32>
  }];

  let arguments = (ins QTensor_UpdateAttr:$update, QTensor_Tensor:$input,
                       AxisAttr:$axis);
  let assemblyFormat = "`` $update $input `axis` $axis" # unarySignature;
}

def QTensor_ScatterOp : QTensor_UpdatingOp<"scatter"> {
  let summary = "updates the positions that a tensor gives along one axis";
  let arithmetic = [{
    The result starts as the input. Each element of `source`, in order along
    `axis`, then updates the position that its index gives. So of several that
    replace one position, the last stays. An index that is past the run-time
    size of the axis stands for its last position.
  }];
  let epsLaw = [{The step of the input and the source, if they agree on one that
    is the same all along `axis`. The range is the hull of theirs or, for a sum,
    has room for the whole source in one position. A product has none.}];
  let constraints = [
    "`axis` is an axis of the input.",
    "The operands have one rank. The indices and the source broadcast to one "
    "size along `axis`, and to the input along all other axes.",
    sameSizesConstraint, updateConstraint,
    "The indices have eps 1, and a range within the bound of the axis. "
    "`qtensor-check-eps` checks this."
  ];
  let example = [{
    %y = qtensor.scatter sum at %ids into %x from %rows axis 0
        : (!qtensor.tensor<[3, 1], ui8, eps 1.0, range [0, 9]>,
           !qtensor.tensor<[10, 8], f32>, !qtensor.tensor<[3, 8], f32>)
        -> !qtensor.tensor<[10, 8], f32>
  }];

  let arguments = (ins QTensor_UpdateAttr:$update, QTensor_Tensor:$indices,
                       QTensor_Tensor:$input, QTensor_Tensor:$source,
                       AxisAttr:$axis);
  let assemblyFormat =
      "`` $update `at` $indices `into` $input `from` $source `axis` $axis"
      # variadicSignature;
  let extraClassDeclaration = [{
    /// Returns the number of updates along the axis.
    Size getNumUpdates();
  }];
}

def QTensor_ArgsortOp
    : QTensor_TensorOp<"argsort", [BatchableByShifting, IsDiscontinuous]> {
  let summary = "the positions of the least or the greatest elements, in order";
  let arithmetic = [{
    Gives the first `count` positions of a stable sort along `axis`. NaN is above
    every number, and the two zeros are equal. That takes about
    `size * log(count)` comparisons, and no memory but the result's. A function
    refuses run-time sizes that are below `count`.
  }];
  let epsLaw = "Eps 1, and the range of the positions.";
  let constraints = [
    "`axis` is an axis of the input.",
    "`count` is from 1, and within the axis for some run-time sizes.",
    "The result has the size `count` along `axis`, and else the input's sizes.",
    "The input is `f32`, or codes whose step is the same all along `axis`.",
    "The result is codes with eps 1, no zero point and a range that holds them."
  ];
  let example = [{
    %top = qtensor.argsort %x axis 1 count 5 descending
        : !qtensor.tensor<[4, 100], f32>
        -> !qtensor.tensor<[4, 5], i32, eps 1.0, range [0, 99]>
  }];

  let arguments = (ins QTensor_Tensor:$input, AxisAttr:$axis,
                       QTensor_ExtentAttr:$count, UnitAttr:$descending);
  let assemblyFormat = [{
    $input `axis` $axis `count` custom<Extent>($count)
    (`descending` $descending^)?
  }] # unarySignature;
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    /// Whether the input has codes, or could have, that sort as its values do.
    bool canSortCodes();
  }];
}

#endif // QTENSOR_SERIAL_OPS_TD
