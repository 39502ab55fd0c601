//===- TensorMap.h - What each tensor becomes in integers -------*- C++ -*-===//

#ifndef QTENSOR_LIB_DIALECT_QTENSOR_TRANSFORMS_INTEGERIZE_TENSORMAP_H
#define QTENSOR_LIB_DIALECT_QTENSOR_TRANSFORMS_INTEGERIZE_TENSORMAP_H

#include "Rescaler.h"

#include "mlir/IR/IRMapping.h"

namespace mlir::qtensor {

using MaybeForm = std::optional<AffineForm>;

/// Returns the nearest whole number of steps for each of `values`.
NDArray countSteps(const NDArray &values, EpsAttr eps);

/// Maps each tensor of the old function to an `AffineForm` over new integer
/// tensors, to a new tensor of its own element type, or to both, and emits
/// either from the other on demand. Every tensor that has a grid has a form.
class TensorMap {
public:
  /// Where float is to be avoided, a tensor with no eps is held with this many
  /// bits, or with fewer if the op that reads it needs the room.
  static constexpr int kMaxFineBits = 34;
  static constexpr int kMinFineBits = 23;

  /// With `fitsWords`, no such tensor has more bits than an i32.
  TensorMap(ImplicitLocOpBuilder &builder, bool avoidsFloat, bool fitsWords)
      : builder(builder), avoidsFloat(avoidsFloat), fitsWords(fitsWords) {}

  /// Finds the tensors in `root` that are compared with others, or lead to
  /// such. Each gets the same bits for all of its readers, so `x == max(x)`
  /// holds for some element.
  void findCompared(Operation *root);

  void recordForm(Value old, AffineForm form) { forms[old] = std::move(form); }
  /// Floats that lie on a grid also get a form, over their encoded values.
  void recordStored(Value old, Value value);

  /// What is emitted on demand in a block cannot be used outside of it.
  void enterBlock() { scopes.emplace_back(); }
  void leaveBlock() {
    for (Value old : scopes.pop_back_val())
      stored.erase(old);
  }

  bool hasForm(Value old) const { return forms.contains(old); }
  MaybeForm getForm(Value old);
  /// Returns a form of `old` that can be scaled and added to at will.
  MaybeForm getLinearForm(Value old);
  /// Likewise. If `other` has been rounded in a copy or a maximum, `old` is
  /// rounded in the same way, so that `x == max(x)` holds for some element.
  MaybeForm getComparedForm(Value old, Value other);
  Rescaler getRescaler(Value old) {
    return {builder, getTensorType(old).getAxes(), avoidsFloat};
  }

  /// `old` must have a grid.
  Value getCodes(Value old, std::optional<Storage> storage = std::nullopt);
  /// Returns a tensor of the element type of `old`.
  Value getStored(Value old);
  /// Likewise, but with the model's own arithmetic wherever folding that would
  /// give other bits. It is for a rounding or a comparison, which one bit can
  /// decide.
  Value getUnfolded(Value old, int depth = 0);
  /// Returns a condition or indices, which serve as codes or as floats.
  Value getControl(Value old);
  /// Emits the codes of a plain constant that is joined with quantized tensors.
  Value emitConstantPart(Value old, EpsAttr eps, Storage storage);

  /// Returns a grid of `bits` that spans all of `olds`, if float is to be
  /// avoided and each is a form or a constant. It is their own if they have
  /// only dropped their eps.
  Grid getFineGrid(ValueRange olds, int bits = kMaxFineBits);
  Value getFineCodes(Value old, Grid grid,
                     std::optional<Storage> storage = std::nullopt);
  /// Returns how far those codes may be from the values of `old`.
  double getFineError(Value old, Grid grid) const;

private:
  Grid getDroppedGrid(ValueRange olds) const;
  double getFineTolerance(const AffineForm &form, double step) const;
  /// Whether folding would change the bits of a tensor that is compared.
  bool keepsOwnBits(Value old);
  Value emitAsWritten(Operation *op);

  ImplicitLocOpBuilder &builder;
  bool avoidsFloat;
  bool fitsWords;
  DenseMap<Value, AffineForm> forms;
  IRMapping stored;
  /// The least number of arithmetic ops from each tensor to its comparison.
  DenseMap<Value, int> compared;
  /// For each open block, the tensors that have been emitted in it on demand.
  SmallVector<SmallVector<Value>> scopes;
};

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_DIALECT_QTENSOR_TRANSFORMS_INTEGERIZE_TENSORMAP_H
