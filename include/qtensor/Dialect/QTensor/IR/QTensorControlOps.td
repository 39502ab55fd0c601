//===- QTensorControlOps.td - Checks and loops -------------*- tablegen -*-===//

#ifndef QTENSOR_CONTROL_OPS_TD
#define QTENSOR_CONTROL_OPS_TD

include "qtensor/Dialect/QTensor/IR/QTensorOpBase.td"

def QTensor_FailIfOp : QTensor_Op<"fail_if"> {
  let summary = "makes the run fail if any of some flags is set";
  let arithmetic = [{
    The flags are 0 or 1. The run still goes on to its end, so what follows must
    be safe either way. `qtensor-hoist-checks` moves a check out of a `while`,
    which then ends with the first round that fails it.
  }];
  let epsLaw = "It has no result. Flags with the range [0, 0] cannot fail.";
  let constraints = [];
  let example = [{
    qtensor.fail_if %outside, "input 0 gives an index out of range"
        : !qtensor.tensor<[4], f32, eps 1.0, range [0, 1]>
  }];

  let arguments = (ins QTensor_Tensor:$flags, StrAttr:$message);
  let assemblyFormat =
      "$flags `,` $message attr-dict `:` qualified(type($flags))";
  let hasCanonicalizeMethod = 1;
  let extraClassDeclaration = [{
    bool canFail();

    /// Starts `message` with the line of `loc`, which a run knows nothing of.
    static std::string prefixLine(::mlir::Location loc,
                                  const ::llvm::Twine &message);
  }];
}

def QTensor_WhileOp
    : QTensor_Op<"while", [RecursiveMemoryEffects, SingleBlock]> {
  let summary = "repeats its body while a condition is not zero";
  let arithmetic = [{
    The body takes the carried tensors, which start as `initial`, and yields the
    next condition and their next values. The results are the last values.
  }];
  let epsLaw = [{A carried tensor has a grid that holds its values in every
    round. One whose range keeps growing has none.}];
  let constraints = [
    "The body ends in a `yield`.", "Both conditions have no axes.",
    "Each carried tensor keeps its sizes, its element type and, for codes, its "
    "zero point. The body's arguments have the types of the results."
  ];
  let example = [{
    !real = !qtensor.tensor<[], f32>
    func.func @square_until(%x: !real, %limit: !real) -> !real {
      %go = qtensor.compare gt %limit, %x : !real
      %y = qtensor.while %go, [%x] : (!real, !real) -> !real {
      ^bb0(%a: !real):
        %b = qtensor.mul %a, %a : !real
        %again = qtensor.compare gt %limit, %b : !real
        qtensor.yield %again, [%b] : !real, !real
      }
      return %y : !real
    }
  }];

  let arguments = (ins QTensor_Tensor:$condition,
                       Variadic<QTensor_Tensor>:$initial);
  let results = (outs Variadic<QTensor_Tensor>:$results);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    $condition `,` `[` $initial `]` attr-dict `:`
    functional-type(operands, results) $region
  }];
  let hasRegionVerifier = 1;

  let extraClassDeclaration = [{
    YieldOp getYield();
  }];
}

def QTensor_YieldOp
    : QTensor_Op<"yield", [HasParent<"WhileOp">, Pure, Terminator]> {
  let summary = "ends one round of a `while`";
  let arithmetic = [{
    Gives the condition for one more round, and the next carried tensors.
  }];
  let epsLaw = "That of the `while`.";
  let constraints = ["It is the last op of a `while`."];
  let example = [{
    !real = !qtensor.tensor<[], f32>
    func.func @once(%go: !real, %x: !real) -> !real {
      %y = qtensor.while %go, [%x] : (!real, !real) -> !real {
      ^bb0(%a: !real):
        %stop = qtensor.constant dense<0.0> : tensor<f32>
        qtensor.yield %stop, [%a] : !real, !real
      }
      return %y : !real
    }
  }];

  let arguments = (ins QTensor_Tensor:$condition,
                       Variadic<QTensor_Tensor>:$next);
  let assemblyFormat =
      "$condition `,` `[` $next `]` attr-dict `:` type(operands)";
}

#endif // QTENSOR_CONTROL_OPS_TD
