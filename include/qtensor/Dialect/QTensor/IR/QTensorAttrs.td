//===- QTensorAttrs.td - Attributes of the qtensor dialect -*- tablegen -*-===//

#ifndef QTENSOR_ATTRS_TD
#define QTENSOR_ATTRS_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"
include "qtensor/Dialect/QTensor/IR/QTensorDialect.td"

class QTensor_Attr<string name, string attrMnemonic>
    : AttrDef<QTensor_Dialect, name> {
  let mnemonic = attrMnemonic;
}

// An `I64Attr` whose accessor is signed, as sizes and indices are.
def QTensor_IntAttr : TypedSignlessIntegerAttrBase<
    I64, "int64_t", "64-bit signless integer attribute"> {
  let convertFromStorage = "$_self.getInt()";
}

def QTensor_Formula : I32Enum<"Formula", "a quantizer's arithmetic", [
    I32EnumCase<"RoundThenShift", 0, "round_then_shift">,
    I32EnumCase<"ShiftThenRound", 1, "shift_then_round">,
    I32EnumCase<"FusedShiftThenRound", 2, "fused_shift_then_round">]> {
  let cppNamespace = "::mlir::qtensor";
}

def QTensor_PoolKind : I32Enum<"PoolKind", "how a window is combined", [
    I32EnumCase<"Max", 0, "max">, I32EnumCase<"Sum", 1, "sum">]> {
  let cppNamespace = "::mlir::qtensor";
}

def QTensor_PoolKindAttr
    : EnumAttr<QTensor_Dialect, QTensor_PoolKind, "pool_kind">;

def QTensor_SymbolAttr : QTensor_Attr<"Symbol", "symbol"> {
  let summary = "a size that is chosen at run time";
  let description = [{
    Stands for any size from 0 to `bound`. Within a function, one name is one
    size. In a shape it is written `?batch(64)`.
  }];
  let parameters = (ins "::mlir::StringAttr":$name, "int64_t":$bound);
  let assemblyFormat = "`<` $name `,` $bound `>`";
  let genVerifyDecl = 1;
}

def QTensor_EpsAttr : QTensor_Attr<"Eps", "eps"> {
  let summary = "a quantization step";
  let description = [{
    A product of factors, each of which is one number or varies along one axis.

    ```mlir
    #qtensor.eps<0.5>
    #qtensor.eps<axis 1 [0.5, 0.25]>
    #qtensor.eps<axis 0 [0.1, 0.2] * axis 1 [0.5, 0.25]>
    ```

    Steps are doubles, which hold the product of two `f32` scales exactly.
    Factors are sorted by axis, and a plain number only ever stands alone.
  }];
  let parameters = (ins ArrayRefParameter<"EpsFactor">:$factors);
  let hasCustomAssemblyFormat = 1;
  let genVerifyDecl = 1;

  let extraClassDeclaration = [{
    static EpsAttr getPerTensor(::mlir::MLIRContext *context, double step);
    /// Returns the product of `factors`, which may come in any order.
    static EpsAttr getProduct(::mlir::MLIRContext *context,
                              ::llvm::ArrayRef<EpsFactor> factors);

    /// Returns the step, if it is the same for all elements.
    std::optional<double> getPerTensorStep() const;
    /// Returns the steps as an array that broadcasts over `rank` axes.
    NDArray getSteps(int64_t rank) const;
  }];
}

def QTensor_QuantizerAttr : QTensor_Attr<"Quantizer", "quantizer"> {
  let summary = "a front end's rule for rounding floats to codes";
  let description = [{
    Front ends differ near ties, so each keeps its own formula. With `r` the
    `f32` reciprocal of the scale, `z` the zero point, and rounding to nearest
    with ties to even, the code of `x` is one of these, clamped to `codes`:

    | Formula                  | Code                  |
    |--------------------------|-----------------------|
    | `round_then_shift`       | `round(x * r) + z`    |
    | `shift_then_round`       | `round(x * r + z)`    |
    | `fused_shift_then_round` | `round(fma(x, r, z))` |

    NaN gives the lowest code. With an `axis`, there is one scale and one zero
    point for each index along it.

    ```mlir
    #qtensor.quantizer<round_then_shift, scale [0.5], zero_point [3],
                       codes [0, 255]>
    ```
  }];
  let parameters = (ins
    EnumParameter<QTensor_Formula>:$formula,
    OptionalParameter<"std::optional<int64_t>">:$axis,
    "::mlir::DenseF32ArrayAttr":$scales,
    "::mlir::DenseI64ArrayAttr":$zeroPoints,
    "int64_t":$minCode,
    "int64_t":$maxCode);
  let assemblyFormat = [{
    `<` $formula `,` (`axis` $axis^ `,`)? `scale` custom<Scales>($scales) `,`
    `zero_point` $zeroPoints `,` `codes` ` ` `[` $minCode `,` $maxCode `]` `>`
  }];
  let genVerifyDecl = 1;

  let extraClassDeclaration = [{
    /// Returns the grid of the quantized values.
    Grid getGrid() const;
    /// Returns the code of each of `values`, less its zero point.
    NDArray quantize(const NDArray &values) const;
    /// Return arrays that broadcast over `rank` axes.
    NDArray getReciprocals(int64_t rank) const;
    NDArray getZeroPoints(int64_t rank) const;
  }];
}

#endif // QTENSOR_ATTRS_TD
