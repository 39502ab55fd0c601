// RUN: qt-opt %s --split-input-file --pass-pipeline='builtin.module(func.func(qtensor-propagate-eps))' | FileCheck %s
// RUN: qt-opt %s --split-input-file --pass-pipeline='builtin.module(func.func(qtensor-infer-names,qtensor-resolve-dims,qtensor-recognize-quantizers,qtensor-fold-stack,qtensor-propagate-eps,qtensor-move-scales,qtensor-hoist-checks,qtensor-check-eps,qtensor-merge-siblings,qtensor-fold-ranges,qtensor-split-zero-points,qtensor-hoist-quantizers,qtensor-integerize,qtensor-merge-epilogues))' | FileCheck %s --check-prefix=INTEGER

!x = !qtensor.tensor<[2], f32>

// A pass on one function cannot see its callers, so the signature stays.
// CHECK-LABEL: func private @callee(%arg0: !qtensor.tensor<[2], f32>) -> !qtensor.tensor<[2], f32> {
// CHECK:       qtensor.add {{.*}} eps 0.5, range [-16, 14]>
// CHECK-NOT:   func private
// CHECK:       call @callee(
// INTEGER-LABEL: func private @callee(%arg0: !qtensor.tensor<[2], f32>) -> !qtensor.tensor<[2], f32> {
// INTEGER:       qtensor.quantize {{.*}}i8
// INTEGER:       call @callee(
func.func private @callee(%x: !x) -> !x {
  %0 = qtensor.quantize %x by <round_then_shift, scale [0.5], zero_point [0], codes [-8, 7]> : !x
  %1 = qtensor.add %0, %0 : !x
  return %1 : !x
}
func.func @caller(%x: !x) -> !x {
  %0 = call @callee(%x) : (!x) -> !x
  return %0 : !x
}

// -----
!x = !qtensor.tensor<[2], f32>

// A function that is alone in its module has no callers.
// CHECK-LABEL: func @alone({{.*}}) -> {{.*}} eps 0.5, range [-8, 7]>
// INTEGER-LABEL: func @alone
// INTEGER:       qtensor.quantize {{.*}}i8
func.func @alone(%x: !x) -> !x {
  %0 = qtensor.quantize %x by <round_then_shift, scale [0.5], zero_point [0], codes [-8, 7]> : !x
  return %0 : !x
}
