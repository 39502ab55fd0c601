//===- Placer.h - Give each tensor a view of a buffer -----------*- C++ -*-===//

#ifndef QTENSOR_LIB_CODEGEN_SCHEDULE_PLACER_H
#define QTENSOR_LIB_CODEGEN_SCHEDULE_PLACER_H

#include "../SymbolicShapes.h"
#include "KernelBuilder.h"
#include "StateLayouts.h"

namespace mlir::qtensor {

/// Where a kernel loads each of its tensors from.
using Sources = DenseMap<OpOperand *, Placement>;

/// Decides where each tensor of a function lives, and declares the schedule's
/// buffers as they are needed. A tensor is written where a user would otherwise
/// copy it to, and read through strides wherever it can be.
class Placer {
public:
  /// Buffers go to the insertion point of `builder`. Each copy that a layout
  /// needs goes into a kernel from `startKernel`.
  Placer(func::FuncOp function, const SymbolicShapes &shapes,
         const StateLayouts &states, const Target &target,
         ImplicitLocOpBuilder &builder,
         std::function<KernelBuilder &()> startKernel)
      : function(function), shapes(shapes), states(states),
        layouts(function, target, states.getInnerAxes()), builder(builder),
        startKernel(std::move(startKernel)) {}

  /// Declares the inputs, the outputs and the states, which must come first.
  void declareSignature();
  /// Returns where a result has to end up, also if it is a state.
  Placement getOutput(unsigned result) const { return outputs[result]; }
  /// Whether `op` destroys some of a state's current value.
  bool overwritesState(Operation *op) const { return overwriting.contains(op); }

  /// Returns where `tensor` is or will be, and decides that on the first call.
  Placement getPlacement(Value tensor);
  /// Returns the part of a pad's or a concat's result that `part` fills.
  Placement getPart(OpOperand &part);
  /// Finds where the kernel of `op` loads each operand from. A factor that
  /// vectors or an instruction could not read where it is gets copied first.
  void placeSources(linalg::GenericOp op, Sources &sources);
  /// Gives each tensor that `loop` carries one buffer, in and after the loop.
  SmallVector<Placement> placeCarried(scf::WhileOp loop);

  /// Returns a new buffer that could hold `tensor`.
  Placement allocateLike(Value tensor);

private:
  template <typename OpTy>
  Placement declare(Value tensor, DictionaryAttr attrs);
  /// Declares the state of `tensor` if that is the first mention of it.
  Placement placeInState(StringAttr name, Value tensor, bool isNext);
  void placeUpdates();
  Placement allocate(Value tensor, Type storageType,
                     std::optional<int64_t> innerAxis);
  exec::ViewAttr getOwnView(Value tensor, Type storageType,
                            std::optional<int64_t> innerAxis) const;
  std::optional<Placement> findDestination(Value tensor);
  Placement chooseDestination(Value tensor);
  std::optional<Placement> findOutputFor(Value tensor);
  Placement placeReshape(Operation *reshape);

  func::FuncOp function;
  const SymbolicShapes &shapes;
  const StateLayouts &states;
  Layouts layouts;
  ImplicitLocOpBuilder &builder;
  std::function<KernelBuilder &()> startKernel;
  DenseMap<Value, Placement> placements;
  SmallVector<Placement> outputs;
  DenseMap<StringAttr, exec::StateOp> stateBuffers;
  DenseSet<Operation *> overwriting;
};

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_CODEGEN_SCHEDULE_PLACER_H
