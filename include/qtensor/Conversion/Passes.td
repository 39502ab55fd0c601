//===- Passes.td - Conversions out of the qtensor dialect --*- tablegen -*-===//

#ifndef QTENSOR_CONVERSION_PASSES_TD
#define QTENSOR_CONVERSION_PASSES_TD

include "mlir/Pass/PassBase.td"

def ConvertQTensorToLinalgPass : Pass<"convert-qtensor-to-linalg"> {
  let summary = "Lower integerized qtensor ops to linalg on tensors";
  let description = [{
    Runs after `qtensor-integerize`. Each op's dimension rule becomes the
    indexing maps of a `linalg.generic`. The zero point of an activation leaves
    the inner loop of a contraction with constant weights, and becomes the
    accumulator's first value.

    The conversion is partial. Functions, calls, branches and `scf` ops go on
    with builtin tensors. Any other op stays, and if it takes or gives a qtensor
    tensor, it gets a `from_builtin` or a `to_builtin`. A loop writes to the
    tensors that it carries, as stock bufferization requires.

    Axis names and the bounds of run-time sizes move to a `qtensor.axes`
    attribute on each argument and result, which other tools may ignore. The
    flags of a `fail_if` become one more result. In a function that has callers,
    or within another op, they go to a `cf.assert` instead.
  }];
  let dependentDialects = [
    "::mlir::arith::ArithDialect",
    "::mlir::bufferization::BufferizationDialect",
    "::mlir::cf::ControlFlowDialect", "::mlir::linalg::LinalgDialect",
    "::mlir::math::MathDialect", "::mlir::scf::SCFDialect",
    "::mlir::tensor::TensorDialect"
  ];
}

def FoldTransposesPass : Pass<"qtensor-fold-transposes"> {
  let summary = "Fold transposes into the indexing maps of their readers";
  let description = [{
    A `linalg.generic` that only permutes axes would be a copy under stock
    bufferization. After this pass a folded stack needs none. qtensor's own back
    ends make views of such ops themselves.
  }];
}

def LaunchOnGPUPass : Pass<"qtensor-launch-on-gpu", "::mlir::ModuleOp"> {
  let summary = "Turn each linalg op on buffers into a `gpu.launch`";
  let description = [{
    Each element of a result gets a thread, which runs the reductions in order.
    Buffers become managed memory, and each call copies the constants there.
    The caller's buffers must be ones that the GPU can reach.

    This is a plain form for other tools to read or to improve on. The tuned
    kernels are those of `--qtensor-to-cuda`.
  }];
  let dependentDialects = [
    "::mlir::affine::AffineDialect", "::mlir::arith::ArithDialect",
    "::mlir::gpu::GPUDialect", "::mlir::linalg::LinalgDialect",
    "::mlir::memref::MemRefDialect", "::mlir::scf::SCFDialect"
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
    not. A quantizer that does not round to the nearest stays. A constant with
    positive steps [by block](#-qtensor-split-blocks) gets a sub-channel type.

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
  let summary = "Turn upstream's `quant` casts, and the ops between them, into qtensor's";
  let description = [{
    The inverse of `convert-qtensor-to-quant`. `quant.qcast` becomes a quantizer
    of the formula `shift_then_round`, with ties going to even, and one that was
    spelled out gets its own formula back. Storage that qtensor lacks, such as
    `u4` or `u16`, widens.

    The `f32` ops that compute from a `quant.dcast` become qtensor ops too, so
    `--qtensor-to-linalg` then gives integer code for a QDQ graph. The pass reads
    indexing maps and bodies, and so takes named and generic ops alike:

    | Kind | Such as |
    |---|---|
    | Sums of products | `matmul`, `batch_matmul`, `matvec`, `contract` |
    | Convolutions in any layout, with the `tensor.pad` in front | `conv_2d_nhwc_hwcf`, `conv_2d_ngchw_gfchw`, `depthwise_conv_2d_nhwc_hwcm` |
    | Sums and maxima, over windows or whole axes | `pooling_nhwc_max`, `pooling_nchw_sum`, `reduce` |
    | Elementwise arithmetic, limits, selects, roundings, and the functions of `qtensor.apply` | `add`, `max`, `elementwise`, `map`, and `arith` or `math` on tensors |
    | Moves | `transpose`, `broadcast`, and `tensor`'s reshapes, static slices and `concat` |

    Any other op stays as it is, with a warning if it is a reduction.

    These stay, behind a `builtin.unrealized_conversion_cast`: sub-channel
    types but for constants, expressed types other than `f32`, a dynamic size with no bound in
    `qtensor.axes`, a `quant.qcast` to more than 23 bits, and codes whose zero
    point varies, unless they are constants or only go from a `quant.qcast` to a `quant.dcast`.
  }];
  let dependentDialects = ["::mlir::qtensor::QTensorDialect"];
}

#endif // QTENSOR_CONVERSION_PASSES_TD
