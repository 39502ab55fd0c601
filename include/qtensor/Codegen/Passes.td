//===- Passes.td - Passes from linalg to machine code ------*- tablegen -*-===//

#ifndef QTENSOR_CODEGEN_PASSES_TD
#define QTENSOR_CODEGEN_PASSES_TD

include "qtensor/Codegen/TargetPass.td"

//===----------------------------------------------------------------------===//
// Steps that back ends share
//===----------------------------------------------------------------------===//

def NormalizeLoopsPass
    : Pass<"qtensor-normalize-loops", "::mlir::func::FuncOp"> {
  let summary = "Give each `scf.while` the form that a schedule runs";
  let description = [{
    That form carries its condition first, as a tensor of one byte, and passes
    all that it carries to its body. Upstream's canonicalizer drops what the body
    does not read, and this puts it back. It also drops the hints for stock
    bufferization that `convert-qtensor-to-linalg` gives, and all fast-math flags
    but the `reassoc` of a sum, so that every target gives the same bits.

    The test is an `arith.cmpi ne` against 0. One by `arith.trunci` becomes that.
  }];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::linalg::LinalgDialect",
    "::mlir::tensor::TensorDialect"
  ];
}

def LegalizeStoragePass
    : Pass<"qtensor-legalize-storage", "::mlir::func::FuncOp"> {
  let summary = "Hold `f16`, `bf16` and `i4` in integers that kernels have";
  let description = [{
    A half is held as its 16 bits, and its conversions from and to `f32` are
    spelled out, so that every target gives the same bits. An `i4` is held in a
    byte. Arithmetic in any of these types is an error, and so is an input or a
    result of one.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect"];
}

def FuseElementwisePass
    : Pass<"qtensor-fuse-elementwise", "::mlir::func::FuncOp"> {
  let summary = "Merge chains of elementwise linalg ops into epilogues";
  let description = [{
    Uses upstream's elementwise fusion, but never moves work into a contraction's
    loop, and keeps each reduction an epilogue of its own, so that no accumulator
    has to go through memory. It repeats only a float operation or two, where a
    reduction and one other op read their result. A body stops growing at 400
    ops, which keeps compile time linear.
  }];
  let dependentDialects = ["::mlir::linalg::LinalgDialect"];
}

def CheckSubsetPass : Pass<"qtensor-check-subset", "::mlir::func::FuncOp"> {
  let summary = "Refuse the linalg that the back ends cannot compile";
  let description = [{
    What passes compiles for every CPU and GPU, within the limits on memory. The
    three passes before this one bring named linalg ops, `f16`, `bf16` and `i4`
    into the subset.

    | Part | May be |
    |---|---|
    | The function | One block, from and to tensors of `f32`, `i8`, `ui8`, `i16`, `i32` or `i64`. `qtensor.axes` gives each dynamic axis of an input a symbol |
    | Tensors | Ranked, not empty, and of those types or `f64`. An `arith.constant` is dense, or a resource |
    | Sizes | Constants and `tensor.dim`, with `addi`, `muli`, and `divui` by a constant. Sizes that must be equal are so for all inputs |
    | `tensor` ops | `empty`, `cast`, `collapse_shape`, `expand_shape` and `concat`; `extract_slice` with all axes and static strides; `pad` with a constant, by static amounts |
    | `linalg.generic` | With one result, which has an axis for each parallel loop. A reduction reads its result, and an input that it reads gives each dynamic size |
    | Its indices | Linear in the loops, but not backwards along a diagonal. A parallel loop may be under a `floordiv`, by one factor of its size |
    | Its body | Scalar ops, not on `index`. Outside of reductions also `index_cast` of a `linalg.index` or a size, and `tensor.extract` at constants, `linalg.index` and one `index_cast` |
    | `scf.for` | A loop that updates one tensor in place, by scalar ops, `tensor.extract`, `tensor.insert`, `scf.for`, `scf.while` and `scf.if` |
    | `scf.while` | A loop over any of the above, which carries tensors of unchanging sizes. The first is a `tensor<i8>`, and the test is `cmpi ne` of that and 0 |
    | Scalars | `i1`, `i8`, `i16`, `i32`, `i64`, `f32`, `f64` and `index`, and `i128` but for divisions and conversions from or to floats |
    | `arith` ops on them | All but `remf`, the `_extended` and `scaling_` ops, `truncf` with a rounding mode, and conversions of floats to `i1` |
    | `math` ops on them | `absf`, `absi`, `copysign`, `ctlz`, `cttz`, `ctpop`, `ceil`, `floor`, `trunc`, `round`, `roundeven`, `sqrt`, `rsqrt`, `isnan`, `isfinite`, and `fma` of `f32` |

    What upstream leaves undefined stays so, such as a division of integers by 0
    or a read outside of a tensor. Maps and slices are held to their tensors with
    every dynamic axis at its bound, and `qtensor.least_sizes` rules out inputs
    that are too small.
  }];
}

def FormKernelsPass : TargetPass<"qtensor-form-kernels"> {
  let summary = "Split a linalg function into kernels, and lay out its tensors";
  let description = [{
    Replaces each function with a `qtexec.schedule` and its kernels.
    A kernel is a reduction with its first value and its epilogue, an
    elementwise op, or an `scf.for` that updates single elements of one tensor.
    That tensor is updated in place where nothing else reads it.

    Each tensor between kernels gets a view of a buffer. The axis that a
    contraction sums over comes innermost, in the element type that the target's
    instruction reads. Producers write straight into the padded or joined
    buffer that their consumers read, and slices, transposes and most reshapes
    are views.

    A state has one layout for all functions, with room for its bounds. A concat
    that appends to it works in place. So does a scatter or an update of a slice,
    if nothing reads the old value afterwards. Any other next value is computed
    aside, and copied by the last launch.
  }];
  let dependentDialects = ["::mlir::qtensor::exec::ExecDialect"];
}

def FuseRowsPass : TargetPass<"qtensor-fuse-rows"> {
  let summary = "Take each block of rows through neighbouring kernels at once";
  let description = [{
    Starts from each reduction along rows, as in a softmax or a norm, and merges
    the kernels before and after it that work on the same rows. For attention
    those are both matmuls, for one head and a few queries. Tensors that only
    the merged kernel uses leave the arena, for scratch memory of one block.
  }];
}

def PlanArenaPass : Pass<"qtensor-plan-arena", "::mlir::ModuleOp"> {
  let summary = "Let buffers that are never live together share memory";
  let description = [{
    Places the largest buffers first, each in the tightest gap among those that
    are live with it, and records the result as the `above` operands of each
    `qtexec.alloc`.
  }];
}

def PlanContractionsPass : TargetPass<"qtensor-plan-contractions"> {
  let summary = "Put each contraction of integers on a matrix instruction";
  let description = [{
    Sorts the loops of a contraction into groups, rows, columns, taps and a run
    of adjacent terms. Each instruction of the target that can read the factors
    gets a tile, and the cheapest is recorded as the `plan` of the store. Later
    passes follow that. Weights that an earlier schedule reads keep its
    instruction and its tile's width, so that they are packed once.

    If no instruction fits, the store is marked `unplanned`, and a remark says
    why. Float contractions and depthwise ones have no plan, since they run lane
    by lane.
  }];
}

//===----------------------------------------------------------------------===//
// CPU
//===----------------------------------------------------------------------===//

def PairFactorsPass : Pass<"qtensor-pair-factors", "::mlir::func::FuncOp"> {
  let summary = "Prepare integer matmuls of two activations for a dot";
  let description = [{
    Constant weights are packed at compile time. Where both factors are
    computed, this packs them at run time: each is centred and widened to 16
    bits, and the axis that is summed over is cut into pairs, which come
    innermost. A term that is left over becomes the first value of the sum. If
    that axis has a run-time size, the factors are only centred and widened.
  }];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::linalg::LinalgDialect",
    "::mlir::tensor::TensorDialect"
  ];
}

def SumInFloatsPass
    : TargetPass<"qtensor-sum-in-floats", "cpu", "::mlir::func::FuncOp"> {
  let summary = "Compute short depthwise sums with fused multiply-adds";
  let description = [{
    Where each lane has activations of its own, a dot instruction does one
    product, and may need a second one to add it. For a target that asks, this
    rewrites such a reduction to f32, if its weights prove that every partial sum
    is exact there and its result is converted to f32 anyway.
  }];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::linalg::LinalgDialect",
    "::mlir::math::MathDialect", "::mlir::tensor::TensorDialect"
  ];
}

def CountWorkPass : Pass<"qtensor-count-work", "::mlir::ModuleOp"> {
  let summary = "Record the products and the bytes of each launch";
  let description = [{
    Runs before kernels get their loops. From these counts, the runtime tells
    how far a launch's time is from what the machine allows.
  }];
}

def GenerateCPUKernelsPass : TargetPass<"qtensor-generate-cpu-kernels"> {
  let summary = "Turn each kernel into loops over register tiles";
  let description = [{
    Follows the plan of each store, or else chooses a tile for it. Then repacks
    the constants in the order that the tiles read them, and emits the loops, the
    reduction and the epilogue on vectors. A kernel's buffers are then followed
    by the schedule's run-time sizes, a thread index and a thread count.
  }];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::math::MathDialect",
    "::mlir::memref::MemRefDialect", "::mlir::scf::SCFDialect",
    "::mlir::vector::VectorDialect"
  ];
}

def SelectCPUInstructionsPass : TargetPass<"qtensor-select-cpu-instructions"> {
  let summary = "Lower dots, tables, rounding and multiply-adds for a target";
  let description = [{
    Uses the target's own instruction where it has one, and otherwise plain
    arithmetic that gives the same bits. No kernel calls a library.
  }];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::LLVM::LLVMDialect",
    "::mlir::math::MathDialect", "::mlir::vector::VectorDialect"
  ];
}

def AddCPUEntryPointsPass
    : Pass<"qtensor-add-cpu-entry-points", "::mlir::ModuleOp"> {
  let summary = "Give each kernel the signature that the runtime calls";
  let description = [{
    Runs once kernels are in the LLVM dialect. The signature is

        void kernel(void *const *buffers, const int64_t *sizes,
                    int64_t thread, int64_t threads)
  }];
}

#endif // QTENSOR_CODEGEN_PASSES_TD
