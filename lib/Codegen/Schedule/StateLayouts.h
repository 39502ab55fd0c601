//===- StateLayouts.h - How states lie in memory ----------------*- C++ -*-===//

#ifndef QTENSOR_LIB_CODEGEN_SCHEDULE_STATELAYOUTS_H
#define QTENSOR_LIB_CODEGEN_SCHEDULE_STATELAYOUTS_H

#include "../SymbolicShapes.h"
#include "Layouts.h"
#include "qtensor/Support/States.h"

namespace mlir::qtensor {

/// Gives each state one layout for all entries, with room for its bounds. The
/// first entry whose readers wish for an innermost axis gets it.
class StateLayouts {
public:
  /// `shapes` has those of each entry.
  static FailureOr<StateLayouts> choose(ArrayRef<func::FuncOp> entries,
                                        ArrayRef<SymbolicShapes> shapes,
                                        const Target &target);

  const StateDeclaration &getDeclaration(StringAttr state) const {
    return declarations.find(state)->second;
  }
  const Layouts::StateAxes &getInnerAxes() const { return innerAxes; }
  SmallVector<int64_t> getStrides(StringAttr state) const;

private:
  StateLayouts(StateDeclarations declarations, const Target &target)
      : declarations(std::move(declarations)), target(&target) {}

  StateDeclarations declarations;
  const Target *target;
  Layouts::StateAxes innerAxes;
};

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_CODEGEN_SCHEDULE_STATELAYOUTS_H
