//===- QTensorNameOps.td - Ops that find axes by name ------*- tablegen -*-===//
//
// An operand's names may be unknown until `qtensor-infer-names` runs, so that
// pass checks the constraints of these ops, and their verifiers do not.
//
//===----------------------------------------------------------------------===//

#ifndef QTENSOR_NAME_OPS_TD
#define QTENSOR_NAME_OPS_TD

include "qtensor/Dialect/QTensor/IR/QTensorOpBase.td"

class QTensor_ByNameOp<string mnemonic, code declarations = "">
    : QTensor_Op<mnemonic, [Pure, UsesNames]> {
  let results = (outs QTensor_Reals:$result);
  let extraClassDeclaration = declarations # [{
    /// Returns the result's axes, from the names that the operands have now, or
    /// emits an error.
    ::llvm::FailureOr<::llvm::SmallVector<Axis>> inferAxes();
  }];
}

// An op that is a transpose and then a reshape.
class QTensor_NamedMoveOp<string mnemonic> : QTensor_ByNameOp<mnemonic, [{
    /// Returns the permutation of the transpose. The op's names must be valid.
    ::llvm::SmallVector<int64_t> getPermutation();
  }]> {
  let epsLaw = "That of the transpose and the reshape which it becomes.";
}

def QTensor_NameOp : QTensor_ByNameOp<"name"> {
  let summary = "gives axes the names of its result, whatever they were called";
  let arithmetic = [{
    The identity.
  }];
  let epsLaw = "The grid of the input.";
  let constraints = [sameSizesConstraint];
  let example = [{
    %y = qtensor.name %x : !qtensor.tensor<[2, 8], f32>
        -> !qtensor.tensor<[batch: 2, feature: 8], f32>
  }];

  let arguments = (ins QTensor_Reals:$input);
  let assemblyFormat = "$input" # unarySignature;
  let hasCanonicalizeMethod = 1;
}

def QTensor_AlignOp : QTensor_NamedMoveOp<"align"> {
  let summary = "puts axes in the order of a list of names";
  let arithmetic = [{
    A name that the input lacks becomes an unnamed axis of size 1, so operands
    that are aligned to one list broadcast by name.
  }];
  let constraints = [
    "No name is listed twice.", "Each of the input's axes is in the list."
  ];
  let example = [{
    %y = qtensor.align %bias to ["batch", "feature"]
        : !qtensor.tensor<[feature: 8], f32>
        -> !qtensor.tensor<[1, feature: 8], f32>
  }];

  let arguments = (ins QTensor_Reals:$input, StrArrayAttr:$names);
  let assemblyFormat = "$input `to` $names" # unarySignature;
}

def QTensor_RegroupOp : QTensor_NamedMoveOp<"regroup"> {
  let summary = "splits, merges or renames axes";
  let arithmetic = [{
    Merges the axes `from` in the order listed, at the position of the earliest,
    and splits that in row-major order into the axes `into`. The result's type
    gives their sizes.
  }];
  let constraints = [
    "`from` lists axes of the input, and neither list repeats a name.",
    "No axis that stays has a name of `into`.",
    "The sizes of `into` multiply to those of `from`."
  ];
  let example = [{
    %heads = qtensor.regroup %x ["feature"] into ["head", "key"]
        : !qtensor.tensor<[batch: 2, feature: 8], f32>
        -> !qtensor.tensor<[batch: 2, head: 2, key: 4], f32>
  }];

  let arguments = (ins QTensor_Reals:$input,
                       ConfinedAttr<StrArrayAttr, [ArrayMinCount<1>]>:$from,
                       StrArrayAttr:$into);
  let assemblyFormat = "$input ` ` $from `into` $into" # unarySignature;
}

def QTensor_DotOp : QTensor_ByNameOp<"dot"> {
  let summary = "a sum of products, over named axes";
  let arithmetic = [{
    Axes of one name are paired. The result has those that are not summed over,
    in the order in which they first appear.
  }];
  let epsLaw = "That of the `contract` which it becomes.";
  let constraints = [
    "Every axis has a name.", "The axes of one name have one size.",
    "`over` lists axes of the operands, each once."
  ];
  let example = [{
    %scores = qtensor.dot %q, %k over ["key"]
        : (!qtensor.tensor<[query: 5, key: 4], f32>,
           !qtensor.tensor<[key: 4, source: 7], f32>)
        -> !qtensor.tensor<[query: 5, source: 7], f32>
  }];

  let arguments = (ins QTensor_Reals:$lhs, QTensor_Reals:$rhs,
                       StrArrayAttr:$over);
  let assemblyFormat = "$lhs `,` $rhs `over` $over" # binarySignature;
}

#endif // QTENSOR_NAME_OPS_TD
