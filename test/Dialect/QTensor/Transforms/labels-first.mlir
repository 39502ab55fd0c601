// RUN: not qt-opt %s --qtensor-propagate-eps 2>&1 | FileCheck %s --check-prefix=NAMES
// RUN: not qt-opt %s --qtensor-infer-names --qtensor-fold-stack 2>&1 | FileCheck %s --check-prefix=DIMS

// NAMES: must be lowered first; run qtensor-infer-names
// DIMS: must be lowered first; run qtensor-resolve-dims

!x = !qtensor.tensor<[2], f32>
func.func @main(%x: !x) -> !x {
  %0 = qtensor.name %x : (!x) -> !x
  %i = qtensor.dim "i"
  return %0 : !x
}
