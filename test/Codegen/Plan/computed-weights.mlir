// Both matmuls of attention run on dots of words, at any length.

// RUN: qt-opt %s --split-input-file --qtensor-to-cpu=target=cpu:avx512vnni -o /dev/null --verify-diagnostics \
// RUN:   --mlir-print-ir-after=qtensor-plan-contractions 2>&1 | FileCheck %s

!q = !qtensor.tensor<[?n(512), 32], f32, eps 1.0, range [-4095, 4095]>
!scores = !qtensor.tensor<[?n(512), ?n(512)], f32>

// These keys are words already, and are only copied so that columns follow one
// another.
// CHECK: qtexec.store {{.*}} <i16, [16, ?n(512), 2], strides [2 * ?n(512), 2, 1]>
// CHECK: plan <"vpdpwssd", weights 1, groups 1, rows ?n(512), columns ?n(512), taps 16, run 2 by 2,
func.func @keys(%q: !q, %k: !q) -> !scores {
  %0 = qtensor.contract "ik,jk->ij" %q, %k : (!q, !q) -> !scores
  return %0 : !scores
}

// -----
!p = !qtensor.tensor<[?n(512), ?n(512)], f32, eps 1.0, range [0, 4095]>
!v = !qtensor.tensor<[?n(512), 32], f32, eps 1.0, range [-127, 127]>
!y = !qtensor.tensor<[?n(512), 32], f32>

// A run-time number of terms is one run, whose weights are paired in registers.
// CHECK: plan <"vpdpwssd", weights 1, groups 1, rows ?n(512), columns 32, taps 1, run 512 by 2,
func.func @values(%p: !p, %v: !v) -> !y {
  %0 = qtensor.contract "ik,kj->ij" %p, %v : (!p, !v) -> !y
  return %0 : !y
}
