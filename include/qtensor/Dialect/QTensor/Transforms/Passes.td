//===- Passes.td - Passes over the qtensor dialect ---------*- tablegen -*-===//

#ifndef QTENSOR_TRANSFORMS_PASSES_TD
#define QTENSOR_TRANSFORMS_PASSES_TD

include "mlir/Pass/PassBase.td"

def FlattenModelPass : Pass<"qtensor-flatten-model", "::mlir::ModuleOp"> {
  let summary = "Reduce a module to the entries that the back ends take";
  let description = [{
    The entries are the public functions, or only `main` if there is one, or else
    the only function with a body, in a nested module too. Their calls are inlined,
    each `scf.for` is unrolled and each `scf.if` gives way to the branch that it
    takes. A loop that only updates single elements of a builtin tensor stays.
    The rest of the module is dropped.

    Recursion, a callee with no body, branches between blocks, and a bound or a
    condition that is not constant are errors on their line.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect"];
}

// Each of these runs on every function at or within the op that it is given.

def InterpretPass : Pass<"qtensor-interpret"> {
  let summary = "Run each function in the reference interpreter";
  let description = [{
    Each argument gives its elements in a `qtensor.value` attribute. Writes the
    name of the function to standard output, and then each result as nested
    lists. Integer tensors are read and written as their stored codes.

    ```mlir
    func.func @relu(%x: !qtensor.tensor<[2], f32>
                    {qtensor.value = dense<[-1.0, 0.5]> : tensor<2xf32>})
        -> !qtensor.tensor<[2], f32> {
      %y = qtensor.clamp %x min 0.0 : !qtensor.tensor<[2], f32>
      return %y : !qtensor.tensor<[2], f32>
    }
    ```
  }];
}

def PrintRulesPass : Pass<"qtensor-print-rules"> {
  let summary = "Print the dimension rule and the traits of each op";
  let description = [{
    Writes a line for each op to standard output, for tests. Axes that share a
    factor move together. `i j` is an axis of two factors, `1` one that has none
    or broadcasts, and `i'` one along which the op moves positions.

    ```
    qtensor.reshape ([i j, k]) -> [i, j k] {i = 2, j = 3, k = 4} copies 0, view, homogeneous in 0
    ```
  }];
}

def RecognizeQuantizersPass : Pass<"qtensor-recognize-quantizers"> {
  let summary = "Find the quantizers that a model spells out in arithmetic";
  let description = [{
    Turns each `qtensor.round` whose results are bounded, by clamps before it or
    after it, into a `qtensor.quantize` of scale 1. It also knows a clamp that
    is written with `select`, `maximum` or `minimum`, and `x + (q - x)`.

    It runs after names and dims have been lowered, and leaves a function that
    still has them as it is. It changes no tensor whose eps has been inferred.
  }];
}

def InferNamesPass : Pass<"qtensor-infer-names"> {
  let summary = "Infer and check the names of axes";
  let description = [{
    Carries names through each op by its dimension rule, and lowers the ops that
    find axes by name. It reports every problem in one run:

    - An op pairs two axes that have different names, or one name and different
      sizes. Only an axis of size 1 that does not have the name broadcasts.
    - A name that an op lists is missing, is listed twice, or is taken.
    - A result declares another name than the rule gives.

    An axis loses its name if it shrinks to size 1, if a reshape cuts it up or
    merges it, or if an earlier axis of the same result has that name.
  }];
}

def ResolveDimsPass : Pass<"qtensor-resolve-dims"> {
  let summary = "Unify the sizes of first-class dims, and make them axes";
  let description = [{
    Gives each tensor a leading axis for every dim that it depends on, and
    batches the ops over those. A sum of a product over dims becomes a
    contraction, so that the product is never computed.

    Sizes that clash or stay unknown are errors. So is ordering a dim that the
    tensor lacks, and returning a tensor that still has one.
  }];
}

def FoldStackPass : Pass<"qtensor-fold-stack"> {
  let summary = "Turn stacks into views";
  let description = [{
    A concat of evenly spaced, ascending slices of one tensor, which is what a
    stack of `unbind` or a cat of `split` imports as, becomes that tensor or a
    strided, permuted view of it.
  }];
}

def PropagateEpsPass : Pass<"qtensor-propagate-eps"> {
  let summary = "Infer the eps, zero point and range of every tensor";
  let description = [{
    Applies each op's eps law, in order, to every result whose eps has not been
    inferred. Declared grids are kept, for `qtensor-check-eps` to judge.
    Afterwards every tensor has a grid or is marked `no_eps`.

    Grids pass through `scf.if`, `scf.for` and any other op that describes its
    control flow: a tensor gets one that holds it on every path and in every
    round, or none. A called function whose signature leaves grids open gets a
    private copy for each list of grids that it is called with. Where a type must
    stay as it is, as for an external or a recursive call, a `qtensor.cast` keeps
    it so.

    A front end marks the ops that stand for its integer arithmetic, since `f32`
    must not round those. Their results get a grid of eps 1. Where its range
    would pass 48 bits, the operands are narrowed, under a `qtensor.fail_if`.
    The marks are then removed:

    | Attribute | On | Meaning |
    |---|---|---|
    | `qtensor.exact` | Arithmetic | The operands and the result are integers |
    | `qtensor.cast = i32`, `i64` or `f32` | `round` | A conversion to that type, from floats or from integers |
    | `qtensor.carried_ranges` | `while` | The least and the greatest value of each carried tensor's integer type, or two zeros for floats |
  }];
}

def MoveScalesPass : Pass<"qtensor-move-scales"> {
  let summary = "Apply the eps laws to steps that are chosen at run time";
  let description = [{
    A run-time eps is a `qtensor.scale`, or a product of codes and a smaller
    tensor. It moves past each op that is homogeneous in it and whose dimension
    rule keeps its axes, so that the op works on the counts. Two such steps agree
    only if they are the same tensor.

    A step also leaves a float product of two activations, such as attention on
    a cache of codes. It goes to the result or, if it varies along the sum, to
    the other operand.
  }];
}

def SplitBlocksPass : Pass<"qtensor-split-blocks"> {
  let summary = "Apply the eps laws to steps that cover blocks of an axis";
  let description = [{
    A tensor has an eps by block if it is a reshape of counts times steps, in
    which each step covers a run of counts. The steps are an operand, and may be
    constant or be chosen at run time.

    A sum along such an axis splits into a sum for each block, which has one
    step. So a matmul with constant weights, in which either operand has blocks,
    becomes a `qtensor.contract_blocks`. So does one of floats and large
    quantized weights, which then stay packed. A lookup of rows reads the same
    codes, and scales only what it has read.

    The codes are counted from their least, so that 16 levels fit in a nibble.
    Each block gets a zero point of its own only if that makes them narrower.
  }];
}

def HoistChecksPass : Pass<"qtensor-hoist-checks"> {
  let summary = "Move run-time checks out of loops";
  let description = [{
    A `qtensor.fail_if` in a `qtensor.while` becomes a carried flag, which ends
    the loop and is checked after it.
  }];
}

def CheckEpsPass : Pass<"qtensor-check-eps"> {
  let summary = "Report where eps is contradicted or lost";
  let description = [{
    Runs after `qtensor-propagate-eps`, and reports every problem in one run:

    - A declared grid that the op's law does not give is an error.
    - So are indices that cannot be shown to lie within their axis.
    - Adding or joining tensors of different eps, with no quantizer after it, is
      a warning with a note at the origin of each eps.
    - A convolution or matmul that has quantized weights but must stay in float
      is a warning.

    `strict` makes the warnings errors, and also rejects any other convolution
    or matmul whose weights stay in float.
  }];
  let options = [
    Option<"strict", "strict", "bool", /*default=*/"false",
           "Reject lost eps, and weights left in float">
  ];
}

def MergeSiblingsPass : Pass<"qtensor-merge-siblings"> {
  let summary = "Merge the narrow matmuls of one input";
  let description = [{
    Contractions of one input with constant weights become one, whose weights
    have their steps as a per-channel eps. Slices of its result take their
    places. It runs once each has been checked under its own name.

    That pays only for layers too narrow to fill a register tile by themselves.
    A wider one gains nothing, and may lose an epilogue that reads its sibling.
    But `qtensor.contract_blocks` ops merge at any width, since they are mostly
    bound by memory.
  }];
  let options = [
    Option<"narrowerThan", "narrower-than", "int64_t", /*default=*/"32",
           "Merge the layers that have fewer outputs than this">
  ];
}

def FoldRangesPass : Pass<"qtensor-fold-ranges"> {
  let summary = "Drop the ops that ranges show to be idle";
  let description = [{
    Those are a sum with a term that can only be zero, a maximum or a minimum
    with a bound that is never reached, a `select` whose condition never holds,
    and a check that cannot fail. Pointwise ops on constants are computed.
  }];
}

def SplitZeroPointsPass : Pass<"qtensor-split-zero-points"> {
  let summary = "Take run-time zero points out of contractions";
  let description = [{
    With constant weights, `sum((q + c) * w)` becomes `sum(q * w) + c * sum(w)`,
    whose contraction is as narrow as the codes `q`.
  }];
}

def HoistQuantizersPass : Pass<"qtensor-hoist-quantizers"> {
  let summary = "Quantize before moving elements";
  let description = [{
    A quantizer, with any monotonic ops in front of it, commutes with an op that
    only copies elements. So it moves ahead of reshapes, joins and max pools that
    have no narrow grid. It then joins the epilogue that computes the elements,
    and the op moves narrow codes.
  }];
}

def EncodeInputsPass : Pass<"qtensor-encode-inputs", "::mlir::ModuleOp"> {
  let summary = "Take float inputs, and keep float states, as codes";
  let description = [{
    Runs in front of `qtensor-propagate-eps`, on functions that nothing calls.
    An input gets the codes of the one quantizer that reads it. Moves, clamps
    and arithmetic with single numbers may come in between, and the argument's
    step and zero point account for them. Arithmetic that differs by channel may
    come first. It is erased, and `qtensor.scales` and `qtensor.offsets` record
    it. Any other use of the input is an error, unless its type has a grid.

    A state gets the codes of the quantizer that writes it, if its first value
    lies on that grid, and else of the one that reads it.
  }];
}

def IntegerizePass : Pass<"qtensor-integerize"> {
  let summary = "Compute on integer codes wherever values lie on a grid";
  let description = [{
    Runs after `qtensor-propagate-eps`. Weights become integer constants, and
    contractions, pools and moves work on codes, in the narrowest type that
    their range fits. Everything between an accumulator and the next quantizer
    (bias, batch norm, sums of different eps, clamps) folds into one
    `qtensor.rescale`, which uses `f64` if `f32` could be off by 0.001 of a
    step. Any other function of one narrow tensor becomes a table.

    With `requantize=integer` rescales are fixed-point sums, and an op that
    needs float between two quantizers is an error.

    Signatures, and the tensors that other dialects take or give, keep their
    element types. Afterwards only those can be floats with a grid.

    `codes` implies that, and any float is an error. A function of one wide
    tensor becomes a spline. A float result becomes the codes of its grid, or
    else 24 bits with a step that is a power of two. Inputs get their codes from
    `qtensor-encode-inputs`.
  }];
  let options = [
    Option<"requantize", "requantize", "::mlir::qtensor::Requantize",
           /*default=*/"::mlir::qtensor::Requantize::Float",
           "The arithmetic of rescales", "::mlir::qtensor::getRequantizeValues()">,
    Option<"codes", "codes", "bool", /*default=*/"false",
           "Leave no float at all, and give the results as codes">
  ];
}

def MergeEpiloguesPass : Pass<"qtensor-merge-epilogues"> {
  let summary = "Give merged matmuls one epilogue";
  let description = [{
    Runs after `qtensor-integerize`. If the slices of a merged contraction go on
    to like rescales or biases, does those in front of the slices, as one. This
    changes no bits.
  }];
}

def HoistSlicesPass : Pass<"qtensor-hoist-slices"> {
  let summary = "Compute only the part of a tensor that is read";
  let description = [{
    If all readers of an op take the same slice, of at most half an axis, the op
    runs on that slice of its operands, as far as its dimension rule allows. So
    a classifier that reads one token computes only that row of its last layer,
    but for the keys and the values. No bit changes.
  }];
}

#endif // QTENSOR_TRANSFORMS_PASSES_TD
