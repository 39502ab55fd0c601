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
  }];

  let hasConstantMaterializer = 1;
  let useDefaultAttributePrinterParser = 1;
  let useDefaultTypePrinterParser = 1;

  let extraClassDeclaration = [{
    /// The version that bytecode is written with. Any change that old files
    /// would be misread by raises it, and adds an upgrade step.
    static constexpr uint64_t kBytecodeVersion = 2;

    /// On a function: how its flat results nest, as JSON whose leaves are
    /// result numbers and whose nodes are {"tuple" | "list" | "dict": ...}.
    static constexpr ::llvm::StringLiteral kResultTreeAttrName =
        "qtensor.result_tree";
    /// Likewise for the tuple of its arguments, if any of them nests.
    static constexpr ::llvm::StringLiteral kInputTreeAttrName =
        "qtensor.input_tree";
    /// On a function argument or result: the caller's element type, where the
    /// tensor's does not tell. That is `i1` for booleans, which are stored as
    /// bytes, and `ui8` for a builtin tensor of unsigned bytes.
    static constexpr ::llvm::StringLiteral kDtypeAttrName = "qtensor.dtype";
    /// On a function argument: what its caller knows it as.
    static constexpr ::llvm::StringLiteral kNameAttrName = "qtensor.name";

    /// On a function result of builtin type: the message of a `fail_if`. The
    /// result holds its flags as bytes, and the caller does not get it.
    static constexpr ::llvm::StringLiteral kFailureAttrName = "qtensor.failure";

    /// On a function: a dictionary of symbols that cannot be as small as 0,
    /// each with its least value. Its qtensor ops may imply more.
    static constexpr ::llvm::StringLiteral kLeastSizesAttrName =
        "qtensor.least_sizes";

    /// On a linalg contraction of unsigned bytes with constant weights: the
    /// largest of those bytes.
    static constexpr ::llvm::StringLiteral kLargestCodeAttrName =
        "qtensor.largest_code";

    /// On a convolution or a contraction: why it computes in float.
    static constexpr ::llvm::StringLiteral kFloatReasonAttrName =
        "qtensor.float_reason";
    /// On a function argument or result of builtin tensor type: a dictionary
    /// for each axis, which keeps the name and the symbols that the type lost.
    static constexpr ::llvm::StringLiteral kAxesAttrName = "qtensor.axes";
    /// On a function whose names have been checked. Renames have then been
    /// erased, so that its names would no longer agree.
    static constexpr ::llvm::StringLiteral kNamesCheckedAttrName =
        "qtensor.names_checked";

  private:
    void registerAttributes();
    void registerTypes();

  public:
  }];
}

#endif // QTENSOR_DIALECT_TD
