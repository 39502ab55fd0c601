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

def QTensor_Rounding : I32Enum<"Rounding", "a way to round", [
    I32EnumCase<"NearestEven", 0, "nearest_even">,
    I32EnumCase<"Floor", 1, "floor">, I32EnumCase<"Ceil", 2, "ceil">,
    I32EnumCase<"Trunc", 3, "trunc">]> {
  let cppNamespace = "::mlir::qtensor";
}

def QTensor_RoundingAttr
    : EnumAttr<QTensor_Dialect, QTensor_Rounding, "rounding">;

def QTensor_Function : I32Enum<"Function", "a function of one real", [
    I32EnumCase<"Sqrt", 0, "sqrt">, I32EnumCase<"Exp", 1, "exp">,
    I32EnumCase<"Expm1", 2, "expm1">, I32EnumCase<"Log", 3, "log">,
    I32EnumCase<"Log1p", 4, "log1p">, I32EnumCase<"Tanh", 5, "tanh">,
    I32EnumCase<"Sigmoid", 6, "sigmoid">, I32EnumCase<"Erf", 7, "erf">,
    I32EnumCase<"Sin", 8, "sin">, I32EnumCase<"Cos", 9, "cos">,
    I32EnumCase<"Atan", 10, "atan">, I32EnumCase<"Exp2", 11, "exp2">,
    I32EnumCase<"Log2", 12, "log2">, I32EnumCase<"Log10", 13, "log10">,
    I32EnumCase<"Erfc", 14, "erfc">,
    I32EnumCase<"NormalCdf", 15, "normal_cdf">,
    I32EnumCase<"QuickExp", 16, "quick_exp">]> {
  let cppNamespace = "::mlir::qtensor";
}

def QTensor_FunctionAttr
    : EnumAttr<QTensor_Dialect, QTensor_Function, "function">;

def QTensor_Relation : I32Enum<"Relation", "a comparison", [
    I32EnumCase<"Equal", 0, "eq">, I32EnumCase<"NotEqual", 1, "ne">,
    I32EnumCase<"Greater", 2, "gt">, I32EnumCase<"GreaterOrEqual", 3, "ge">]> {
  let cppNamespace = "::mlir::qtensor";
}

def QTensor_RelationAttr
    : EnumAttr<QTensor_Dialect, QTensor_Relation, "relation">;

def QTensor_PoolKind : I32Enum<"PoolKind", "how a window is combined", [
    I32EnumCase<"Max", 0, "max">, I32EnumCase<"Sum", 1, "sum">]> {
  let cppNamespace = "::mlir::qtensor";
}

def QTensor_PoolKindAttr
    : EnumAttr<QTensor_Dialect, QTensor_PoolKind, "pool_kind">;

def QTensor_Update : I32Enum<"Update", "how a new element meets an old one", [
    I32EnumCase<"Replace", 0, "replace">, I32EnumCase<"Max", 1, "max">,
    I32EnumCase<"Sum", 2, "sum">, I32EnumCase<"Product", 3, "product">]> {
  let cppNamespace = "::mlir::qtensor";
}

def QTensor_UpdateAttr : EnumAttr<QTensor_Dialect, QTensor_Update, "update">;

def QTensor_SizeAttr : QTensor_Attr<"Size", "size"> {
  let summary = "a static or symbolic size";
  let description = [{
    A number times any symbols. `?batch(64)` is a symbol that stands for any
    size from 0 to 64. Within a function, one name is one size. A derived symbol
    is a formula of others, as in `?((?height(224) + 1) floordiv 2)`.
  }];
  let parameters = (ins "::mlir::qtensor::Size":$value);
  let assemblyFormat = "`<` custom<Size>($value) `>`";
}

// A size, which is held as a plain integer if it is static.
def QTensor_ExtentAttr
    : Attr<Or<[I64Attr.predicate, QTensor_SizeAttr.predicate]>, "a size"> {
  let storageType = "::mlir::Attribute";
  let returnType = "::mlir::qtensor::Size";
  let convertFromStorage = "::mlir::qtensor::getSizeOf($_self)";
  let constBuilderCall =
      "::mlir::qtensor::getSizeAttr($_builder.getContext(), $0)";
}

def QTensor_EpsAttr : QTensor_Attr<"Eps", "eps"> {
  let summary = "a quantization step";
  let description = [{
    A product of factors, each of which is one number or varies along one axis.

    ```mlir
    #qtensor.eps<0.5>
    #qtensor.eps<axis 1 [0.1, 0.3] : f32>
    #qtensor.eps<axis 0 [0.1, 0.2] * axis 1 [0.5, 0.25]>
    ```

    Steps are doubles, which hold the product of two `f32` scales exactly. So
    `0.1` is the double nearest to a tenth, and `0.1 : f32` is the `f32`, which
    a quantizer of that scale gives.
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

    /// Returns `steps` as an eps, or null unless they vary along one axis at
    /// most.
    static EpsAttr fromSteps(::mlir::MLIRContext *context, const NDArray &steps);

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
    `f32` reciprocal of the scale and `z` the zero point, the code of `x` is
    one of these, clamped to `codes`:

    | Formula                  | Code                  |
    |--------------------------|-----------------------|
    | `round_then_shift`       | `round(x * r) + z`    |
    | `shift_then_round`       | `round(x * r + z)`    |
    | `fused_shift_then_round` | `round(fma(x, r, z))` |

    Ties round to even, unless `rounding` says otherwise. NaN gives the lowest
    code. With an `axis`, there is one scale and one zero point for each index
    along it. A quantizer that a model spells out in arithmetic has scale 1, and
    its own division or product stays in front of it, as written.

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
    "int64_t":$maxCode,
    DefaultValuedParameter<"Rounding", "Rounding::NearestEven">:$rounding);
  let assemblyFormat = [{
    `<` $formula `,` (`axis` $axis^ `,`)? `scale` custom<Scales>($scales) `,`
    `zero_point` $zeroPoints `,` `codes` ` ` `[` $minCode `,` $maxCode `]`
    (`,` `rounding` $rounding^)? `>`
  }];
  let genVerifyDecl = 1;

  let extraClassDeclaration = [{
    /// Within this magnitude, f32 holds every code and every difference of two.
    static constexpr int64_t kMaxCode = 1 << 22;

    /// Returns the grid of the quantized values.
    Grid getGrid() const;
    /// Returns the code of each of `values`, less its zero point.
    NDArray quantize(const NDArray &values) const;
    /// Likewise, in the narrowest signed type that holds the grid.
    TypedArray quantize(const TypedArray &values) const;
    /// Return arrays that broadcast over `rank` axes.
    NDArray getReciprocals(int64_t rank) const;
    NDArray getZeroPoints(int64_t rank) const;
  }];
}

#endif // QTENSOR_ATTRS_TD
