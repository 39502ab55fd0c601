//===- Passes.td - Passes over the qtensor dialect ---------*- tablegen -*-===//

#ifndef QTENSOR_TRANSFORMS_PASSES_TD
#define QTENSOR_TRANSFORMS_PASSES_TD

include "mlir/Pass/PassBase.td"

def RecognizeQuantizersPass
    : Pass<"qtensor-recognize-quantizers", "::mlir::func::FuncOp"> {
  let summary = "Find the quantizers that a model spells out in arithmetic";
  let description = [{
    Turns each `qtensor.round` whose results are bounded, by clamps before it or
    after it, into a `qtensor.quantize` of scale 1. It also knows a clamp that
    is written with `select`, `maximum` or `minimum`, and `x + (q - x)`.

    This runs before any eps is inferred: in the importers or, for a model with
    names or dims, in the pass that lowers the last of those.
  }];
}

def InferNamesPass : Pass<"qtensor-infer-names", "::mlir::func::FuncOp"> {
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

def ResolveDimsPass : Pass<"qtensor-resolve-dims", "::mlir::func::FuncOp"> {
  let summary = "Unify the sizes of first-class dims, and make them axes";
  let description = [{
    Gives each tensor a leading axis for every dim that it depends on, and
    batches the ops over those. A sum of a product over dims becomes a
    contraction, so that the product is never computed.

    Sizes that clash or stay unknown are errors. So is ordering a dim that the
    tensor lacks, and returning a tensor that still has one.
  }];
}

def FoldStackPass : Pass<"qtensor-fold-stack", "::mlir::func::FuncOp"> {
  let summary = "Turn stacks into views, and merge sibling matmuls";
  let description = [{
    A concat of evenly spaced, ascending slices of one tensor, which is what a
    stack of `unbind` or a cat of `split` imports as, becomes that tensor or a
    strided, permuted view of it.

    Once eps has been inferred, contractions of one input with constant weights
    also merge into one, whose weights have their steps as a per-channel eps.
    Slices of its result take their places.
  }];
}

def PropagateEpsPass : Pass<"qtensor-propagate-eps", "::mlir::func::FuncOp"> {
  let summary = "Infer the eps, zero point and range of every tensor";
  let description = [{
    Applies each op's eps law, in order, to every result whose eps has not been
    inferred. Declared grids are kept, for `qtensor-check-eps` to judge.
    Afterwards every tensor has a grid or is marked `no_eps`.

    A run-time eps is a `qtensor.scale`, which moves past each op whose law
    keeps it, so that the op works on the counts. Two such steps agree only if
    they are the same tensor.

    A front end marks the ops that stand for its integer arithmetic, since `f32`
    must not round those. Their results get a grid of eps 1. Where its range
    would pass 48 bits, the operands are narrowed, under a `qtensor.fail_if`.
    The marks are then removed:

    | Attribute | On | Meaning |
    |---|---|---|
    | `qtensor.exact` | Arithmetic | The operands and the result are integers |
    | `qtensor.cast = i32`, `i64` or `f32` | `round` | A conversion to that type, from floats or from integers |
    | `qtensor.carried_ranges` | `while` | The least and the greatest value of each carried tensor's integer type, or two zeros for floats |

    A `qtensor.fail_if` in a loop becomes a carried flag, which ends the loop
    and is checked after it.
  }];
}

def CheckEpsPass : Pass<"qtensor-check-eps", "::mlir::func::FuncOp"> {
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

def IntegerizePass : Pass<"qtensor-integerize", "::mlir::func::FuncOp"> {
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

    Afterwards no float tensor has a grid. The signature keeps its element
    types.
  }];
  let options = [
    Option<"requantize", "requantize", "::mlir::qtensor::Requantize",
           /*default=*/"::mlir::qtensor::Requantize::Float",
           "The arithmetic of rescales", "::mlir::qtensor::getRequantizeValues()">
  ];
}

#endif // QTENSOR_TRANSFORMS_PASSES_TD
