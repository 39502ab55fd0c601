//===- QTensorReductionOps.td - Contractions and pools -----*- tablegen -*-===//

#ifndef QTENSOR_REDUCTION_OPS_TD
#define QTENSOR_REDUCTION_OPS_TD

include "qtensor/Dialect/QTensor/IR/QTensorOpBase.td"

// What the ops that slide a window over the last axes of their input share.
class SlidesWindow {
  dag windowArguments = (ins
    DenseI64ArrayAttr:$strides, DenseI64ArrayAttr:$dilations,
    DenseI64ArrayAttr:$pad_low, DenseI64ArrayAttr:$pad_high);
  string windowFormat =
      " `strides` $strides `dilations` $dilations `pad` $pad_low $pad_high";
  list<string> windowConstraints = [
    "Each axis of the window has a size, a stride and a dilation from 1, and "
    "two paddings from 0. None is above 2^30.",
    "The dilated window fits into the padded input.",
    "Along the window, the result has a position for each stride at which it "
    "fits."
  ];
}

class QTensor_ContractionOp<string mnemonic> : QTensor_TensorOp<mnemonic, [
    AllRealsOrAllCodes, IsBilinear, IsContraction]> {
  let epsLaw = [{Steps multiply, unless one varies along an axis that is summed
    over. The range is that of a product times the number of terms. Constant
    weights narrow it to the most that any one of their sums can reach.}];
}

def QTensor_ConvOp : QTensor_ContractionOp<"conv">, SlidesWindow {
  let summary = "convolution over any number of axes";
  let arithmetic = [{
    The input is `[batch, channels, positions...]`, and the weight is
    `[outputs, channels / groups, taps...]`. Padding has the value zero. A sum
    of codes is exact. A float output is one chain of fused multiply-adds from
    zero, over the taps in row-major order and, within a tap, over the channels.
  }];
  let constraints = windowConstraints # [
    "The input and the weight have one rank, of 2 or more. The weight is static.",
    "`groups` divides the number of outputs.",
    "The input has `groups` times the channels of the weight.",
    realsOrCodesConstraint
  ];
  let example = [{
    %y = qtensor.conv %x, %w strides [2, 2] dilations [1, 1] pad [1, 1] [1, 1]
        groups 4
        : (!qtensor.tensor<[1, 8, 6, 6], f32>,
           !qtensor.tensor<[16, 2, 3, 3], f32>)
        -> !qtensor.tensor<[1, 16, 3, 3], f32>
  }];

  let arguments = !con((ins QTensor_Tensor:$input, QTensor_Tensor:$weight),
                       windowArguments,
                       (ins DefaultValuedAttr<QTensor_IntAttr, "1">:$groups));
  let assemblyFormat = "$input `,` $weight" # windowFormat
      # " (`groups` $groups^)?" # Signature<["input", "weight"]>.format;
}

def QTensor_ContractOp : QTensor_ContractionOp<"contract"> {
  let summary = "a sum of products, such as a matmul";
  let arithmetic = [{
    The equation has a letter for each axis, as in an einsum. Letters that the
    result lacks are summed over. A sum of codes is exact. A float output is one
    chain of fused multiply-adds from zero, over the summed letters in the order
    that `lhs` has them.
  }];
  let constraints = [
    "No part of the equation repeats a letter. Each letter of the result is in "
    "an operand, and each other letter is in both.",
    "Each operand has an axis for each of its letters.",
    "The axes of one letter have one size.",
    realsOrCodesConstraint
  ];
  let example = [{
    %y = qtensor.contract "ik,jk->ij" %x, %w
        : (!qtensor.tensor<[4, 8], i8, eps 0.5, range [-10, 10]>,
           !qtensor.tensor<[2, 8], i8, eps 0.25, range [-1, 1]>)
        -> !qtensor.tensor<[4, 2], i32, eps 0.125, range [-80, 80]>
  }];

  let arguments = (ins StrAttr:$equation,
                       QTensor_Tensor:$lhs, QTensor_Tensor:$rhs);
  let assemblyFormat = "$equation $lhs `,` $rhs" # binarySignature;
  let extraClassDeclaration = [{
    struct Letters {
      ::llvm::StringRef lhs, rhs, result;
    };
    /// Returns the three parts of the equation.
    Letters getLetters();
  }];
}

def QTensor_ContractBlocksOp : QTensor_TensorOp<"contract_blocks", []> {
  let summary = "a matmul whose steps cover blocks of the summed axis";
  let arithmetic = [{
    The input is `[rows..., blocks, terms]`, the codes of the weights are
    `[outputs, blocks, terms]`, and the result is `[rows..., outputs]`. Each
    block has its own sum of `input * (codes - zero_points)`. That is exact if
    the input has codes, and else one chain of fused multiply-adds from zero.

    The result starts from zero, and takes in the blocks in order:

        result = fma(f32(sum) * input_steps, steps, result)
  }];
  let epsLaw = [{None. `qtensor-split-blocks` makes this op of a contraction
    whose operands have an eps for each block.}];
  let constraints = [
    "The input has two or more axes, and the codes have three. They agree in "
    "the last two, which are static.",
    "The input's steps broadcast over it, and the zero points and the steps "
    "over the codes. Each has size 1 along the terms.",
    "The input is `f32` or codes. All codes have eps 1, and no zero point of "
    "their own.",
    "If the input has codes, the sum of a block fits in 32 bits."
  ];
  let example = [{
    %y = qtensor.contract_blocks %x by %t, %codes minus %z by %s
        : (!qtensor.tensor<[4, 2, 32], i8, eps 1.0>,
           !qtensor.tensor<[4, 2, 1], f32>,
           !qtensor.tensor<[16, 2, 32], ui8, eps 1.0, range [0, 15]>,
           !qtensor.tensor<[1, 1, 1], i8, eps 1.0, range [8, 8]>,
           !qtensor.tensor<[16, 2, 1], f32>)
        -> !qtensor.tensor<[4, 16], f32>
  }];

  let arguments = (ins QTensor_Tensor:$input, QTensor_Reals:$input_steps,
                       QTensor_Codes:$codes, QTensor_Codes:$zero_points,
                       QTensor_Reals:$steps);
  let results = (outs QTensor_Reals:$result);
  let assemblyFormat =
      "$input `by` $input_steps `,` $codes `minus` $zero_points `by` $steps"
      # Signature<["input", "input_steps", "codes", "zero_points",
                   "steps"]>.format;
  let hasVerifier = 1;
}

class QTensor_PoolingOp<string mnemonic, list<Trait> traits>
    : QTensor_TensorOp<mnemonic, traits # [AllRealsOrAllCodes, IsPooling],
                       ["getCopiedOperands", "getHomogeneity"]> {
  let epsLaw = [{The input's step, unless it varies along an axis that is
    combined. A maximum keeps the range, and a sum multiplies it by the number
    of terms.}];
}

def QTensor_PoolOp : QTensor_PoolingOp<"pool", [Batchable]>, SlidesWindow {
  let summary = "the maximum or the sum of each window";
  let arithmetic = [{
    The window covers the last axes, and padding adds nothing to it. A float sum
    adds in row-major order. An average is a sum and a division. A float maximum
    of padding alone is minus infinity, so a pool that may have one gives no grid.
  }];
  let constraints = windowConstraints # [
    "The window has no more axes than the input.", realsOrCodesConstraint,
    "A maximum has its input's element type and, for codes, its zero point."
  ];
  let example = [{
    %y = qtensor.pool max %x window [3, 3] strides [2, 2] dilations [1, 1]
        pad [1, 1] [1, 1]
        : !qtensor.tensor<[8, 6, 6], f32> -> !qtensor.tensor<[8, 3, 3], f32>
  }];

  let arguments = !con((ins QTensor_PoolKindAttr:$kind, QTensor_Tensor:$input,
                            DenseI64ArrayAttr:$window),
                       windowArguments);
  let assemblyFormat =
      "`` $kind $input `window` $window" # windowFormat # unarySignature;
}

def QTensor_ReduceOp : QTensor_PoolingOp<"reduce", [BatchableByShifting]> {
  let summary = "the maximum or the sum over whole axes, which keep size 1";
  let arithmetic = [{
    A float sum adds in row-major order, unless it is over the last axis alone.
    Then element `i` goes to partial sum `i mod 32`, and the upper half of those
    is added to the lower until one is left. That suits both vectors and warps.

    The sum of no elements is zero, and their maximum is minus infinity. No grid
    holds that, so a function refuses sizes that leave a maximum with a grid
    empty.
  }];
  let constraints = [
    "`axes` are axes of the input, in ascending order.",
    "The result has size 1 along those, and else the sizes of the input.",
    realsOrCodesConstraint,
    "A maximum has its input's element type and, for codes, its zero point."
  ];
  let example = [{
    %y = qtensor.reduce sum %x axes [1]
        : !qtensor.tensor<[4, 8], f32> -> !qtensor.tensor<[4, 1], f32>
  }];

  let arguments = (ins QTensor_PoolKindAttr:$kind, QTensor_Tensor:$input,
                       DenseI64ArrayAttr:$axes);
  let assemblyFormat = "`` $kind $input `axes` $axes" # unarySignature;
  let extraClassDeclaration = [{
    bool hasPartialSums();
  }];
}

#endif // QTENSOR_REDUCTION_OPS_TD
