//===- QTensorDialect.td - The qtensor dialect -------------*- tablegen -*-===//

#ifndef QTENSOR_DIALECT_TD
#define QTENSOR_DIALECT_TD

include "mlir/IR/DialectBase.td"

def QTensor_Dialect : Dialect {
  let name = "qtensor";
  let cppNamespace = "::mlir::qtensor";
  let summary = "Tensors that know their quantization step and their axes";
  let description = [{
    A quantized value is `eps * n`, for a step `eps` and a whole number `n`.
    This dialect keeps the step and the range of `n` in the tensor type, so that
    a network can be checked, and turned into integer code, before it runs.

    One set of ops serves two levels. An imported network works on `f32`
    tensors, some of which lie on a grid. After `qtensor-integerize` those hold
    integer codes. The element type says how a value is stored, not what it is.

    ## Attributes on other ops

    What a builtin type or an upstream op cannot say is in these. They are made
    of builtin attributes, so that tools without this dialect can read and keep
    them. The dialect verifies each, and refuses any other `qtensor.` name.

    | Attribute | On | Says |
    |---|---|---|
    | `qtensor.axes` | An argument or a result of builtin type | For each axis, `{name = "batch", size = 1, times = [["batch", 64]]}`: its name, and its size as a number times symbols with their bounds. The back ends need it for a dynamic input |
    | `qtensor.dtype` | An argument or a result of bytes | That the caller has `ui8`, or `i1` |
    | `qtensor.name` | An argument | What messages call it |
    | `qtensor.scales`, `qtensor.offsets` | An argument of codes | That the caller's float is the value of its code times the first, plus the second. Both broadcast over the argument, and stand for a normalization in front of its quantizer |
    | `qtensor.state` | An argument or a result | The name of the state that it reads, or whose next value it is. Callers pass and get neither. All readers must have the same sizes, and a writer may give a dynamic axis any size up to its bound |
    | `qtensor.value` | An argument, or a result that is a state | The elements that `qtensor-interpret` gives an argument, and that a static state starts with in place of zeros |
    | `qtensor.failure` | A result of bytes | That it holds the flags of a `fail_if`, and this is the error if any is set. A compiled model does not return it |
    | `qtensor.input_tree`, `qtensor.result_tree` | A function | How its flat arguments and results nest for a Python caller, as JSON |
    | `qtensor.least_sizes` | A function | For each symbol that cannot be 0, the least value that its code is right for |
    | `qtensor.names_checked` | A function | That `qtensor-infer-names` has run, and has erased its renames |
    | `qtensor.largest_code` | A linalg contraction of unsigned bytes or signed words with constant weights | That none of those has a magnitude above this. Dropping it costs speed on x86. A pass that changes them must drop it, or sums will be wrong |
    | `qtensor.formula`, `qtensor.code_type` | A `linalg.generic` | The quantizer that `convert-qtensor-to-quant` has spelled out in it |
    | `qtensor.float_reason` | `conv`, `contract` | Why it computes in float |
    | `qtensor.declared_on` | `reshape` | The op, since replaced, whose declared grid this one keeps |
    | `qtensor.exact`, `qtensor.cast`, `qtensor.carried_ranges` | Arithmetic, `round`, `while` | That these stand for a source's integers. `qtensor-propagate-eps` describes them |
  }];

  let hasCanonicalizer = 1;
  let hasConstantMaterializer = 1;
  let hasOperationAttrVerify = 1;
  let hasRegionArgAttrVerify = 1;
  let hasRegionResultAttrVerify = 1;
  let useDefaultAttributePrinterParser = 1;
  let useDefaultTypePrinterParser = 1;

  let extraClassDeclaration = [{
    /// The version that bytecode is written with. Any change that old files
    /// would be misread by raises it, and adds an upgrade step.
    static constexpr uint64_t kBytecodeVersion = 2;

    // The dialect's description says what these hold. Those that the back ends
    // read are in LinalgConventions.h.
    static constexpr ::llvm::StringLiteral kNameAttrName = "qtensor.name";
    static constexpr ::llvm::StringLiteral kScalesAttrName = "qtensor.scales";
    static constexpr ::llvm::StringLiteral kOffsetsAttrName = "qtensor.offsets";
    static constexpr ::llvm::StringLiteral kValueAttrName = "qtensor.value";
    static constexpr ::llvm::StringLiteral kNamesCheckedAttrName =
        "qtensor.names_checked";
    static constexpr ::llvm::StringLiteral kFormulaAttrName = "qtensor.formula";
    static constexpr ::llvm::StringLiteral kCodeTypeAttrName =
        "qtensor.code_type";
    static constexpr ::llvm::StringLiteral kFloatReasonAttrName =
        "qtensor.float_reason";
    static constexpr ::llvm::StringLiteral kDeclaredOnAttrName =
        "qtensor.declared_on";
    static constexpr ::llvm::StringLiteral kExactAttrName = "qtensor.exact";
    static constexpr ::llvm::StringLiteral kCastAttrName = "qtensor.cast";
    static constexpr ::llvm::StringLiteral kCarriedRangesAttrName =
        "qtensor.carried_ranges";

  private:
    void registerAttributes();
    void registerTypes();

  public:
  }];
}

#endif // QTENSOR_DIALECT_TD
