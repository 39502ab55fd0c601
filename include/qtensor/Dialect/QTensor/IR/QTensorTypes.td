//===- QTensorTypes.td - Types of the qtensor dialect ------*- tablegen -*-===//

#ifndef QTENSOR_TYPES_TD
#define QTENSOR_TYPES_TD

include "mlir/IR/AttrTypeBase.td"
include "qtensor/Dialect/QTensor/IR/QTensorDialect.td"

def QTensor_Tensor : TypeDef<QTensor_Dialect, "QTensor"> {
  let mnemonic = "tensor";
  let summary = "a qtensor tensor";
  let description = [{
    A list of axes, an element type, and what is known about the values.

    An axis has a size and may have a name. A size is a number, or a product of
    a number and bounded symbols, which may be derived from others.

    A grid promises that every element is `eps * n` for a whole `n` in `range`.
    A float tensor stores that value. An integer tensor always has a grid, and
    stores the code `n + zero_point`; its range may be left out, and is then all
    that its type can store. A float tensor with no grid is marked `no_eps`,
    unless its eps has not been inferred yet.

    | Element type | Is for |
    |---|---|
    | `f32` | Values, which all float arithmetic works on |
    | `i4`, `i8`, `ui8`, `i16`, `i32`, `i64` | Codes |
    | `f16`, `bf16` | Storing values, with no grid |
    | `f64` | The multipliers of a `rescale` |

    ```mlir
    !qtensor.tensor<[batch: ?batch(64), 3, 224, 224], f32>
    !qtensor.tensor<[4, 8], f32, no_eps>
    !qtensor.tensor<[4, 8], f32, eps 0.1 : f32, range [0, 15]>
    !qtensor.tensor<[4, 8], ui8, eps 0.5, zero_point 3>
    !qtensor.tensor<[2, 8], i8, eps #qtensor.eps<axis 0 [0.5, 0.25]>,
                    range [-127, 127]>
    ```
  }];
  let parameters = (ins
    ArrayRefParameter<"Axis">:$axes, "::mlir::Type":$elementType, "Grid":$grid);
  let builders = [
    TypeBuilderWithInferredContext<(ins
        "::llvm::ArrayRef<Axis>":$axes, "::mlir::Type":$elementType,
        CArg<"Grid", "Grid()">:$grid), [{
      return $_get(elementType.getContext(), axes, elementType, grid);
    }]>
  ];
  let hasCustomAssemblyFormat = 1;
  let genVerifyDecl = 1;

  let extraClassDeclaration = [{
    int64_t getRank() const { return std::ssize(getAxes()); }
    Size getSize(int64_t axis) const { return getAxes()[axis].size; }
    ::llvm::SmallVector<Size> getSizes() const;
    Size getNumElements() const;
    /// Returns the sizes, with `ShapedType::kDynamic` for symbolic ones.
    ::llvm::SmallVector<int64_t> getShape() const;

    /// Whether elements are stored as integer codes.
    bool hasCodes() const { return getElementType().isInteger(); }

    bool hasHalves() const {
      return getElementType().isF16() || getElementType().isBF16();
    }
    /// Whether the same bits stand for the same `n`, or the same float.
    bool isStoredLike(QTensorType other) const {
      return getElementType() == other.getElementType() &&
             (!hasCodes() || getGrid().zeroPoint == other.getGrid().zeroPoint);
    }
    /// Returns the builtin tensor of the stored elements.
    ::mlir::RankedTensorType getBuiltinType() const;

    QTensorType withAxes(::llvm::ArrayRef<Axis> axes) const {
      return get(axes, getElementType(), getGrid());
    }
    QTensorType withGrid(Grid grid) const {
      return get(getAxes(), getElementType(), grid);
    }
  }];
}

def QTensor_Dim : TypeDef<QTensor_Dialect, "Dim"> {
  let mnemonic = "dim";
  let summary = "a first-class dim";
}

class QTensor_TensorOf<code condition, string summary> : Type<
    And<[QTensor_Tensor.predicate,
         CPred<"::llvm::cast<::mlir::qtensor::QTensorType>($_self)."
               # condition>]>,
    summary, "::mlir::qtensor::QTensorType">;

def QTensor_Reals
    : QTensor_TensorOf<"getElementType().isF32()", "a tensor of f32">;
def QTensor_Codes : QTensor_TensorOf<"hasCodes()", "a tensor of codes">;

#endif // QTENSOR_TYPES_TD
